# @package _global_
# Does a denoiser in the loop speed up a fit of one sample a pixel?
defaults:
  - texture
  - override /denoiser: relax
  - _self_

baseline: true
denoiser_gradient: [true, false]
rate_factor: [0.5, 1.0, 2.0, 4.0]
repeats: 5
spp: 1
gradient_spp: 1
auto:
  cpu: {steps: 40, score_spp: 4}
