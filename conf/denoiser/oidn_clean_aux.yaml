defaults:
  - oidn
  - _self_

clean_aux: true
