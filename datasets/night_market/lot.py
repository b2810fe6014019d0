"""The street's measures, and the collection of what stands in it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from stillray.datasets.patterns import Color
from stillray.datasets.random_scenes.dice import Dice, brighter
from stillray.datasets.random_scenes.forms import stood
from stillray.datasets.shapes import Point, quad, vector
from stillray.render import Material, Mesh
from stillray.render.scene.lights import Light

HALF_WIDTH = 3.4
"""Metres from the street's middle, x = 0, to the house fronts. It runs along -Z."""

NEAR_END, FAR_END = 12.0, -18.0
LEFT, RIGHT = -1, 1


@dataclass
class Lot:
    """The market in the making."""

    dice: Dice
    materials: dict[str, Material]
    meshes: list[Mesh] = field(default_factory=list)
    lights: list[Light] = field(default_factory=list)

    def __getitem__(self, name: str) -> Material:
        return self.materials[name]

    def add(self, meshes: Sequence[Mesh], at: Point = (0, 0, 0), yaw: float = 0.0) -> None:
        """Meshes turned by radians about +Y and moved. Unnamed ones take their material's name."""
        for mesh in stood(meshes, at, yaw):
            mesh.name = mesh.name or mesh.material.name
            self.meshes.append(mesh)

    def front(self, meshes: Sequence[Mesh], side: int, z: float) -> None:
        """Meshes that face +Z from a wall at z = 0, set against the fronts on one side."""
        self.add(meshes, (side * HALF_WIDTH, 0, z), -side * math.pi / 2)

    def glowing(self, name: str, color: Color, strength: float) -> Material:
        """The material of this name, with another emission."""
        key = f"{name} {color} {strength}"
        return self.materials.setdefault(
            key, replace(self[name], emission=brighter(color, strength))
        )

    def halo(self, at: Point, size: tuple[float, float], color: Color, strength: float) -> None:
        """A sprite of glare that faces up the street."""
        self.add([card(at, *size, self.glowing("halo", color, strength))])


def card(middle: Point, width: float, height: float, material: Material) -> Mesh:
    """An upright rectangle that faces +Z."""
    corner = vector(middle) - vector((width / 2, height / 2, 0))
    return quad(corner, (width, 0, 0), (0, height, 0), material)


def mat(x: float, z: float, width: float, depth: float, material: Material, y: float) -> Mesh:
    """A level rectangle about (x, y, z) that faces up."""
    return quad((x - width / 2, y, z + depth / 2), (width, 0, 0), (0, 0, -depth), material)
