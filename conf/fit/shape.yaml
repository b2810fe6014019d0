# @package _global_
fit:
  shape:
    _target_: stillray.experiments.fitting.Shape
    object: stone
    smoothing: 10.0
    subdivisions: 3
    learning_rate: 0.05
tracer: {bounces: 1}
auto:
  scene: {_target_: stillray.datasets.fit_scenes.lumpy_stone, name: lumpy_stone, aspect: 1}
  cpu: {steps: 120, views_per_step: 3, spp: 2, gradient_spp: 2, target_spp: 64}
