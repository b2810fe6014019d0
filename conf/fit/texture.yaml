# @package _global_
fit:
  texture:
    _target_: stillray.experiments.fitting.Texture
    material: can
    texture: null           # a texture's name, in place of the material's
    slot: base_color
    size: null              # [width,height]; null keeps the texture's own
    learning_rate: 0.04
loss: relative
tracer: {bounces: 2}
auto:
  scene: {_target_: stillray.datasets.fit_scenes.labelled_can, name: labelled_can, aspect: 1}
  cpu: {width: 48, height: 48, steps: 120, gradient_spp: 2}
