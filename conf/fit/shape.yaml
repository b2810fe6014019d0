# @package _global_
fit:
  shape:
    _target_: stillray.experiments.fitting.Shape
    object: stone
    smoothing: 4.0
    subdivisions: 3
    learning_rate: 0.25
tracer: {bounces: 1}
auto:
  scene: {_target_: stillray.datasets.fit_scenes.lumpy_stone, name: lumpy_stone, aspect: 1}
  cpu: {width: 40, height: 40, steps: 140, views_per_step: 3, gradient_spp: 1, target_spp: 64}
