"""The geometry of one triangle a path, recomputed in tensor code so that autograd sees it."""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor

from stillray.render.rays.query import Rays
from stillray.render.vector import Vec3, cross, dot, length, select, sign

ROUNDING = 2.0**-21
"""A bound on the relative error of a hit point or a triangle test in float32."""

_LEAST_COSINE = 1e-3  # its logarithm's gradient has no bound


@dataclass(eq=False)
class Triangle:
    """N triangles in world space.

    Attributes:
        corner: corner 0, from which `edge1` and `edge2` lead to the others.
        normal: unit, towards the counter-clockwise side; zero if there is no area.
        slope1, slope2: the gradients in space of the barycentric weights of corners 1 and 2.
    """

    corner: Vec3
    edge1: Vec3
    edge2: Vec3
    normal: Vec3
    area: Tensor
    slope1: Vec3
    slope2: Vec3

    @staticmethod
    def of(first: Vec3, second: Vec3, third: Vec3) -> Triangle:
        edge1, edge2 = second - first, third - first
        across = cross(edge1, edge2)
        twice_area = length(across)
        normal = across / twice_area
        slope1, slope2 = cross(edge2, normal) / twice_area, cross(normal, edge1) / twice_area
        return Triangle(first, edge1, edge2, normal, twice_area / 2, slope1, slope2)

    def point(self, second: Tensor, third: Tensor) -> Vec3:
        """The point with these barycentric weights of corners 1 and 2."""
        return self.corner + (self.edge1 * second + self.edge2 * third)

    def meet(self, rays: Rays) -> tuple[Tensor, Tensor, Tensor]:
        """The distance to where each ray meets its triangle, and the weights of corners 1 and 2.

        The point is kept a rounding error inside the edges. On an edge, a ray that leaves it could
        start beyond the neighbouring wall.
        """
        offset, facing = rays.origin - self.corner, dot(rays.direction, self.normal)
        distance = dot(offset, self.normal) * -sign(facing) / facing.abs().clamp(min=1e-9)
        inside = offset + rays.direction * distance
        second, third = dot(inside, self.slope1), dot(inside, self.slope2)
        error = ROUNDING * self._magnitude().largest()
        first, second, third = (
            weight.clamp(max=1).maximum((error * length(slope.detach())).clamp(max=1 / 3))
            for weight, slope in (
                (1 - second - third, self.slope1 + self.slope2),
                (second, self.slope1),
                (third, self.slope2),
            )
        )
        total = first + second + third
        return distance, second / total, third / total

    def pinned(self, rays: Rays, found: Tensor, near: Tensor | None = None) -> tuple[Vec3, Tensor]:
        """Directions that stay on the points which rays have `found`, as both ends move.

        The second result grows as the Jacobian from a triangle's own coordinates to solid angle.
        Both change as fast as one over the origin's height above the triangle's plane, so below
        `near` metres the pin gives way.
        """
        with torch.no_grad():
            _, second, third = self.meet(rays)
        offset = select(found, self.point(second, third) - rays.origin, rays.direction.detach())
        distance = length(offset).maximum(self.margin())
        direction = offset / distance
        cosine = dot(direction, self.normal).abs().clamp(min=_LEAST_COSINE)
        jacobian = (cosine * self.area / (distance * distance)).where(found, 1.0)
        if near is None:
            return direction, jacobian
        still, grip = direction.detach(), (distance * cosine / near).detach().clamp(max=1)
        return still + (direction - still) * grip, 1 + (jacobian / jacobian.detach() - 1) * grip

    def margin(self) -> Tensor:
        """How far from the plane, in metres, a ray must start so as not to meet this triangle."""
        size = torch.maximum(length(self.edge1), length(self.edge2)).detach()
        # A sliver's plane is less sure than its corners.
        slender = (size * size / (8 * self.area.detach())).clamp(1, 256)
        return ROUNDING * (dot(self.normal.detach().abs(), self._magnitude()) + size * slender)

    def _magnitude(self) -> Vec3:
        return (self.corner.abs() + self.edge1.abs() + self.edge2.abs()).detach()
