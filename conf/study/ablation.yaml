_target_: stillray.experiments.studies.ablation
