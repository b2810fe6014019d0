_target_: stillray.experiments.studies.temporal
cut: [reset, unannounced]         # without a history, or with another shot's
lead_in: 8                        # that shot's frames
