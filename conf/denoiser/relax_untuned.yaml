_target_: stillray.denoise.Relax
tuned: false
