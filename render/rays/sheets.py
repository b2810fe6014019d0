"""Triangles that rays go through, found one after another along each ray."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import count

import torch
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from torch import Tensor

from stillray.render.rays.cuda import CudaAccelerator
from stillray.render.rays.groups import Group
from stillray.render.rays.query import Accelerator, Rays
from stillray.render.records import map_tensors, take_rows
from stillray.render.scene.cache import Cache
from stillray.render.shading.geometry import Geometry
from stillray.render.vector import dot

_GAP = 2.0**-17  # of the coordinates' size: some sixty roundings
_PLANE_STEPS = 509.3  # not whole, so that no plane along the axes lies between two steps
_GRAZING = 0.02


@dataclass(eq=False)
class Sheets:
    """Some of a scene's triangles, solid and alone.

    A ray query cannot tell apart two in one plane, so pieces that share one are lifted off it here,
    each a little further. Their hits are still on the true triangles.

    Attributes:
        gap, lift: `[]`, metres between two such pieces, and the most that any was lifted.
    """

    geometry: Geometry
    solid: Accelerator
    gap: Tensor
    lift: Tensor

    @staticmethod
    def of(
        chosen: Tensor, geometry: Geometry, backend: str, cache: Cache, name: str
    ) -> Sheets | None:
        """The triangles that are `chosen` `[F]`, if any, kept in the cache under a name."""
        ids = chosen.nonzero().int()
        if not len(ids):
            return None
        faces = geometry.faces[ids[:, 0], :3]
        group, pieces = cache.get(
            f"{backend} {name}", (faces, ids), lambda: (_loose(ids, backend), _pieces(faces))
        )
        corners = geometry.vertices.detach()[:, :3][faces]
        gap = _GAP * (corners.abs().amax() + geometry.vertices.detach()[:, :3].abs().amax())
        lifts = _lifts(corners, pieces, gap)
        places = (corners + lifts[:, None]).flatten(0, 1)
        solid: Accelerator = (
            CudaAccelerator([group.tree(places)]) if backend == "cuda" else group.solid(places)
        )
        return Sheets(geometry, solid, gap, lifts.norm(dim=1).amax())

    def crossings(self, rays: Rays, slack: Tensor | float = 0.0) -> Iterator[tuple[Tensor, Tensor]]:
        """Round by round, the rays `[K]` that cross another triangle, and those triangles.

        One that lies up to `slack` `[N]` metres off the ray's end counts, as a decal on a wall.
        """
        rows = (rays.reach > 0).nonzero()[:, 0]
        slack = torch.zeros_like(rays.reach) + slack
        rays, slack = take_rows(map_tensors(Tensor.detach, (rays, slack)), rows)
        start, last = torch.zeros_like(slack), torch.full_like(rows, -1)
        for passed in count():
            end = rays.reach + (self.lift + slack) / _GRAZING
            origin = rays.origin + rays.direction * start
            hits = self.solid.closest(replace(rays, origin=origin, reach=end - start))
            going = (hits.triangle >= 0).nonzero()[:, 0]
            if not len(going):
                return
            state = rows, rays, slack, start + hits.distance, last, hits.triangle
            rows, rays, slack, start, last, triangle = take_rows(state, going)
            plane = self.geometry.fetch(triangle)[0]
            cosine = dot(plane.normal, rays.direction).detach().abs().clamp(min=1e-4)
            is_new = triangle != last
            # Rounding may find the same triangle again; then the step grows until it does not.
            step = (self.gap / 4 / cosine) * torch.where(is_new, 1.0, 2.0 + passed)
            start, last = start * (1 + 2.0**-22) + step, triangle
            distance = plane.meet(rays)[0].detach()
            counts = is_new & (distance > 0) & (distance < rays.reach + slack / cosine)
            if counts.any():
                yield rows[counts], triangle[counts]


def _loose(ids: Tensor, backend: str) -> Group:
    """A group of triangles `[K, 1]` with three vertices of their own each."""
    corners = torch.arange(3 * len(ids), dtype=torch.int32, device=ids.device).view(-1, 3)
    return Group(torch.cat([corners, ids], dim=1), backend, moving=False, masked=False)


def _pieces(faces: Tensor) -> Tensor:
    """`[K]`: a number that triangles share if their vertices join them."""
    used, rows = faces.cpu().unique(return_inverse=True)
    links = rows[:, :2].flatten().numpy(), rows[:, 1:].flatten().numpy()
    graph = coo_array((torch.ones(len(links[0])).numpy(), links), shape=(len(used),) * 2)
    labels = torch.from_numpy(connected_components(graph, directed=False)[1])
    return labels[rows[:, 0]].long().to(faces.device)


def _lifts(corners: Tensor, pieces: Tensor, gap: Tensor) -> Tensor:
    """`[K, 3]` metres, for triangles `[K, 3, 3]`: a gap for each earlier piece in the plane."""
    a, b, c = corners.double().unbind(1)
    normal = torch.nn.functional.normalize(torch.linalg.cross(b - a, c - a), dim=1)
    normal = (
        normal * torch.where(normal @ normal.new_tensor([0.31, 0.83, 0.47]) < 0, -1, 1)[:, None]
    )
    height = (normal * a).sum(dim=1, keepdim=True) / (gap * _PLANE_STEPS).clamp(min=1e-30)
    planes = torch.cat([normal * _PLANE_STEPS, height], dim=1).round().long()
    plane = planes.unique(dim=0, return_inverse=True)[1]
    pairs, pair = (plane * (len(pieces) + 1) + pieces).unique(return_inverse=True)
    rank = pair - torch.searchsorted(pairs, plane * (len(pieces) + 1))
    return (normal * (rank * gap)[:, None]).float()
