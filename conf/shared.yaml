defaults:
  - scene: interior
  - _self_
  - tracing

# scene: interior, cornell, a .glb, .gltf, .obj, .ply or .xml file, a scene's .yaml file, or the name
# of one in the scene folder of --config-dir. Where a key below is null, the scene's own value holds.
gltf_scene: null            # the name or index of one of a glTF file's scenes
animation: null             # the name or index of one of its animations
environment: null           # the sky, an .exr or .hdr file
environment_rotation: null  # degrees about +Y
exposure: null              # a factor on linear light, or auto to meter it
tone_curve: neutral         # or linear, exponential, reinhard, aces, pbr_neutral, agx
camera:
  path: null                # still, orbit, dolly, a .csv file, or auto: its own motion, else orbit
  index: null               # which of the scene's cameras
  eye: null                 # [x,y,z]; with target, a camera of your own
  target: null
  up: null
  fov_y: null               # degrees
fps: 30
width: auto                 # give one of these two and the other keeps the scene's aspect
height: auto
seed: 0
device: auto                # cpu, cuda, cuda:1, ...
