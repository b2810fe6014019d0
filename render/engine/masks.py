"""Coarse shadow masks of baked lights, as a lightmapper would store them.

Their texels lie on a lattice in the world, projected onto each triangle's plane along the axis that
it faces most, so they need no UVs. A texel's bit is one ray through still geometry. It is traced
where it is read: that gives what a stored mask would hold, and no bake can go stale.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import product

import torch
from torch import Tensor

from stillray.render.rays.cutouts import Cutouts
from stillray.render.rays.groups import scene_accelerator
from stillray.render.rays.masks import NO_RAY
from stillray.render.rays.query import Accelerator, Rays
from stillray.render.scene.cache import Cache
from stillray.render.scene.roles import passed_by_light, triangles_with
from stillray.render.scene.scene import Scene
from stillray.render.shading.lights.punctual import Punctual
from stillray.render.shading.surface import Surface
from stillray.render.vector import Vec3, dot, length, pad_rows

_LIFT = 0.01  # of a texel, so that rays between texels clear their own plane
_FAVOUR = 1.01  # or rounding would choose the axis of each triangle of a 45-degree slope


@dataclass(eq=False)
class MaskTexel:
    """One of the four texels around each of N hits, and its weight. The four sum to 1 or to 0."""

    center: Vec3
    weight: Tensor


@dataclass(eq=False)
class ShadowMasks:
    """What a bake would see of a scene.

    Attributes:
        texel: `[]`, metres.
        baked: `[L]` bool, the lights that have masks.
        mapped: `[F]` bool, the triangles that have masks: those of still objects, but characters.
        blockers: the mapped triangles that stop light for certain.
    """

    texel: Tensor
    baked: Tensor
    mapped: Tensor
    blockers: Accelerator

    @staticmethod
    def of(
        scene: Scene, texel: float, characters: Tensor | None, backend: str
    ) -> ShadowMasks | None:
        """None if `texel` is 0, or no light is baked. `characters` is `[F]` bool."""
        if not texel or not scene.lights.baked.any():
            return None
        moves = torch.zeros(len(scene.vertices), dtype=torch.bool, device=scene.device)
        if scene._animation is not None:
            moves[scene._animation.rows] = True
        mapped = ~moves[scene.faces].any(dim=1)
        blocks = mapped = mapped if characters is None else mapped & ~characters
        for passed in (passed_by_light(scene), triangles_with(scene, "blend")):
            blocks = blocks if passed is None else blocks & ~passed
        return ShadowMasks(
            texel=torch.full((), float(texel), device=scene.device),
            baked=pad_rows(scene.lights.baked.to(scene.device, torch.bool)),
            mapped=pad_rows(mapped),
            blockers=_accelerator(scene, blocks, backend),
        )

    def around(self, surface: Surface) -> list[MaskTexel]:
        """The texels that each hit reads, bilinearly.

        One that lies beyond a wall or inside a crate is left out, since its darkness would seep
        along every corner.
        """
        point, normal = surface.position, surface.geometric_normal
        across, along, facing = _lattice_axes(normal)
        places = [dot(point, axis) / self.texel - 0.5 for axis in (across, along)]
        right, up = (place - place.floor() for place in places)
        start = (point + normal * (surface.margin + _LIFT * self.texel)).detach()
        mapped = (surface.triangle >= 0) & self.mapped[surface.triangle]
        texels = []
        for column, row in product((0, 1), repeat=2):
            step = (across * (column - right) + along * (row - up)) * self.texel
            step = (step - facing * (dot(step, normal) / dot(facing, normal))).detach()
            distance = length(step)
            # A little further, or rounding would decide about a texel that lies on a wall.
            reach = (distance + _LIFT * self.texel).where(mapped & (distance > 1e-9), 0.0)
            way = Rays(start, step / distance, reach)
            weight = (right if column else 1 - right) * (up if row else 1 - up)
            texels.append(MaskTexel(start + step, weight * (mapped & ~self.blockers.occluded(way))))
        total = torch.stack([one.weight for one in texels]).sum(dim=0).clamp(min=1e-6)
        return [replace(one, weight=one.weight / total) for one in texels]

    def ceiling(
        self, texels: list[MaskTexel], punctual: Punctual, item: Tensor, wanted: Tensor
    ) -> Tensor:
        """`[N]`, the mask of each hit's light `item`; 1 where there is none, or it is unwanted."""
        wanted, ceiling = wanted & self.baked[item], torch.ones_like(texels[0].weight)
        zero, margin = torch.zeros_like(ceiling), _LIFT * self.texel
        for texel in texels:
            with torch.no_grad():
                direction, reach = punctual.at(texel.center, item).towards(zero, zero, margin)
                rays = Rays(texel.center, direction, reach.where(wanted & (texel.weight > 0), 0.0))
            ceiling = ceiling - texel.weight * self.blockers.occluded(rays)
        return ceiling.clamp(min=0)


def _lattice_axes(normal: Vec3) -> tuple[Vec3, Vec3, Vec3]:
    """The two world axes along which texels run, and the one that each `normal` is nearest to."""
    size = normal.abs()
    is_y = size.y * _FAVOUR**2 >= torch.maximum(size.x * _FAVOUR, size.z)
    is_x = ~is_y & (size.x * _FAVOUR >= size.z)
    x, y, z = is_x.float(), is_y.float(), (~is_x & ~is_y).float()
    return Vec3(z, x, y), Vec3(y, z, x), Vec3(x, y, z)


def _accelerator(scene: Scene, chosen: Tensor, backend: str) -> Accelerator:
    """Of the triangles `[F]` alone. It has a cache of its own, so as not to evict the world's."""
    apart = replace(scene, _cache=scene._cache.get("shadow masks", (), Cache))
    return scene_accelerator(apart, Cutouts.of(scene), backend, torch.where(chosen, 0, NO_RAY))
