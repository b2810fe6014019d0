defaults:
  - shared
  - _self_

out: out/bench
spp: auto                   # samples a call, for both renderers
repeats: 5                  # timed calls after the first; the median counts
lambertian: false           # true makes every surface Lambertian and flat, so the pictures must agree
variant: auto               # Mitsuba's: llvm_ad_rgb on the CPU, cuda_ad_rgb on a GPU
tracer:
  bounces: 4
  compile: true
auto:                       # what auto means on each kind of device
  cpu: {width: 640, height: 360, spp: 8, variant: llvm_ad_rgb}
  gpu: {width: 1920, height: 1080, spp: 64, variant: cuda_ad_rgb}
