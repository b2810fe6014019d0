"""The GGX distribution with Smith's height-correlated masking, and Fresnel's equations.

Directions are unit and point away from the surface. `alpha` is roughness squared.
"""

import functools
import math

import torch
from torch import Tensor

from stillray.render.sampling.warps import around
from stillray.render.shading.atlas import blend
from stillray.render.vector import Vec3, cross, dot, gather, mirror, normalize, safe_sqrt

SMOOTH_ROUGHNESS = 0.03
"""Below this a lobe is narrower than a tenth of a degree, and is a mirror's."""

_TABLE_SIZE = 48
_TABLE_SAMPLES = 2048


def reflection(
    normal: Vec3, view: Vec3, light: Vec3, alpha: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """The BRDF times the cosine, Fresnel left out; the sampling density; Schlick's term."""
    half = normalize(view + light)
    cos_view, cos_light = dot(normal, view).clamp(min=1e-6), dot(normal, light)
    above, cos_light = cos_light > 0, cos_light.clamp(min=0)
    # The sine comes from a cross product, since 1 - cos² has no digits left in a narrow lobe.
    sine, cosine, alpha2 = cross(normal, half), dot(normal, half), alpha * alpha
    facets = 1 / (
        math.pi * alpha2 * (dot(sine, sine) / alpha2 + cosine * cosine).clamp(min=0.5) ** 2
    )
    root_view = (alpha2 + (1 - alpha2) * cos_view * cos_view).sqrt()
    root_light = (alpha2 + (1 - alpha2) * cos_light * cos_light).sqrt()
    value = facets * 0.5 * cos_light / (cos_light * root_view + cos_view * root_light)
    density = (facets * 0.5 / (cos_view + root_view)).where(above, 0.0)
    return value, density, schlick(dot(view, half))


def sample_reflection(normal: Vec3, view: Vec3, alpha: Tensor, u: Tensor, v: Tensor) -> Vec3:
    """Reflect in a facet drawn from those that `view` sees (Dupuy and Benyoub 2023)."""

    def stretch(vector: Vec3) -> Vec3:
        return normalize(vector * alpha + normal * (dot(vector, normal) * (1 - alpha)))

    stretched = stretch(view)
    height = 1 - u * (1 + dot(stretched, normal))
    on_cap = around(normal, height, safe_sqrt(1 - height * height), v)
    return mirror(-view, stretch(on_cap + stretched))


def schlick(cosine: Tensor) -> Tensor:
    """How far reflectance has risen from its value head-on (0) to its value at a glance (1)."""
    rest = (1 - cosine).clamp(0, 1)
    square = rest * rest
    return square * square * rest


def fresnel(cosine: Tensor, ratio: Tensor) -> tuple[Tensor, Tensor]:
    """A dielectric's reflectance and refracted cosine. `ratio` is the far index over the near."""
    square = 1 - (1 - cosine * cosine) / (ratio * ratio)
    refracted = square.clamp(min=1e-12).sqrt()
    across = (cosine - ratio * refracted) / (cosine + ratio * refracted)
    along = (ratio * cosine - refracted) / (ratio * cosine + refracted)
    return ((across * across + along * along) / 2).where(square > 0, 1.0), refracted


def directional_albedo(table: Tensor, cosine: Tensor, roughness: Tensor) -> tuple[Tensor, Tensor]:
    """What one reflection returns of white light: all of it, and the part that `schlick` weighs."""
    x, y = safe_sqrt(cosine).clamp(max=1) * (_TABLE_SIZE - 1), roughness * (_TABLE_SIZE - 1)
    column, row = x.int().clamp(0, _TABLE_SIZE - 2), y.int().clamp(0, _TABLE_SIZE - 2)
    cell = gather(table, row * (_TABLE_SIZE - 1) + column)
    across, down = x - column, y - row
    return blend(cell[0], cell[1], cell[2], cell[3], across, down), blend(
        cell[4], cell[5], cell[6], cell[7], across, down
    )


@functools.cache
def albedo_table(device: torch.device) -> Tensor:
    """`[cells, 8]`: both albedos at each cell's corners, over roughness and the cosine's root."""
    with torch.inference_mode(False):  # a later render may save it for backward
        steps = torch.linspace(0, 1, _TABLE_SIZE, device=device)
        grid = torch.stack([_integrate(steps * steps, roughness) for roughness in steps], dim=1)
        corners = [grid[:, :-1, :-1], grid[:, :-1, 1:], grid[:, 1:, :-1], grid[:, 1:, 1:]]
        return torch.stack(corners, dim=1).flatten(2).flatten(0, 1).T.contiguous()


def _integrate(cosines: Tensor, roughness: Tensor) -> Tensor:
    """`[2, cosines]`, by a Fibonacci lattice over the visible facets."""
    index = torch.arange(_TABLE_SAMPLES, device=cosines.device)
    # Energy is lost in the lobe's far tail, so the lattice crowds there.
    rest = (index + 0.5) / _TABLE_SAMPLES
    u, v, weight = 1 - rest * rest, index * 0.6180339887 % 1, 2 * rest
    cosine = cosines.clamp(min=1e-4)[:, None]
    zero = torch.zeros_like(cosine)
    normal, view = Vec3(zero, zero, zero + 1), Vec3(safe_sqrt(1 - cosine * cosine), zero, cosine)
    alpha = roughness.clamp(min=SMOOTH_ROUGHNESS) ** 2
    light = sample_reflection(normal, view, alpha, u, v)
    value, density, rise = reflection(normal, view, light, alpha)
    kept = weight * value / density.clamp(min=1e-30)
    return torch.stack([kept.mean(dim=1), (kept * rise).mean(dim=1)])
