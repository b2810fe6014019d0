_target_: stillray.experiments.studies.shadow_edges
# Each list is swept alone, from its first value. These two shape the study's own scene.
light_size: [4.0, 0.5, 8.0]       # the sun's width, degrees
occluder_height: [1.4, 0.7, 2.8]  # metres
light: auto                       # or an index into the scene's lights, a glowing material, or sky
reach: auto                       # pixels each way from an edge
visibility_spp: 128
