"""Holes that alpha masks cut into triangles. They are always tested at the mask's full size."""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor

from stillray.render.rays.query import Accelerator, Hits, Rays
from stillray.render.records import map_tensors, take_rows
from stillray.render.scene.scene import Scene
from stillray.render.scene.textures import Encoded
from stillray.render.shading.atlas import Atlas, pack_images
from stillray.render.shading.triangles import Triangle
from stillray.render.vector import Vec3, gather, pad_rows

MOST_HOLES = 64
"""After passing this many holes, a ray takes the next triangle for solid."""


@dataclass(eq=False)
class Cutouts:
    """The K triangles of a scene that have an alpha mask.

    Attributes:
        row_of_triangle: int32 `[F]`, into the next two; -1 for an opaque triangle.
        corners: `[K, 7]`, three UVs and the cutoff.
        image_of_row: int32 `[K]`, into `masks`.
    """

    row_of_triangle: Tensor
    corners: Tensor
    image_of_row: Tensor
    masks: Atlas

    @staticmethod
    def of(scene: Scene) -> Cutouts | None:
        """The scene's cutouts, if it has any."""
        names = [slots.get("alpha") for slots in scene.materials.textures]
        used = [name for name in dict.fromkeys(names) if name is not None]
        if not used:
            return None
        images = [scene.textures.smallest(name) for name in used]
        alphas = [(i.texels if isinstance(i, Encoded) else i.detach())[-1:] for i in images]
        masks = scene._cache.get("masks", alphas, lambda: _pack_masks(alphas, scene.device))
        image_of_material = [-1 if name is None else used.index(name) for name in names]
        image = torch.tensor(image_of_material, dtype=torch.int32, device=scene.device)[
            scene.material_ids
        ]
        rows = (image >= 0).nonzero()[:, 0]
        cutoff = scene.materials.alpha_cutoff[scene.material_ids[rows], None]
        corners = torch.cat([scene.uvs[scene.faces[rows]].flatten(1), cutoff], dim=1)
        row_of_triangle = ((image >= 0).cumsum(0) - 1).where(image >= 0, -1).int()
        return Cutouts(
            row_of_triangle, pad_rows(corners.detach().float()), pad_rows(image[rows]), masks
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

    def is_hole(self, triangle: Tensor, second: Tensor, third: Tensor) -> Tensor:
        """Whether triangles have a hole at these barycentric weights of corners 1 and 2."""
        row = self.row_of_triangle.index_select(0, triangle)
        masked, row = row >= 0, row.clamp(min=0)
        u0, v0, u1, v1, u2, v2, cutoff = gather(self.corners, row)
        u = u0 + second * (u1 - u0) + third * (u2 - u0)
        v = v0 + second * (v1 - v0) + third * (v2 - v0)
        return masked & (
            self.masks.bilinear(self.image_of_row.index_select(0, row), u, v)[0] < cutoff
        )


def _pack_masks(alphas: list[Tensor], device: torch.device) -> Atlas:
    return pack_images(
        [(a.float() if a.is_floating_point() else a / 255).to(device) for a in alphas]
    )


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
            through = self._cutouts.is_hole(ids, second, third).nonzero()[:, 0]
            # Just past the hole; a longer step each time frees a ray that grazes its triangle.
            start = hits.distance[rows] * (1 + 2.0**-20) + triangle.margin() * (1 + passed) ** 2
            onward = Rays(part.origin + part.direction * start, part.direction, part.reach - start)
            rows, beyond = rows[through], self._solid.closest(take_rows(onward, through))
            found = beyond.triangle >= 0
            hits.triangle[rows] = beyond.triangle
            hits.distance[rows] = (start[through] + beyond.distance).where(found, rays.reach[rows])
            rows = rows[found]
        return hits

    def occluded(self, rays: Rays) -> Tensor:
        return self.closest(rays).triangle >= 0
