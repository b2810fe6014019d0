_target_: stillray.denoise.UNet
widths: [32, 48, 64, 96]    # channels at full size and after each halving; it comes untrained
