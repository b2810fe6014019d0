layer: null                 # which of several view layers
temporal: auto              # use past frames: true, false, or auto, which does if there is motion
motion_axes: auto           # the stored channel and sign of x (right), then of y (down), as in +x-y
motion_units: pixels        # or uv, where the picture spans 1, or ndc, where it spans 2
lobes_hold_albedo: false    # true if diffuse and specular still hold the surface's colour
passes:                     # a layer's name or a part of a file's, a list of them to add, or none
  color: auto
  alpha: auto
  albedo: auto
  normal: auto
  depth: auto
  position: auto
  motion: auto
  emission: auto
  diffuse: auto
  specular: auto
  specular_albedo: auto
  roughness: auto
  previous_position: auto
  diffuse_distance: auto
  specular_distance: auto
  object_id: auto
  material_id: auto
  first_depth: auto
  inscatter: auto
files:                      # a buffer's own file, with #### for the frame
  color: null
  alpha: null
  albedo: null
  normal: null
  depth: null
  position: null
  motion: null
  emission: null
  diffuse: null
  specular: null
  specular_albedo: null
  roughness: null
  previous_position: null
  diffuse_distance: null
  specular_distance: null
  object_id: null
  material_id: null
  first_depth: null
  inscatter: null
