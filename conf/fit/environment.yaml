# @package _global_
fit:
  environment:
    _target_: stillray.experiments.fitting.Environment
    size: null              # [width,height]; null keeps the sky's own
    learning_rate: 0.15
loss: relative
tracer: {bounces: 1}
auto:
  scene: {_target_: stillray.datasets.fit_scenes.shiny_ball, name: shiny_ball, aspect: 1}
  cpu: {width: 48, height: 48, steps: 200, gradient_spp: 2, target_spp: 192}
