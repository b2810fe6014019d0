"""Strings of paper lanterns, and a lamp of stained glass."""

import math

import torch

from stillray.datasets.night_market.lot import HALF_WIDTH, Lot
from stillray.datasets.patterns import Color
from stillray.datasets.random_scenes.dice import brighter
from stillray.datasets.random_scenes.forms import copies, tubes, xyz
from stillray.datasets.shapes import lathe, sphere
from stillray.render import PointLight, SpotLight

_RED, _AMBER, _IVORY = (1.0, 0.09, 0.025), (1.0, 0.36, 0.05), (1.0, 0.62, 0.28)
_PAPERS = (_RED, _AMBER, _RED, _IVORY, _RED, _AMBER, _RED)
_RADIUS, _A_STRING = 0.15, 8
# Each string's z at the left and at the right wall, and its height there.
_STRINGS = (
    *((-3.6, -1.6, 4.5), (-4.2, -6.2, 4.45), (-8.6, -6.8, 4.3), (-9.0, -10.4, 4.0)),
    *((-13.6, -12.6, 3.9), (-14.2, -15.6, 3.9), (-17.4, -16.4, 3.8), (-18.2, -19.6, 3.8)),
)
# How each lantern of a string burns. The steady ones are baked.
_FLAMES: tuple[dict[str, object], ...] = (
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
    """Eight strings of eight, each with a light of its own."""
    along = torch.linspace(0, 1, 2 * _A_STRING + 1)
    for number, (left, right, height) in enumerate(_STRINGS):
        sag = 2.6 * along * (1 - along)
        cord = xyz(HALF_WIDTH * (2 * along - 1), height - sag, left + (right - left) * along)
        lot.add([tubes(cord, 0.008, lot["cord"], sides=3)])
        for place, (x, y, z) in enumerate(cord[1::2].tolist()):
            color = _PAPERS[(place + 3 * number) % len(_PAPERS)]
            at = x, y - 0.24, z
            _lantern(lot, at, color, segments=12 if number < 2 else 8)
            flame: dict = _FLAMES[(place + number) % _A_STRING] | {"phase": lot.dice.random()}
            warm = brighter((1.0, 0.12 + 0.8 * color[1], 0.04 + 0.8 * color[2]), 0.35)
            lot.lights.append(
                PointLight(position=at, intensity=warm, radius=_RADIUS, reach=5.5, **flame)
            )


def _lantern(lot: Lot, at: tuple[float, float, float], color: Color, segments: int) -> None:
    """Its glow is a sprite over the paper, so that only the light within lights the street."""
    polar = torch.linspace(0.35, math.pi - 0.35, segments // 2 + 1)
    outline = _RADIUS * torch.stack([polar.sin() ** 0.8, -1.05 * polar.cos()], dim=1)
    glow = lathe(outline, lot.glowing("lantern glow", color, 2.6), segments=segments)
    paper = lathe(0.96 * outline, lot["lantern"], segments=segments)
    stem = tubes(xyz(0, [-0.27, -0.18, -0.17, 0.18, 0.19, 0.24], 0), _CAPS, lot["cord"], sides=4)
    lot.add([glow, paper, stem], at)
    lot.halo((at[0], at[1], at[2] - 0.01 * at[0]), (0.85, 0.85), color, 0.75)


_CAPS = torch.tensor([0.012, 0.006, 0.06, 0.06, 0.006, 0.006])  # a tassel, two rims and a hook


def add_glass_lamp(lot: Lot, x: float, y: float, z: float) -> None:
    """A globe of coloured panes on a bracket, which throws them on the ground."""
    lot.add([sphere((x, y, z), 0.24, lot["stained glass"], segments=16)])
    arm = xyz([HALF_WIDTH, x + 0.3, x, x], [y + 0.3, y + 0.5, y + 0.45, y + 0.25], z)
    cap = lathe([(0.17, 0.18), (0.05, 0.28), (0, 0.3)], lot["iron"], segments=12)
    lot.add([tubes(arm, 0.016, lot["iron"]), copies(cap, (x, y, z))])
    beam = SpotLight(
        position=(x, y, z),
        direction=(-0.55, -1, 0.1),
        intensity=(45.0, 45.0, 45.0),
        radius=0.004,
        inner_angle=18,
        outer_angle=28,
        reach=9.0,
        shape="spot",
    )
    lot.lights.append(beam)
