_target_: stillray.experiments.studies.tone_curves
curve: [neutral, linear, exponential, reinhard, aces, pbr_neutral, agx, hdr]
stops: [0.0, -2.0, 2.0]           # on top of the scene's exposure
hdr_peak: 1000.0                  # nits
paper_white: 200.0
