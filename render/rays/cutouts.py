"""Holes that alpha cuts into triangles. They are always tested at the mask's full size.

A blended surface is solid or a hole by chance, anew for each ray.
"""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor

from stillray.render.rays.query import Accelerator, Hits, Rays
from stillray.render.records import map_tensors, take_rows
from stillray.render.sampling.sequences import mixed, to_float
from stillray.render.scene.mapping import PLAIN, TextureMapping
from stillray.render.scene.scene import Scene
from stillray.render.shading.atlas import Atlas, pack_images, sampler_bits
from stillray.render.shading.mip_chains import linear
from stillray.render.shading.placement import Placement, placement_table
from stillray.render.shading.triangles import Triangle
from stillray.render.vector import Vec3, gather, pad_rows

MOST_HOLES = 64
"""After passing this many holes, a ray takes the next triangle for solid."""

_WHITE = torch.ones(1, 1, 1)


@dataclass(eq=False)
class Cutouts:
    """The K triangles of a scene that may have holes.

    Attributes:
        row_of_triangle: int32 `[F]`, into the next two; -1 for an opaque triangle.
        corners: `[K, 10]`: the mask's u and v and the alpha at each corner, then the cutoff, which
            is negative for a triangle that blends.
        image_of_row: int32 `[K]`, into `masks`.
        blends: whether any does, so that rays need a `key`.
    """

    row_of_triangle: Tensor
    corners: Tensor
    image_of_row: Tensor
    masks: Atlas
    blends: bool

    @staticmethod
    def of(scene: Scene) -> Cutouts | None:
        """The scene's cutouts, if it has any."""
        given, ids, device = scene.materials, scene.material_ids, scene.device
        alpha, blend = given.alpha.to(device).clamp(0, 1), given.blend.to(device).bool()
        cutoff = given.alpha_cutoff.to(device).clamp(min=0)
        masked = torch.tensor(["alpha" in slots for slots in given.textures], device=device)
        least = alpha.where(~masked, 0.0)[ids]
        if scene.colors is not None:
            least = least * scene.colors[:, 3][scene.faces].amin(dim=1)
        holed = least < cutoff.where(~blend, 1.0)[ids]
        rows = holed.nonzero()[:, 0]
        if len(rows) == 0:
            return None
        material, faces = ids[rows], scene.faces[rows]
        mappings = [own.get("alpha", PLAIN) for own in given.mappings]
        sets = [uvs[faces] for uvs in (scene.uvs, scene.second_uvs) if uvs is not None]
        placement = Placement(placement_table(mappings, len(sets), device), material)
        columns = []
        for corner in range(3):
            tint = 1.0 if scene.colors is None else scene.colors[faces[:, corner], 3]
            uvs = [(own[:, corner, 0], own[:, corner, 1]) for own in sets]
            columns += [*placement.point(uvs), alpha[material] * tint]
        corners = torch.stack([*columns, cutoff.where(~blend, -1.0)[material]], dim=1).float()
        masks, image = _masks(scene, mappings)
        return Cutouts(
            row_of_triangle=(holed.cumsum(0) - 1).where(holed, -1).int(),
            corners=pad_rows(corners),
            image_of_row=pad_rows(image[material]),
            masks=masks,
            blends=bool(blend[material].any()),
        )

    def tables(self) -> list[Tensor]:
        """The tensors that `traverse.cu` reads, in its order."""
        return [
            self.row_of_triangle,
            self.corners,
            self.image_of_row,
            self.masks.images,
            self.masks.texels,
        ]

    def opacity(self, triangle: Tensor, second: Tensor, third: Tensor) -> Tensor:
        """The chance that triangles stop a ray at these barycentric weights of corners 1 and 2."""
        row = self.row_of_triangle.index_select(0, triangle)
        holed, row = row >= 0, row.clamp(min=0)
        *corners, cutoff = gather(self.corners, row)
        u, v, alpha = (
            a + second * (b - a) + third * (c - a)
            for a, b, c in zip(corners[:3], corners[3:6], corners[6:])
        )
        alpha = alpha * self.masks.bilinear(self.image_of_row.index_select(0, row), u, v)[0]
        return alpha.clamp(0, 1).where(cutoff < 0, (alpha >= cutoff).float()).where(holed, 1.0)

    def is_hole(
        self, triangle: Tensor, second: Tensor, third: Tensor, key: Tensor | None
    ) -> Tensor:
        """Whether rays with these `Rays.key`s pass there."""
        luck = 0.0 if key is None else to_float(mixed(key, triangle))
        return self.opacity(triangle, second, third) <= luck


def _masks(scene: Scene, mappings: list[TextureMapping]) -> tuple[Atlas, Tensor]:
    """The alpha textures, and each material's image among them `[M]`. Without one it is white."""
    names = [slots.get("alpha") for slots in scene.materials.textures]
    # Every frame of an animated mask is there, so that it is not packed anew as they change.
    every = [(one, m) for name, m in zip(names, mappings) for one in m.frames or [name]]
    used = list(dict.fromkeys(name for name, _ in every))
    images = [_WHITE if name is None else scene.textures.smallest(name) for name in used]
    wanted = [(used.index(name), sampler_bits(one)) for name, one in zip(names, mappings)]
    pairs = dict.fromkeys((used.index(name), sampler_bits(one)) for name, one in every)
    distinct = {pair: index for index, pair in enumerate(pairs)}

    def pack() -> Atlas:
        atlas = pack_images([linear(image)[-1:].to(scene.device) for image in images])
        return atlas.sampled([row for row, _ in distinct], [bits for _, bits in distinct])

    masks = scene._cache.get_of_images("masks", images, pack, [scene.device, list(distinct)])
    return masks, masks.images.new_tensor([distinct[pair] for pair in wanted])


def just_past(distance: Tensor, triangle: Triangle, passed: int) -> Tensor:
    """Where a ray goes on after a hole. A longer step each time frees one that grazes it."""
    return distance * (1 + 2.0**-20) + triangle.margin() * (1 + passed) ** 2


class ThroughHoles:
    """Gives holes to a back end that knows none, by tracing on the rays that met one.

    `solid` holds masked triangles alone, and `corners` `[K, 3, 3]` has those of `cutouts`' rows.
    """

    def __init__(self, solid: Accelerator, cutouts: Cutouts, corners: Tensor) -> None:
        self._solid, self._cutouts, self._corners = solid, cutouts, corners.flatten(1)

    def closest(self, rays: Rays) -> Hits:
        rays = map_tensors(Tensor.detach, rays)
        hits = self._solid.closest(rays)
        rows = (hits.triangle >= 0).nonzero()[:, 0]
        for passed in range(MOST_HOLES):
            if len(rows) == 0:
                break
            part, ids = take_rows(rays, rows), hits.triangle[rows]
            corners = gather(self._corners, self._cutouts.row_of_triangle[ids])
            triangle = Triangle.of(*(Vec3(*corners[start : start + 3]) for start in (0, 3, 6)))
            _, second, third = triangle.meet(part)
            through = self._cutouts.is_hole(ids, second, third, part.key).nonzero()[:, 0]
            start = just_past(hits.distance[rows], triangle, passed)
            onward = Rays(part.origin + part.direction * start, part.direction, part.reach - start)
            rows, beyond = rows[through], self._solid.closest(take_rows(onward, through))
            found = beyond.triangle >= 0
            hits.triangle[rows] = beyond.triangle
            hits.distance[rows] = (start[through] + beyond.distance).where(found, rays.reach[rows])
            rows = rows[found]
        return hits

    def occluded(self, rays: Rays) -> Tensor:
        return self.closest(rays).triangle >= 0
