defaults:
  - oidn_accumulated
  - _self_

clean_aux: true
