# @package _global_
fit:
  camera:
    _target_: stillray.experiments.fitting.CameraPose
    offset: 0.03
    turn: 6.0
    learning_rate: 0.01
loss: relative
tracer: {bounces: 1}
auto:
  scene: {_target_: stillray.datasets.fit_scenes.still_life, name: still_life, close: false, aspect: 1}
  cpu: {width: 48, height: 48}
