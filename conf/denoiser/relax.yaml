_target_: stillray.denoise.Relax
passes: 5
tuned: true                 # false has the constants that stillray tune starts from
kernels: true               # CUDA kernels, where no gradient is wanted
clean: true
fill_distances: true
pre_blur: true
reproject: true
catmull_rom: true
accumulate: true
virtual_motion: true
clamp: true
repair: true
anti_firefly: false
spatial_variance: true
