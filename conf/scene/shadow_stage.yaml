_target_: stillray.datasets.study_scenes.shadow_stage
camera: {path: still}
