_target_: stillray.denoise.Oidn
frames: 1
quality: high
clean_aux: false
