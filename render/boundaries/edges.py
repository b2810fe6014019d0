"""A scene's edges, once its vertices are welded by position."""

from __future__ import annotations

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from stillray.render.shading.triangles import ROUNDING
from stillray.render.vector import Vec3, cross, dot, gather, length, normalize, sign

_FLAT = 1e-4  # radians
_TILT = (3.1e-6, 7.2e-6, -6.2e-6)


@dataclass(eq=False)
class Edges:
    """The E edges that can be a silhouette or a crease. Integers are rows of the vertex table.

    Attributes:
        ends: `[E, 2]`.
        wings: `[E, 2]`, the far corners of its two faces; the same twice on a border.
        triangle: `[E]`, the first of those faces.
        is_crease: `[E]`, the shading may jump across it.
        welded: `[V]`, a number that vertices at one place share.
    """

    ends: Tensor
    wings: Tensor
    triangle: Tensor
    is_crease: Tensor
    welded: Tensor

    @staticmethod
    def of(vertices: Tensor, faces: Tensor) -> Edges:
        """From a `Geometry`'s tables."""
        welded = (vertices[:, :3] + 0.0).unique(dim=0, return_inverse=True)[1]  # -0 is 0
        triangle, corners = _half_edges(welded, faces[:, :3].long())
        low, high = welded[corners[:, :2]].aminmax(dim=1)
        keys, order = (low * len(vertices) + high).sort(stable=True)
        counts = keys.unique_consecutive(return_counts=True)[1]
        first, last = order[counts.cumsum(0) - counts], order[counts.cumsum(0) - 1]
        one, other = corners[first], corners[last]
        wings = torch.stack([one[:, 2], other[:, 2]], dim=1)
        edges = Edges(one[:, :2], wings, triangle[first], counts != 2, welded)

        # Faces that are wound alike run along their edge in opposite directions.
        agree = (vertices[one[:, :2]] == vertices[other[:, [1, 0]]]).flatten(1).all(dim=1)
        agree &= faces[triangle[first], 3] == faces[triangle[last], 3]
        is_bent = edges.at(vertices).opening() > _FLAT
        is_smooth = vertices[one[:, :2], 3:6].any(dim=2).all(dim=1)
        is_crease = edges.is_crease | ~agree | (is_bent & ~is_smooth)
        kept = is_crease | is_bent
        return Edges(edges.ends[kept], wings[kept], edges.triangle[kept], is_crease[kept], welded)

    def at(self, vertices: Tensor, rows: Tensor | slice = slice(None)) -> Wedges:
        """Some of the edges in space. Gradients flow back to the vertices from their ends."""
        places = vertices[:, :3]
        start, end = (Vec3(*gather(places, row)) for row in self.ends[rows].unbind(1))
        near, far = (Vec3(*gather(places.detach(), row)) for row in self.wings[rows].unbind(1))
        return Wedges(start, end - start, near - start.detach(), far - start.detach())


@dataclass(eq=False)
class Wedges:
    """N edges: a start, and from there the way to the end and to the two faces' far corners."""

    start: Vec3
    span: Vec3
    near: Vec3
    far: Vec3

    def point(self, share: Tensor) -> Vec3:
        return self.start + self.span * share

    def margin(self) -> Tensor:
        """Metres by which a ray must pass the edge, for rounding not to decide its side."""
        size = self.start.abs() + self.span.abs() + self.near.abs() + self.far.abs()
        return 2 * ROUNDING * size.largest().detach()

    def across(self, direction: Vec3) -> tuple[Vec3, Tensor]:
        """The unit normal to an edge and a direction, and whether it is a silhouette along that.

        At a silhouette both faces lie on one side, and the normal points to the other.
        """
        # Tilted, so that of a face that is seen exactly edge-on, one edge counts and not both.
        tilted = Vec3(*(own + tilt for own, tilt in zip(vars(direction).values(), _TILT)))
        normal = normalize(cross(self.span, tilted))
        near, far = sign(dot(normal, self.near)), sign(dot(normal, self.far))
        return normal * -near, near == far

    def opening(self) -> Tensor:
        """Radians about the edge in which lines graze it: pi for a border, 0 where it is flat."""
        _, inward, sideways = self._frame()
        return math.pi - torch.atan2(dot(self.far, sideways), dot(self.far, inward)).abs()

    def grazing(self, u: Tensor, v: Tensor) -> Vec3:
        """Directions along which the edge is a silhouette, evenly over 4 `opening` steradians."""
        along, inward, sideways = self._frame()
        azimuth = (2 * v).frac() * self.opening() + (v >= 0.5) * math.pi
        cosine = 1 - 2 * u
        around = inward * azimuth.cos() - sideways * azimuth.sin()
        return along * cosine + around * (1 - cosine * cosine).sqrt()

    def _frame(self) -> tuple[Vec3, Vec3, Vec3]:
        """Unit vectors along the edge, into the first face, and from there towards the second."""
        along = self.span / length(self.span)
        sideways = normalize(cross(along, self.near))
        return along, cross(sideways, along), sideways * sign(dot(sideways, self.far))


def _half_edges(welded: Tensor, faces: Tensor) -> tuple[Tensor, Tensor]:
    """Each side of each face with three places: its face `[H]`, ends and far corner `[H, 3]`.

    Of faces that double each other, only the first counts.
    """
    places = welded[faces].sort(dim=1).values
    rows = (places.diff(dim=1) > 0).all(dim=1).nonzero()[:, 0]
    kinds, kind = places[rows].unique(dim=0, return_inverse=True)
    rows = rows.new_zeros(len(kinds)).scatter_reduce(0, kind, rows, "amin", include_self=False)
    return rows.repeat(3), torch.cat([faces[rows].roll(shift, dims=1) for shift in range(3)])
