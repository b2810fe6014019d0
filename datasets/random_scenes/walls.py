"""Walls and their fittings, in a wall's frame: x along it, y up, and z out of it into the plot."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import torch

from stillray.datasets import furniture
from stillray.datasets.random_scenes import things
from stillray.datasets.random_scenes.forms import (
    Span,
    boxes,
    copies,
    smooth_sheet,
    stood,
    tubes,
    xyz,
)
from stillray.datasets.random_scenes.palette import Palette
from stillray.datasets.random_scenes.plot import Plot
from stillray.render import Material, Mesh

THICKNESS = 0.16

Opening = tuple[float, float, float, float]
"""Left, bottom, right and top."""


@dataclass
class Wall:
    """One of a plot's four sides, `2 * half` metres long, with its openings from left to right."""

    middle: np.ndarray
    yaw: float
    half: float
    openings: list[Opening] = field(default_factory=list)

    @staticmethod
    def around(plot: Plot) -> list["Wall"]:
        """Those at -z, -x, +z and +x."""
        x, z = plot.half_x, plot.half_z
        sides = (((0, 0, -z), x), ((-x, 0, 0), z), ((0, 0, z), x), ((x, 0, 0), z))
        return [Wall(np.array(at), i * math.pi / 2, half) for i, (at, half) in enumerate(sides)]

    def point(self, x: float, y: float, z: float) -> np.ndarray:
        """`[3]` in the world."""
        cos, sin = math.cos(self.yaw), math.sin(self.yaw)
        return self.middle + np.array([x * cos + z * sin, y, z * cos - x * sin])

    def holding(self, meshes: Sequence[Mesh]) -> list[Mesh]:
        """The meshes in the world."""
        return stood(meshes, self.middle.tolist(), self.yaw)

    def masonry(self, height: float, material: Material) -> Mesh:
        spans: list[Span] = []
        start, end = -self.half - THICKNESS, self.half + THICKNESS
        for left, bottom, right, top in self.openings:
            spans.append((start, -0.1, -THICKNESS, left, height, 0))
            spans.append((left, -0.1, -THICKNESS, right, bottom - 0.002, 0))
            spans.append((left, top, -THICKNESS, right, height, 0))
            start = right
        return boxes([*spans, (start, -0.1, -THICKNESS, end, height, 0)], material)


def window_dressing(palette: Palette, openings: Sequence[Opening]) -> list[Mesh]:
    """Glazing bars, and perhaps blinds or a grille, for a row of equal windows."""
    dice, (left, bottom, right, top) = palette.dice, openings[0]
    half, bar = (right - left) / 2, dice.uniform(0.01, 0.03)
    uprights = np.linspace(-half, half, dice.randint(2, 5)).tolist()
    rails = np.linspace(bottom, top, dice.randint(2, 5)).tolist()
    bars: list[Span] = [(x - bar, bottom, -0.12, x + bar, top, -0.08) for x in uprights]
    bars += [(-half, y - bar, -0.115, half, y + bar, -0.085) for y in rails]
    meshes = [
        boxes([*bars, (-half, bottom - 0.04, -0.05, half, bottom + 0.01, 0.06)], palette.solid())
    ]
    kind, step = dice.weighted({"open": 5, "blinds": 3, "grille": 1}), dice.scale(0.06, 0.2)
    if kind == "blinds":
        slat = boxes([(-half, -0.002, -0.35 * step, half, 0.002, 0.35 * step)], palette.plastic())
        heights = torch.arange(top - 0.03, dice.uniform(bottom, (bottom + top) / 2), -step)
        meshes.append(copies(slat, xyz(0, heights, -0.02), pitch=dice.uniform(-0.2, 0.8)))
    elif kind == "grille":
        meshes.append(smooth_sheet(xyz([-half, half], [[bottom], [top]], -0.04), palette.grille()))
    middles = xyz([(one[0] + one[2]) / 2 for one in openings], 0, 0)
    return [copies(mesh, middles) for mesh in meshes]


def fittings(palette: Palette, half: float, height: float) -> list[Mesh]:
    """What a blank wall carries: pictures, a mirror, pipes, battens, a ledge or a curtain."""
    dice, meshes = palette.dice, []
    if dice.chance(0.6):
        meshes.append(
            boxes([(-half, 0, 0, half, dice.choice((0.1, 0.15, 0.9)), 0.02)], palette.solid())
        )
    for _ in range(dice.randint(0, 2 + int(half / 2))):
        kind = dice.weighted(
            {"picture": 4, "mirror": 1.2, "pipes": 1.5, "battens": 1, "ledge": 2, "curtain": 1}
        )
        wide = min(dice.uniform(0.25, 0.9), half)
        at = dice.about(half - wide), dice.uniform(0.5, 1.5), dice.uniform(0.002, 0.02)
        if kind in ("picture", "mirror"):
            face = palette.picture() if kind == "picture" else palette.mirror()
            meshes += stood(furniture.framed(1.6 * wide, face, palette.solid()), at)
        elif kind == "pipes":
            radius = dice.scale(0.01, 0.06)
            y = dice.uniform(0.2, height - 0.5) + 3 * radius * torch.arange(dice.randint(1, 4))
            meshes.append(tubes(xyz([-half, half], y[:, None], 0.1), radius, palette.metal(), 8))
        elif kind == "battens":
            x = torch.linspace(-wide, wide, dice.randint(5, 24)) + at[0]
            low, high = xyz(x, 0, 0), xyz(x + wide / len(x), height, dice.uniform(0.03, 0.1))
            meshes.append(boxes(torch.cat([low, high], dim=1), palette.solid()))
        elif kind == "ledge":
            ledge = [boxes([(-wide, -0.03, 0, wide, 0, 0.24)], palette.solid())]
            for _ in range(dice.randint(1, 3)):
                ledge += stood(things.ornament(palette, 0.22), (dice.about(wide), 0, 0.12))
            meshes += stood(ledge, at)
        else:
            meshes += stood(
                [things.hanging(palette, wide, 0.05, height - 0.1, 0.05)], (at[0], 0, 0.1)
            )
    return meshes
