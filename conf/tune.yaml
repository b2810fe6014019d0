out: out/tune
width: auto                 # of the clips, which are 16:9
frames: 48                  # a clip; a multiple of 6, and more than the longest history
reference_spp: auto         # even
epochs: 12                  # passes over the clips, with a step for each 6 frames
learning_rate: 0.08         # Adam's, on the constants' logarithms; it falls to 0
seed: 0
device: auto                # cpu, cuda, cuda:1, ...
auto:                       # what auto means on each kind of device
  cpu: {width: 128, reference_spp: 64}
  gpu: {width: 384, reference_spp: 256}
