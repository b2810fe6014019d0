_target_: stillray.datasets.study_scenes.color_stage
