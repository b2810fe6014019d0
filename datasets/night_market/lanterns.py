"""Strings of paper lanterns, and a lamp of stained glass."""

import math
from collections.abc import Sequence
from typing import Any

import torch

from stillray.datasets.night_market.lot import HALF_WIDTH, Lot
from stillray.datasets.patterns import Color
from stillray.datasets.random_scenes.dice import brighter
from stillray.datasets.random_scenes.forms import tubes, xyz
from stillray.datasets.shapes import lathe, vector
from stillray.render import PointLight, SpotLight

RED, AMBER, IVORY = (1.0, 0.09, 0.025), (1.0, 0.36, 0.05), (1.0, 0.62, 0.28)
_PAPERS = (RED, AMBER, RED, IVORY, RED, AMBER, RED)
_RADIUS, _A_STRING = 0.15, 8
_NEAR = -1.0  # the z from which a lantern has more facets
# A tassel, two rims and a hook, as heights and radii.
_STEM = (
    (-0.26, 0.012),
    (-0.17, 0.004),
    (-0.165, 0.06),
    (0.17, 0.06),
    (0.175, 0.004),
    (0.24, 0.004),
)
# Each string's z at the left and at the right wall, and its height there.
_STRINGS = (
    *((6.4, 5.4, 4.6), (-0.2, 0.1, 4.95), (-2.9, -2.1, 4.9), (-4.6, -5.8, 3.95)),
    *((-7.8, -6.8, 3.85), (-8.6, -9.6, 3.8), (-13.8, -13.0, 3.9), (-14.4, -15.6, 3.9)),
)
# How each lantern of a string burns. The steady ones are baked.
_FLAMES: tuple[dict[str, Any], ...] = (
    {"baked": True},
    {"shape": "torch_waver"},
    {"baked": True},
    {"signal": "subtle_pulse", "period": 2.5},
    {"shape": "fire_waver"},
    {"baked": True},
    {"shape": "slow_wave"},
    {"signal": "subtle_pulse", "period": 1.7},
)


def add_lanterns(lot: Lot) -> None:
    """Eight strings of eight."""
    along = torch.linspace(0, 1, 2 * _A_STRING + 1)
    for number, (left, right, height) in enumerate(_STRINGS):
        sag = 2.6 * along * (1 - along)
        cord = xyz(HALF_WIDTH * (2 * along - 1), height - sag, left + (right - left) * along)
        lot.add([tubes(cord, 0.008, lot["cord"], sides=3)])
        for place, hook in enumerate(cord[1::2].tolist()):
            color = _PAPERS[(place + 3 * number) % len(_PAPERS)]
            hang_lantern(lot, hook, color, 0.22, **_FLAMES[(place + number) % _A_STRING])


def hang_lantern(
    lot: Lot, hook: Sequence[float], color: Color, strength: float, **flame: Any
) -> None:
    """Its glow is a sprite over dark paper, so that only the light within lights the street."""
    x, y, z = at = hook[0], hook[1] - 0.24, hook[2]
    segments = 16 if z > _NEAR else 8
    polar = torch.linspace(0.35, math.pi - 0.35, segments // 2 + 1)
    outline = _RADIUS * torch.stack([polar.sin() ** 0.8, -1.05 * polar.cos()], dim=1)
    glow = lathe(outline, lot.glowing("lantern glow", color, 4.0), segments=segments)
    paper = lathe(0.96 * outline, lot["lantern"], segments=segments)
    heights, radii = vector(_STEM).T
    lot.add([glow, paper, tubes(xyz(0, heights, 0), radii, lot["cord"], sides=segments // 2)], at)
    lot.halo((x, y, z - 0.01 * x), (1.0, 1.0), color, 1.0)
    warm = brighter((1.0, 0.12 + 0.8 * color[1], 0.04 + 0.8 * color[2]), strength)
    flame |= {"reach": 4.5, "phase": lot.dice.random()}
    lot.lights.append(PointLight(position=at, intensity=warm, radius=_RADIUS, **flame))


def add_glass_lamp(lot: Lot, x: float, y: float, z: float) -> None:
    """Six sides of coloured panes on a bracket, which throws them on the ground."""
    outline = [(0, -0.26), (0.12, -0.19), (0.19, 0.16)]
    glass = lathe(outline, lot["stained glass"], segments=6)
    ribs = tubes(glass.vertices.view(3, 7, 3).transpose(0, 1)[:6], 0.007, lot["cord"], sides=4)
    roof = lathe([(0, 0.16), (0.24, 0.16), (0.06, 0.28), (0, 0.38)], lot["iron"], segments=6)
    wall = HALF_WIDTH - x
    arms = vector([[(wall, 0.4, 0), (-0.08, 0.4, 0)], [(wall, 0, 0), (0.45 * wall, 0.4, 0)]])
    lot.add([glass, ribs, roof, tubes(arms, 0.014, lot["iron"])], (x, y, z))
    beam = SpotLight(
        position=(x, y + 0.1, z),
        direction=(-0.6, -1, -0.3),
        intensity=(150.0, 125.0, 100.0),
        radius=0.003,
        inner_angle=8,
        outer_angle=22,
        reach=9.0,
        shape="spot",
    )
    lot.lights.append(beam)
