# @package _global_
fit:
  camera:
    _target_: stillray.experiments.fitting.CameraPose
    offset: 0.03
    turn: 6.0
    learning_rate: 0.015
tracer: {bounces: 1}
auto:
  scene:
    _target_: stillray.datasets.fit_scenes.still_life
    name: still_life
    aspect: 1
    camera: {index: 0}
  cpu: {width: 48, height: 48, steps: 110, gradient_spp: 2, target_spp: 256}
