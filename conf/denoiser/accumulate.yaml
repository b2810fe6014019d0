_target_: stillray.denoise.Accumulate
frames: 256
