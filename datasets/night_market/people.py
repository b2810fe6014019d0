"""Walkers, stallholders, and a figure that only a mirror shows. Each faces +Z."""

import math
from dataclasses import dataclass, replace
from functools import partial

import torch
from torch import Tensor
from torch.nn.functional import normalize

from stillray.datasets.night_market.lot import Lot, card
from stillray.datasets.random_scenes.forms import boxes, stood, tubes, xyz
from stillray.datasets.shapes import Point, lathe, placed, placement, sphere, vector
from stillray.render import Material, Mesh

CHARACTERS = ("walker", "stallholder", "ghost")

_HIP = 0.85
_COAT = [
    (0, 0.55),
    (0.27, 0.55),
    (0.27, 0.55),
    (0.2, 1.05),
    (0.23, 1.33),
    (0.19, 1.43),
    (0.05, 1.5),
]
_STRIDE = 1.3  # metres, for both legs


@dataclass(frozen=True)
class Stroll:
    """Round and round a thin ellipse about (x, z), `length` metres each way along the street."""

    x: float
    z: float
    length: float
    phase: float

    def __call__(self, seconds: float) -> Tensor:
        angle = self.phase + 0.8 * seconds / self.length
        x, z = 0.25 * math.cos(angle), self.length * math.sin(angle)
        heading = math.atan2(-0.25 * math.sin(angle), self.length * math.cos(angle))
        return placement((self.x + x, 0, self.z + z), turn=math.degrees(heading))

    def leg(self, side: int, seconds: float) -> Tensor:
        along = self.length * math.sin(self.phase + 0.8 * seconds / self.length)
        swing = 22 * side * math.cos(math.tau * along / _STRIDE)
        return self(seconds) @ placement((0.09 * side, _HIP, 0), turn=swing, axis=(1, 0, 0))


def add_people(lot: Lot, eye: Point) -> None:
    """`eye` is where the camera stands that sees the figure in the mirror."""
    for stroll, coat, umbrella in (
        (Stroll(-0.7, -4.4, 4.0, math.pi), "dark coat", "red umbrella"),
        (Stroll(0.75, -7.5, 3.5, -0.2), "yellow coat", None),
        (Stroll(-0.5, -12.5, 4.0, 2.9), "dark coat", "pale umbrella"),
    ):
        body = _body(lot, lot[coat]) + (_umbrella(lot, lot[umbrella]) if umbrella else [_hat(lot)])
        lot.meshes += [replace(part, name="walker", motion=stroll) for part in body]
        legs = [partial(stroll.leg, side) for side in (-1, 1)]
        lot.meshes += [replace(_leg(lot), name="walker", motion=leg) for leg in legs]
    for at, yaw in (((2.85, 0, -0.9), -1.4), ((-2.9, 0, -8.6), 1.5)):
        lot.add(_standing(lot, "stallholder", "pale coat"), at, yaw)
    ghost, mirror = vector((-0.7, 0, 1.9)), vector((2.95, 0, 2.0))
    lot.add(_standing(lot, "ghost", "pale coat"), ghost, 1.4)
    ways = (torch.stack([vector(eye), ghost]) - mirror)[:, ::2]
    x, z = normalize(ways, dim=1).sum(dim=0).tolist()  # the mirror faces halfway between the two
    frame = boxes([(-0.46, 0, -0.05, 0.46, 2.0, -0.002)], lot["wood"])
    lot.add([frame, card((0, 1.08, 0), 0.8, 1.7, lot["mirror"])], mirror, math.atan2(x, z))


def _standing(lot: Lot, name: str, coat: str) -> list[Mesh]:
    legs = [part for x in (-0.09, 0.09) for part in stood([_leg(lot)], (x, _HIP, 0))]
    return [replace(part, name=name) for part in [*_body(lot, lot[coat]), _hat(lot), *legs]]


def _body(lot: Lot, coat: Material) -> list[Mesh]:
    trunk = placed([lathe(_COAT, coat, segments=12)], placement(scale=(1, 1, 0.68)))
    arms = vector(
        [
            [(-0.18, 1.4, 0), (-0.27, 1.13, -0.02), (-0.27, 0.85, 0.06)],
            [(0.18, 1.4, 0), (0.27, 1.12, 0.04), (0.12, 1.2, 0.22)],
        ]
    )
    head = sphere((0, 1.59, 0.01), 0.105, lot["skin"], segments=10)
    return [*trunk, tubes(arms, vector((0.065, 0.055, 0.04)), coat), head]


def _leg(lot: Lot) -> Mesh:
    """It hangs from the origin."""
    bones = xyz(0, [-_HIP, 0.06 - _HIP, -0.72, -0.42, 0], [0.14, 0.02, 0, 0.02, 0])
    return tubes(bones, vector((0.03, 0.055, 0.045, 0.06, 0.08)), lot["dark coat"])


def _hat(lot: Lot) -> Mesh:
    return lathe([(0.27, 1.62), (0, 1.78)], lot["straw"], segments=12)


def _umbrella(lot: Lot, cloth: Material) -> list[Mesh]:
    polar = torch.linspace(1.15, 0, 5)
    dome = lathe(torch.stack([0.62 * polar.sin(), 0.4 + 0.45 * polar.cos()], 1), cloth, segments=10)
    shaft = tubes(xyz(0, [0, 0.95], 0), 0.009, lot["iron"], sides=4)
    return placed([dome, shaft], placement((0.12, 1.17, 0.22), turn=-12, axis=(1, 0, -0.5)))
