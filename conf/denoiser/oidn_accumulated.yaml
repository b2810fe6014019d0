_target_: stillray.denoise.Oidn
frames: 8
quality: high
clean_aux: false
