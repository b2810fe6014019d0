"""The gradient of blended surfaces' opacity.

A ray passes or stops at each by chance. Whatever it then finds is weighted by the chance of its
luck over that same chance, detached: 1, with the gradient of the chance's logarithm.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from stillray.render.rays.cutouts import MOST_HOLES, Cutouts, just_past
from stillray.render.rays.groups import Group
from stillray.render.rays.masks import ignores
from stillray.render.rays.query import Accelerator, Rays
from stillray.render.records import map_tensors, take_rows
from stillray.render.shading.geometry import Geometry

_LEAST_CHANCE = 1e-6


@dataclass(eq=False)
class Veils:
    """A scene's blended triangles, with an accelerator in which they are solid and alone.

    Attributes:
        masks: the scene's `ray_masks`.
    """

    cutouts: Cutouts
    geometry: Geometry
    solid: Accelerator
    masks: Tensor | None

    @staticmethod
    def of(cutouts: Cutouts, geometry: Geometry, backend: str, masks: Tensor | None) -> Veils:
        rows = cutouts.row_of_triangle
        ids = ((rows >= 0) & (cutouts.corners[rows, -1] < 0)).nonzero().int()
        faces = torch.cat([geometry.faces[ids[:, 0], :3], ids], dim=1)
        group = Group(faces, backend, moving=False, masked=False)
        places = geometry.vertices.detach()[:, :3].contiguous()
        return Veils(cutouts, geometry, group.solid(places), masks)

    def odds(self, rays: Rays, stop: Tensor | None = None) -> Tensor:
        """`[N]` ones, for rays that pass all within their reach but for the triangles `stop`."""
        odds, start = torch.ones_like(rays.reach), torch.zeros_like(rays.reach)
        rows = (rays.reach > 0).nonzero()[:, 0]
        for passed in range(MOST_HOLES):
            still = map_tensors(Tensor.detach, take_rows(rays, rows))
            origin, reach = still.origin + still.direction * start[rows], still.reach - start[rows]
            hits = self.solid.closest(replace(still, origin=origin, reach=reach))
            found = hits.triangle >= 0
            rows, triangle = rows[found], hits.triangle[found]
            if not len(rows):
                break
            plane = self.geometry.fetch(triangle)[0]
            start[rows] = just_past(start[rows] + hits.distance[found], plane, passed)
            own = take_rows(rays, rows)
            opacity = self.cutouts.opacity(triangle, *plane.meet(own)[1:])
            if self.masks is not None:
                opacity = opacity * (1 - ignores(self.masks[triangle], own.kind))
            stops = (
                torch.zeros_like(triangle, dtype=torch.bool)
                if stop is None
                else triangle == stop[rows]
            )
            chance = opacity.where(stops, 1 - opacity).clamp(min=_LEAST_CHANCE)
            odds = odds.index_add(0, rows, (chance - chance.detach()) / chance.detach())
            rows = rows[~stops]
        return odds
