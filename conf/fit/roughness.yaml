# @package _global_
fit:
  roughness:
    _target_: stillray.experiments.fitting.MaterialValue
    material: ball
    value: roughness
    start: 0.6
    learning_rate: 0.03
loss: relative
tracer: {bounces: 1}
auto:
  scene: {_target_: stillray.datasets.fit_scenes.still_life, name: still_life, brass: true, aspect: 1}
  cpu: {width: 48, height: 48, steps: 60}
