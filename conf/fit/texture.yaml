# @package _global_
fit:
  texture:
    _target_: stillray.experiments.fitting.Texture
    material: can
    texture: null           # a texture's name, in place of the material's
    slot: base_color
    size: null              # [width,height]; null keeps the texture's own
    learning_rate: 0.04
tracer: {bounces: 2}
auto:
  scene: {_target_: stillray.datasets.fit_scenes.still_life, name: can, close: true, aspect: 1}
  cpu: {width: 40, height: 40, steps: 120, gradient_spp: 2}
