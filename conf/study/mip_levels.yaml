_target_: stillray.experiments.studies.mip_levels
# Each list is swept alone, from its first value.
filter: [16x, 8x, 4x, 2x, trilinear, none]
mip_bias: [0.0, -1.0, 1.0]
upscale: [1.0, 1.5, 2.0, 3.0]     # or 1.7
resolve: true                     # false samples the pixels' centres, and upscales nothing
