_target_: stillray.denoise.Relax
passes: 5
