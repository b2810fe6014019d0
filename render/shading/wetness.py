"""Where rain has wetted the ground, and where it stands in puddles."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from stillray.render.rays.query import FAR, Rays
from stillray.render.records import wants_gradient
from stillray.render.sampling.sequences import mixed, to_float
from stillray.render.scene.materials import LAYER_KINDS
from stillray.render.scene.scene import Scene
from stillray.render.shading.atlas import blend
from stillray.render.shading.bsdf.microfacet import SMOOTH_ROUGHNESS
from stillray.render.shading.surface import Surface
from stillray.render.shading.texture_set import Texels
from stillray.render.stage import stage
from stillray.render.vector import Vec3, gather, pad_rows

_GROUND = 0.5, 0.8  # the normal's y where wetness begins and is whole: slopes of 60 and 37 degrees
_LEVEL = 0.97, 0.995  # the same for puddles: 14 and 6 degrees
_HIGHEST_WATER = 0.53  # among the hollows' heights; about half of the ground lies below
_SHORE = 0.04  # the depth at which a puddle is whole
_OCTAVES = (1.7, 0.6), (0.61, 0.28), (0.19, 0.12)  # a cell's size in metres, and its weight
_COLUMN = 0x1E3779B9  # from one cell's number to the next column's


@dataclass(eq=False)
class Wetness:
    """How wet the ground is.

    Attributes:
        amounts: `[M, 1]`, 0 to 1: the scene's wetness, or 0 for a material that stays dry.
        wettable: `[M]` bool, the materials that do not stay dry.
    """

    amounts: Tensor
    wettable: Tensor

    @staticmethod
    def of(scene: Scene) -> Wetness | None:
        """None for a dry scene."""
        if not is_wet(scene):
            return None
        wetness = torch.as_tensor(scene.wetness, dtype=torch.float32, device=scene.device)
        wettable = ~_stays_dry(scene)
        return Wetness(pad_rows(wetness.clamp(0, 1) * wettable[:, None]), pad_rows(wettable))

    def at(self, surface: Surface, covered: Callable[[Rays], Tensor]) -> Texels:
        """The "water" at each hit: how soaked it is, its film and its puddle, each 0 to 1.

        `covered` says which rays `[N]` meet something that keeps rain off.
        """
        rays = _skywards(surface.material, self, surface)
        is_open = (rays.reach > 0) & ~covered(rays)
        return {"water": _water(is_open, self, surface)}


def is_wet(scene: Scene) -> bool:
    """Whether the ground is wet, or may come to be."""
    return wants_gradient(scene.wetness) or bool(scene.wetness > 0)


def hollows(x: Tensor, z: Tensor) -> Tensor:
    """The height, 0 to 1, of an uneven ground that puddles fill, at places in metres."""
    heights = []
    for octave, (size, weight) in enumerate(_OCTAVES):
        x, z = 0.8 * x + 0.6 * z, 0.8 * z - 0.6 * x  # so that no two lattices line up
        heights.append(_value_noise(x / size, z / size, octave) * weight)
    return sum(heights[1:], heights[0])


def _stays_dry(scene: Scene) -> Tensor:
    """`[M]` bool: whatever glows, lets light through, or is a perfect mirror."""
    given = scene.materials
    mapped = [bool({"roughness", "metallic"} & set(slots)) for slots in given.textures]

    def column(name: str) -> Tensor:
        return getattr(given, name).detach().to(scene.device)

    mirror = (column("metallic") >= 1) & (column("roughness") < SMOOTH_ROUGHNESS)
    dry = (mirror & ~mirror.new_tensor(mapped)) | (column("emission") > 0).any(dim=1)
    for name in ("transmission", "unlit", "passes_light", *LAYER_KINDS):
        dry = dry | (column(name) > 0)
    return dry


@stage
def _skywards(material: Tensor, wetness: Wetness, surface: Surface) -> Rays:
    """Rays straight up, of no reach where a hit is dry in any case."""
    ground = (surface.triangle >= 0) & (surface.geometric_normal.y > _GROUND[0])
    reach = torch.where(ground & wetness.wettable.index_select(0, material), FAR, 0.0)
    up = Vec3(torch.zeros_like(reach), torch.ones_like(reach), torch.zeros_like(reach))
    return surface.spawn(up, reach, salt=7)


@stage
def _water(is_open: Tensor, wetness: Wetness, surface: Surface) -> Vec3:
    upwards = surface.geometric_normal.y
    (amount,) = gather(wetness.amounts, surface.material)
    soaked = amount * _smooth_step(upwards, *_GROUND) * is_open
    film = soaked * (2 - soaked)
    water = _HIGHEST_WATER * film * _smooth_step(upwards, *_LEVEL)
    depth = water - hollows(surface.position.x, surface.position.z)
    return Vec3(soaked, film, _smooth_step(depth, 0, _SHORE))


def _smooth_step(value: Tensor, low: float, high: float) -> Tensor:
    share = ((value - low) / (high - low)).clamp(0, 1)
    return share * share * (3 - 2 * share)


def _value_noise(x: Tensor, z: Tensor, salt: int) -> Tensor:
    """Random numbers in 0..1 at whole coordinates, and smooth between."""
    column, row = x.floor(), z.floor()
    cell = column.int() * _COLUMN + row.int() + (salt << 24)
    a, b, c, d = (to_float(mixed(cell, step)) for step in (0, _COLUMN, 1, _COLUMN + 1))
    return blend(a, b, c, d, _smooth_step(x - column, 0, 1), _smooth_step(z - row, 0, 1))
