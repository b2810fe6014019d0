_target_: stillray.experiments.studies.convergence
