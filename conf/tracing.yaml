tracer:
  bounces: 3                # 0 shows emitters alone, 1 is direct light
  compile: auto             # or true, false
  sampler: sobol            # or random
  strategy: mis             # or light, bsdf
  roulette_after: 3
  energy_compensation: true
  mips: true
  anisotropy: 16
  mip_bias: 0.0
  backend: auto             # or embree, cuda, tensor
  wavefront: null           # the most paths in memory at once
