"""The parts that a BSDF is a sum of. Directions are unit and point away from the surface."""

import math
from dataclasses import dataclass
from typing import Protocol

from torch import Tensor

from stillray.render.sampling.warps import cosine_hemisphere
from stillray.render.shading.microfacet import reflection, sample_reflection
from stillray.render.vector import Vec3, dot

DIFFUSE_BLUR = 0.2
"""Radians by which a diffuse bounce widens a ray cone. Wider would blur colour bleeding."""


class Lobe(Protocol):
    """Scattering spread over directions. `weight` is its unnormalised chance of being sampled."""

    weight: Tensor

    def evaluate(self, light: Vec3) -> tuple[Vec3, Tensor]:
        """The BSDF times the cosine, and `sample`'s density over solid angle."""
        ...

    def sample(self, u: Tensor, v: Tensor) -> tuple[Vec3, Tensor | float]:
        """A direction, and the radians by which it widens a ray cone."""
        ...


@dataclass(eq=False)
class Lambert:
    weight: Tensor
    normal: Vec3
    albedo: Vec3

    def evaluate(self, light: Vec3) -> tuple[Vec3, Tensor]:
        density = dot(self.normal, light).clamp(min=0) / math.pi
        return self.albedo * density, density

    def sample(self, u: Tensor, v: Tensor) -> tuple[Vec3, Tensor | float]:
        return cosine_hemisphere(self.normal, u, v), DIFFUSE_BLUR


@dataclass(eq=False)
class Glossy:
    """GGX reflection whose colour rises from `head_on` to `glancing` by Schlick's curve."""

    weight: Tensor
    normal: Vec3
    view: Vec3
    alpha: Tensor
    head_on: Vec3
    glancing: Vec3

    def evaluate(self, light: Vec3) -> tuple[Vec3, Tensor]:
        value, density, rise = reflection(self.normal, self.view, light, self.alpha)
        return (self.head_on + (self.glancing - self.head_on) * rise) * value, density

    def sample(self, u: Tensor, v: Tensor) -> tuple[Vec3, Tensor | float]:
        direction = sample_reflection(self.normal, self.view, self.alpha, u, v)
        return direction, self.alpha.detach() * DIFFUSE_BLUR


@dataclass(eq=False)
class Spike:
    """Scattering into one direction alone, which multiplies radiance by `tint`."""

    weight: Tensor
    direction: Vec3
    tint: Vec3
