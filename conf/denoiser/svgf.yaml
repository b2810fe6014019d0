_target_: stillray.denoise.Svgf
