defaults:
  - _self_
  - footage

input: null                 # a folder in OIDN's training layout; or, with reference, as in denoise
reference: null             # the clean pictures: a file, a name with #### for the frame, or a folder
out: out/import
frames: 16                  # the most in a clip; a longer sequence is cut into several
split:                      # shares of the scenes; the rest are for training
  validation: 0.1
  test: 0.1
