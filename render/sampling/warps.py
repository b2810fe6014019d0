"""From the unit square to directions and triangles. `u` and `v` are `[N]` in [0, 1)."""

import math

from torch import Tensor

from stillray.render.vector import Vec3, safe_sqrt, tangents


def around(axis: Vec3, cosine: Tensor, sine: Tensor, turn: Tensor) -> Vec3:
    """The direction at a polar angle from a unit `axis`, `turn` of the way around it."""
    right, up = tangents(axis)
    angle = 2 * math.pi * turn
    return right * (sine * angle.cos()) + up * (sine * angle.sin()) + axis * cosine


def cosine_hemisphere(normal: Vec3, u: Tensor, v: Tensor) -> Vec3:
    """Directions with density cos / pi."""
    return around(normal, (1 - u).sqrt(), u.sqrt(), v)


def uniform_cone(axis: Vec3, versine: Tensor, u: Tensor, v: Tensor) -> Vec3:
    """Directions with density 1 / (2 pi versine). `versine` is 1 - cos of the half-angle."""
    drop = u * versine
    return around(axis, 1 - drop, safe_sqrt(drop * (2 - drop)), v)


def uniform_triangle(u: Tensor, v: Tensor) -> tuple[Tensor, Tensor]:
    """The barycentric weights of corners 1 and 2, for points spread evenly."""
    root = u.sqrt()
    return root * (1 - v), root * v
