# @package _global_
fit:
  roughness:
    _target_: stillray.experiments.fitting.MaterialValue
    material: brass
    value: roughness
    start: 0.6
    learning_rate: 0.03
loss: relative
tracer: {bounces: 2}
auto:
  scene: {_target_: stillray.datasets.fit_scenes.still_life, name: still_life, close: false, aspect: 1}
