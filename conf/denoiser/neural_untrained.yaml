_target_: stillray.denoise.NeuralDenoiser
widths: [96, 96, 128, 128]  # channels at 1/2, 1/4, 1/8 and 1/16 of the picture's size
