"""The market's textures."""

import math

import torch
from torch import Tensor

from stillray.datasets import neon, patterns
from stillray.datasets.patterns import Color, coordinates, noise, paint
from stillray.datasets.random_scenes.dice import Dice

SCREEN_FRAMES = 8

_CREAM, _WHITE = (0.8, 0.72, 0.58), (1.0, 1.0, 1.0)
_JEWELS = [(1, 0.04, 0.03), (0.03, 0.25, 1), (1, 0.5, 0.03), (0.03, 0.9, 0.5), (1, 0.7, 0.2)]


def market_textures(dice: Dice) -> dict[str, Tensor]:
    """Linear images by name. Those of masonry span two metres."""
    return {
        "brick": _bond(dice, (0.34, 0.15, 0.1), (0.11, 0.06, 0.06), rows=24, columns=8),
        "stone": _bond(dice, (0.17, 0.2, 0.25), (0.08, 0.1, 0.13), rows=10, columns=6),
        "tile": _bond(dice, (0.16, 0.42, 0.4), (0.07, 0.24, 0.27), rows=16, columns=16),
        "concrete": _concrete(dice),
        "wood": patterns.planks((0.5, 0.3, 0.14), (0.22, 0.11, 0.05), dice.key(), size=128),
        "metal": _slats(),
        "grain": (0.5 + 0.06 * noise(64, dice.key(), 12, 12))[None].clamp(0, 1),
        "red stripes": patterns.stripes(_CREAM, (0.62, 0.03, 0.02), 1, size=32),
        "teal stripes": patterns.stripes(_CREAM, (0.02, 0.26, 0.28), 1, size=32),
        "gold stripes": patterns.stripes((0.8, 0.45, 0.04), (0.1, 0.05, 0.16), 1, size=32),
        "paper": _paper(),
        "window": _blinds(dice),
        "halo": patterns.halo(),
        "plume": patterns.plume(dice.key()),
        "wisps": (0.55 + 0.3 * noise(64, dice.key(), 3, 3))[None].clamp(0, 1),
        "jewels": patterns.stained_glass(_JEWELS, dice.key(), panes=110, size=192),
        "ripples": paint((0.02, 0.25, 0.35), (0.5, 1, 1), (-3 * noise(64, 5, 3, 3).abs()).exp()),
        "ticker": torch.cat([_writing(dice, 2, 0.36, 32) for _ in range(8)], dim=1)[None, 6:-6],
        "menu": paint((1.0, 0.75, 0.42), (0.25, 0.01, 0.0), _writing(dice, 3, 0.2, 96, True))[
            ..., 28:-28
        ],
        "graffiti": paint(_WHITE, (0.9, 0.05, 0.3), _writing(dice, 2, 0.36, 64)),
        "stain": _stain(dice),
        **{f"screen {i}": _screen(i / SCREEN_FRAMES) for i in range(SCREEN_FRAMES)},
    }


def _bond(dice: Dice, light: Color, dark: Color, rows: int, columns: int) -> Tensor:
    """Courses of blocks with worn edges, each of its own shade."""
    size = 384
    u, v = coordinates(size)
    row = (v * rows).long()
    along = u * columns + row / 2 + 0.25 * dice.tensor(rows)[row]
    shade = dice.tensor(rows, columns)[row, along.long() % columns]
    inside = torch.minimum(
        (0.5 - (along % 1 - 0.5).abs()) / columns, (0.5 - (v * rows % 1 - 0.5).abs()) / rows
    )
    wear = noise(size, dice.key(), 14, 14)
    face = paint(light, dark, shade + 0.1 * wear)
    return face * (0.3 + 0.7 * (inside * size / 2.2 + 0.08 * wear).clamp(0, 1))


def _concrete(dice: Dice) -> Tensor:
    u, v = coordinates(256)
    streaks = 0.45 + 0.13 * noise(256, dice.key(), 14, 1) + 0.12 * noise(256, dice.key(), 4, 4)
    joints = (u < 0.008) | (v % 0.5 < 0.008)
    return paint((0.46, 0.45, 0.42), (0.17, 0.18, 0.18), streaks + joints)


def _slats() -> Tensor:
    _, v = coordinates(128)
    return paint((0.1, 0.12, 0.14), (0.36, 0.42, 0.46), (math.pi * 24 * v).sin().abs())


def _paper() -> Tensor:
    """A lantern's glow, hottest about its waist, between ribs."""
    u, v = coordinates(64)
    ribs = 1 - 0.3 * (math.pi * 10 * u).cos() ** 8 - 0.15 * (math.pi * 12 * v).cos() ** 4
    return paint((0.3, 0.1, 0.08), _WHITE, (-(((v - 0.54) / 0.24) ** 2)).exp()) * ribs


def _blinds(dice: Dice) -> Tensor:
    u, v = coordinates(64)
    lamp = 0.25 + 0.75 * (-((u - 0.4) ** 2 + (v - 0.35) ** 2) / 0.15).exp()
    slats = 1 - 0.55 * ((v < 0.45) & (v * 16 % 1 < 0.5))
    return (lamp * slats * (0.85 + 0.08 * noise(64, dice.key(), 12, 1))).clamp(0, 1)[None]


def _writing(dice: Dice, count: int, height: float, size: int, downwards: bool = False) -> Tensor:
    glyphs = [neon.invented_glyph(dice) for _ in range(count)]
    return neon.inked(neon.written(glyphs, height, downwards=downwards), height / 7, size)


def _stain(dice: Dice) -> Tensor:
    """Damp, on the mid grey that a modulated layer leaves as it is."""
    u, v = coordinates(64)
    blot = 1.3 - 3.2 * torch.hypot(u - 0.5, v - 0.5) + 0.12 * noise(64, dice.key(), 8, 3)
    return paint((0.214,) * 3, (0.06, 0.07, 0.04), blot * 16 * u * (1 - u) * v * (1 - v))


def _screen(turns: float) -> Tensor:
    """A sun that rises and sinks behind bars which roll towards the viewer."""
    u, v = coordinates(48)
    sky = paint((0.1, 0.02, 0.5), (1.0, 0.1, 0.4), 1.6 * v)
    sun = 0.24 - torch.hypot(u - 0.5, v - 0.42 - 0.08 * math.sin(math.tau * turns))
    sea = paint((0.0, 0.03, 0.15), (0.05, 0.9, 1.0), (1.5 / (v - 0.4).abs() + turns) % 1 < 0.35)
    return paint(paint(sky, (1.0, 0.75, 0.15), 48 * sun), sea, v > 0.62)
