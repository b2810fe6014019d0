# @package _global_
fit:
  pose:
    _target_: stillray.experiments.fitting.ObjectPose
    object: tripod
    offset: 0.3
    turn: 20.0
    learning_rate: 0.03
tracer: {bounces: 1}
auto:
  scene: {_target_: stillray.datasets.fit_scenes.hidden_tripod, name: hidden_tripod, aspect: 1}
  cpu: {width: 48, height: 48, steps: 100, target_spp: 256, score_spp: 64}
