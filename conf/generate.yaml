defaults:
  - _self_
  - tracing

out: out/generate           # running again resumes; several processes may fill one folder
clips: auto                 # raise it to extend a dataset
frames: auto
width: auto
height: auto
fps: 30
versions: 2                 # independent noisy renders of each frame
spp: 1                      # each clip draws one of a list, as in [1,1,2,4]; bounces and jitter too
reference_spp: auto         # even, since a reference is rendered in two halves
bounces: ${tracer.bounces}
jitter: [center, center, moving, free]  # pixel centres, an offset a frame, or each sample's own
zoom: [1.0, 4.0]            # each clip narrows its view by a factor in this range
materials: all              # or common
assets: null                # a folder, or a list of them, of your models, textures and skies
game: 0.0                   # the share of scenes with games' features: neon, fog, rain and so on
lighting: null              # theirs: physical, linear, engine or a list; null is tracer.lighting
seed: 0
split:                      # shares of the scenes; the rest are for training
  validation: 0.1
  test: 0.1
shard: auto                 # this process makes every shards-th clip from this one; auto is RANK or 0
shards: auto                # auto is WORLD_SIZE or 1
verify: true                # read the clips that exist, and make damaged ones again
device: auto                # cpu, cuda, cuda:1, ...; under torchrun, LOCAL_RANK's GPU
auto:                       # what auto means for a new dataset; one that exists keeps its own
  cpu: {clips: 16, frames: 4, width: 64, height: 64, reference_spp: 32}
  gpu: {clips: 256, frames: 18, width: 160, height: 160, reference_spp: 256}
