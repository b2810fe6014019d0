"""Sprites, decals and screens, near a plot's subject."""

import math
from typing import Any

import numpy as np

from stillray.datasets import patterns
from stillray.datasets.random_scenes import motifs
from stillray.datasets.random_scenes.dice import brighter
from stillray.datasets.random_scenes.forms import copies, stood
from stillray.datasets.random_scenes.lamps import airborne
from stillray.datasets.random_scenes.plot import Plot
from stillray.datasets.shapes import quad
from stillray.render import Material, Mesh, TextureMapping


def glare(plot: Plot, places: np.ndarray) -> None:
    """A halo at each of `places` `[N, 3]`."""
    slots = {"emission": plot.palette.stored(patterns.halo(32))}
    halo = _card(plot.dice.uniform(0.25, 0.5), _sprite(plot, 1.0, textures=slots))
    plot.add([copies(halo, places, yaw=_facing(plot))])


def smoke(plot: Plot) -> None:
    """A few sprites, one behind another, through which wisps rise."""
    dice, palette = plot.dice, plot.palette
    slots = {"alpha": patterns.plume(dice.key()), "emission": motifs.clouds(dice)[None]}
    wisps = _sprite(plot, 0.5, textures={slot: palette.stored(one) for slot, one in slots.items()})
    wisps.mappings = {"emission": TextureMapping(pan=(dice.about(0.1), dice.uniform(0.1, 0.6)))}
    offsets = dice.tensor(dice.randint(1, 4), 3, low=-0.15, high=0.15).numpy()
    at = airborne(plot, 0.9, lowest=0.4, spread=0.6) * (1, 0.6, 1) + offsets
    plot.add([copies(_card(dice.uniform(0.7, 1.4), wisps), at, yaw=_facing(plot))])


def decals(plot: Plot) -> None:
    """Paint and stains on the floor, which may overlap."""
    dice = plot.dice
    for layer in range(dice.randint(1, 4)):
        field = dice.choice((motifs.blotches, motifs.lettering, motifs.ornament))(dice)
        color = dice.color(dice.uniform(0.1, 0.9), dice.random())
        mark = Material(name="decal", base_color=color, decal=dice.chance(0.5))
        mark.modulated = not mark.decal
        mark.textures = {"alpha": plot.palette.stored(field[None])}
        x, z = (dice.gauss(at, 0.8) for at in plot.subject[::2])
        at, card = (x, 0.015 + 0.002 * layer, z), _card(dice.uniform(0.6, 2), mark)
        plot.add([copies(card, at, yaw=dice.angle(), pitch=-math.pi / 2)])


def screen(plot: Plot) -> None:
    """A glowing picture that plays a few frames, or slides."""
    dice, palette = plot.dice, plot.palette
    colors = [dice.color(dice.uniform(0.1, 1), dice.random()) for _ in range(4)]
    images = [patterns.stained_glass(colors, dice.key(), 8, size=32) for _ in range(4)]
    frames = [palette.stored(image, srgb=True) for image in images]
    plays = TextureMapping(frames=frames, frame_rate=dice.uniform(3, 15))
    slides = TextureMapping(pan=(dice.about(1), 0))
    glow = palette.glow((dice.scale(0.7, 3),) * 3)
    glow.textures, glow.double_sided = {"emission": frames[0]}, True
    glow.mappings = {"emission": plays if dice.chance(0.65) else slides}
    at = airborne(plot, 0.5, lowest=0.6, spread=1.0).tolist()
    plot.add(stood([_card(dice.uniform(0.4, 0.9), glow)], at, _facing(plot) + dice.about(0.7)))


def _sprite(plot: Plot, strength: float, **more: Any) -> Material:
    color = brighter(plot.dice.light_color(0.4), strength * plot.dice.scale(0.4, 1.5))
    return Material(name="sprite", emission=color, additive=True, double_sided=True, **more)


def _card(size: float, material: Material) -> Mesh:
    return quad((-size / 2, -size / 2, 0), (size, 0, 0), (0, size, 0), material)


def _facing(plot: Plot) -> float:
    """The yaw that turns +Z towards the first shot."""
    x, _, z = plot.shots[0].eye - plot.subject
    return math.atan2(x, z)
