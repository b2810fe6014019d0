"""The paving and the houses. A front's parts face +Z from a wall at z = 0."""

import math

import torch

from stillray.datasets.night_market.lot import (
    FAR_END,
    HALF_WIDTH,
    LEFT,
    NEAR_END,
    RIGHT,
    Lot,
    card,
    mat,
)
from stillray.datasets.random_scenes.forms import Span, boxes, tubes, xyz
from stillray.render import Mesh

_STOREY, _GROUND_FLOOR = 2.5, 3.2
_ROOM_LIGHTS = ((1.0, 0.5, 0.16), (1.0, 0.62, 0.28), (1.0, 0.5, 0.16), (0.3, 0.75, 0.9))
# From the near end: each house's width, its upper storeys, and its wall.
_HOUSES = {
    LEFT: (
        (7, 2, "concrete"),
        (6, 2, "brick"),
        (5, 2, "concrete"),
        (6, 1, "brick"),
        (6, 2, "tile"),
    ),
    RIGHT: (
        (6, 2, "concrete"),
        (8, 2, "brick"),
        (5, 1, "tile"),
        (5, 2, "concrete"),
        (6, 1, "brick"),
    ),
}


def add_street(lot: Lot) -> None:
    """The ground, a row of houses on each side, and a wall behind the cameras."""
    wide = HALF_WIDTH + 4
    lot.add([boxes([(-wide, -0.2, FAR_END - 6, wide, 0, NEAR_END + 1)], lot["stone paving"])])
    lot.add([boxes([(-wide, 0, NEAR_END, wide, 6, NEAR_END + 1)], lot["brick"])])
    for side, houses in _HOUSES.items():
        start = NEAR_END
        for width, storeys, wall in houses:
            lot.front(_house(lot, width / 2, storeys, wall), side, start - width / 2)
            start -= width
    _marks(lot)


def _house(lot: Lot, half: float, storeys: int, wall: str) -> list[Mesh]:
    top = _GROUND_FLOOR + storeys * _STOREY + lot.dice.uniform(0.2, 0.9)
    trim: list[Span] = [(-half, top, -4, half, top + 0.18, 0.3)]
    trim += [(-half, _GROUND_FLOOR - 0.2, 0, half, _GROUND_FLOOR, 0.14)]
    trim += [(-half, 0, 0, 0.35 - half, top, 0.1), (-half, 0, 0, half, 0.25, 0.06)]
    meshes = [boxes([(-half, 0, -4, half, top, 0)], lot[wall]), boxes(trim, lot["concrete"])]
    meshes.append(boxes([(0.9 - half, 0.25, 0, 2.9 - half, 2.6, 0.04)], lot["metal shutter"]))
    meshes.append(tubes(xyz(half - 0.25, [0, top], 0.12), 0.055, lot["iron"]))
    bays = round(half)
    for storey in range(storeys):
        for bay in range(bays):
            x = (2 * bay + 1 - bays) * (half - 0.3) / bays
            meshes += _window(lot, x, _GROUND_FLOOR + 0.6 + storey * _STOREY)
    x = lot.dice.about(half - 1)
    aerial: list[Span] = [(x - 0.02, top, -0.32, x + 0.02, top + 1.8, -0.28)]
    aerial += [(x - 0.01, top + y, -0.7, x + 0.01, top + y + 0.03, 0.1) for y in (1.2, 1.45, 1.7)]
    return [*meshes, boxes(aerial, lot["iron"])]


def _window(lot: Lot, x: float, sill: float) -> list[Mesh]:
    """Lit or dark, and perhaps with a balcony or an air cooler."""
    dice, half, top = lot.dice, 0.5, sill + 1.4
    lit = lot.glowing("window", dice.choice(_ROOM_LIGHTS), dice.choice((0.35, 0.8)))
    pane = card((x, sill + 0.7, 0.01), 2 * half, 1.4, lit if dice.chance(0.5) else lot["dark pane"])
    iron: list[Span] = [
        (x + a - 0.025, sill, 0, x + a + 0.025, top, 0.04) for a in (-half, 0, half)
    ]
    iron.append((x - half, top - 0.45, 0, x + half, top - 0.4, 0.035))
    stone: list[Span] = [(x - 0.62, y - 0.1, 0, x + 0.62, y, 0.15) for y in (sill, top + 0.1)]
    extra = dice.weighted({"balcony": 3, "cooler": 3, "none": 4})
    if extra == "balcony" and sill > _GROUND_FLOOR + _STOREY:  # above the signs
        stone.append((x - 0.75, sill - 0.3, 0, x + 0.75, sill - 0.22, 0.55))
        iron.append((x - 0.75, sill + 0.55, 0.5, x + 0.75, sill + 0.59, 0.54))
        iron += [
            (x + a - 0.02, sill + 0.55, 0, x + a + 0.02, sill + 0.59, 0.5) for a in (-0.73, 0.73)
        ]
        posts = [(x + a, 0.52) for a in torch.linspace(-0.73, 0.73, 7).tolist()]
        posts += [(x + a, z) for a in (-0.73, 0.73) for z in (0.17, 0.34)]
        iron += [
            (a - 0.01, sill - 0.22, z - 0.01, a + 0.01, sill + 0.55, z + 0.01) for a, z in posts
        ]
    meshes = [pane, boxes(iron, lot["iron"]), boxes(stone, lot["concrete"])]
    if extra == "cooler":
        meshes.append(
            boxes([(x - 0.4, sill - 0.6, 0, x + 0.3, sill - 0.15, 0.36)], lot["metal shutter"])
        )
    return meshes


def _marks(lot: Lot) -> None:
    """Paint and damp, as layers just off the walls and the ground."""
    lot.front([card((0, 1.5, 0.07), 1.3, 1.3, lot["graffiti"])], RIGHT, -0.35)
    lot.front([card((0, 1.6, 0.07), 1.6, 1.6, lot["graffiti"])], LEFT, -5.9)
    lot.front([card((0, 1.4, 0.02), 1.6, 2.8, lot["stain"])], RIGHT, 3.4)
    lot.add([mat(-1.0, 1.2, 1.3, 1.6, lot["stain"], 0.004)])
    lot.add([mat(0, 0, 1.2, 1.2, lot["graffiti"], 0.004)], (0.3, 0, -2.4), math.radians(12))
