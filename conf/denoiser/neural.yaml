_target_: stillray.denoise.NeuralDenoiser.pretrained
checkpoint: null            # a weights.safetensors of stillray train, in place of the shipped one
kernels: true               # CUDA kernels and half precision, where no gradient is wanted
