"""The parts of rays that lie in boxes, balls and cones. All shapes broadcast."""

from __future__ import annotations

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from stillray.render.rays.query import Rays
from stillray.render.vector import Vec3, dot, length, safe_sqrt

FARTHEST = 1e9
"""Metres at which a ray to the sky ends, so that depths and their gradients stay finite."""

_LEAST_SLOPE = 1e-9
_COSINE_ROUNDING = 1e-6


@dataclass(eq=False)
class Segment:
    """Metres along rays. An empty one ends where it starts."""

    start: Tensor
    end: Tensor

    @staticmethod
    def up_to(distance: Tensor) -> Segment:
        """The first `distance` metres."""
        return Segment(torch.zeros_like(distance), distance.clamp(max=FARTHEST))

    def within(self, start: Tensor, end: Tensor) -> Segment:
        """The part between two more limits."""
        start = self.start.maximum(start).minimum(self.end)
        return Segment(start, self.end.where(self.end <= end, end.maximum(start)))


def in_box(rays: Rays, distance: Tensor, low: Vec3, high: Vec3) -> Segment:
    """Of the first `distance` metres, the part between two corners."""
    entries, exits = [], []
    parts = (vars(one).values() for one in (rays.origin, rays.direction, low, high))
    for origin, slope, below, above in zip(*parts):
        pace = slope.where(slope.abs() > _LEAST_SLOPE, _LEAST_SLOPE).reciprocal()
        first, second = (below - origin) * pace, (above - origin) * pace
        entries.append(first.minimum(second))
        exits.append(first.maximum(second))
    return Segment.up_to(distance).within(Vec3(*entries).largest(), -(-Vec3(*exits)).largest())


@dataclass(eq=False)
class Approach:
    """Where the rays' lines come nearest to a point.

    Attributes:
        along: metres from the ray's origin.
        offset: from the point to that place.
        gap: its length.
    """

    direction: Vec3
    along: Tensor
    offset: Vec3
    gap: Tensor

    @staticmethod
    def of(rays: Rays, point: Vec3) -> Approach:
        towards = point - rays.origin
        along = dot(towards, rays.direction)
        offset = rays.direction * along - towards
        return Approach(rays.direction, along, offset, length(offset))

    def in_ball(self, radius: Tensor) -> tuple[Tensor, Tensor]:
        """Where the lines enter and leave a ball around the point."""
        half = safe_sqrt((radius - self.gap) * (radius + self.gap))
        return self.along - half, self.along + half

    def in_cone(self, axis: Vec3, cosine: Tensor) -> tuple[Tensor, Tensor]:
        """The same for a cone with its tip there. One wider than a half-space holds everything.

        Seen from the tip, a line sweeps half a turn in one plane, and the cone is an arc in it.
        """
        ahead, across = dot(axis, self.direction), dot(axis, self.offset) / self.gap
        in_plane = safe_sqrt(ahead * ahead + across * across)
        middle = torch.atan2(ahead, across)
        half = ((cosine - _COSINE_ROUNDING) / in_plane).clamp(-1, 1).acos()
        half = half.where(cosine > 0, 2 * math.pi)
        return self._at(middle - half), self._at(middle + half)

    def _at(self, angle: Tensor) -> Tensor:
        """Metres to where a line is seen at this angle from its nearest place."""
        is_on_line = angle.abs() < math.pi / 2 - _COSINE_ROUNDING
        return (self.along + self.gap * angle.tan()).where(is_on_line, angle.sign() * FARTHEST)
