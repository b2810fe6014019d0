# @package _global_
fit:
  light:
    _target_: stillray.experiments.fitting.LightPlace
    light: 0
    offset: 0.3
    learning_rate: 0.03
tracer: {bounces: 1}
auto:
  scene: {_target_: stillray.datasets.fit_scenes.still_life, name: still_life, aspect: 1}
