_target_: stillray.datasets.study_scenes.texture_field
