_target_: stillray.experiments.studies.table
scored_frames: 1                  # evenly spaced up to the last
