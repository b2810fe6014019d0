"""Shapes that move: the share of a light, from 0 to 1, that goes to each place.

Each takes the `offset` from the light to the lit point, in metres, and the light's clock in turns.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from stillray.render.vector import Vec3, length, safe_sqrt

CYCLE = 64
"""The turns after which every pattern repeats, so that a float32 clock can start again."""


def _wave(turns: Tensor) -> Tensor:
    return (2 * math.pi * turns).sin()


def _around(offset: Vec3, turns: Tensor) -> Tensor:
    """Radians about +Y from a line that starts along +Z and goes round once a turn."""
    # On the axis the angle has no gradient, so the point steps just off it.
    ahead = offset.z.where(offset.x.abs() + offset.z.abs() > 1e-9, 1e-9)
    return torch.atan2(offset.x, ahead) - 2 * math.pi * turns


def off_axis(offset: Vec3) -> Tensor:
    """Metres from the vertical line through the light."""
    return safe_sqrt(offset.x * offset.x + offset.z * offset.z)


def _ripple(place: Vec3, turns: Tensor) -> Tensor:
    """From -1 to 1: three plane waves that cross."""
    first = _wave(place.x + 0.3 * place.y + turns * (17 / 64))
    second = _wave(0.8 * place.z - 0.6 * place.x + 0.5 * place.y + turns * (29 / 64))
    third = _wave(-0.9 * place.z - 0.4 * place.x + 0.7 * place.y + turns * (43 / 64))
    return (first + second + third) / 3


def _disco(offset: Vec3, turns: Tensor) -> Tensor:
    elevation = torch.atan2(offset.y, off_axis(offset).clamp(min=1e-9))
    return (6 * _around(offset, turns)).cos() ** 4 * (6 * elevation).cos() ** 4


def _searchlight(offset: Vec3, turns: Tensor) -> Tensor:
    return (10 * _around(offset, turns).cos() - 9).clamp(min=0) ** 2


def _rotor(offset: Vec3, turns: Tensor) -> Tensor:
    hub = (4 * off_axis(offset) / length(offset).clamp(min=1e-9)).clamp(max=1)
    return 1 - (hub * (3 * _around(offset, turns)).sin()) ** 2


PATTERNS: dict[str, Callable[[Vec3, Tensor], Tensor]] = {
    "disco": _disco,
    "searchlight": _searchlight,
    "rotor": _rotor,
    "torch_waver": lambda offset, turns: 0.85 + 0.15 * _ripple(offset * 0.25, 6 * turns),
    "fire_waver": lambda offset, turns: 0.65 + 0.35 * _ripple(offset * 0.5, 9 * turns),
    "water_shimmer": lambda offset, turns: (
        0.4 + 0.6 * (1 - _ripple(offset * 1.5, turns).abs()) ** 4
    ),
    "slow_wave": lambda offset, turns: 0.7 + 0.3 * _wave(length(offset) / 2 - turns / 2),
    "fast_wave": lambda offset, turns: 0.7 + 0.3 * _wave(length(offset) - 2 * turns),
}
