"""The reflecting parts of a BSDF. Directions are unit and point away from the surface."""

import math
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor

from stillray.render.sampling.warps import cosine_hemisphere
from stillray.render.shading.bsdf.fresnel import conductor, schlick
from stillray.render.shading.bsdf.microfacet import Facets
from stillray.render.vector import Vec3, dot, mirror, normalize

DIFFUSE_BLUR = 0.2
"""Radians by which a diffuse bounce widens a ray cone. Wider would blur colour bleeding."""

# Estevez and Kulla's fit to the fibres' masking, at an alpha of 1 and of 0.
_FIBRE_FIT = (
    (21.5473, 25.3245),
    (3.82987, 3.32435),
    (0.19823, 0.16801),
    (-1.97760, -1.27393),
    (-4.32054, -4.85967),
)


class Lobe(Protocol):
    """Reflection spread over directions. `weight` is its unnormalised chance of being sampled."""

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
class Reflectance:
    """A facet's colour, which rises from `head_on` to `glancing` by Schlick's curve.

    Attributes:
        measured: the tint, eta and k of a metal whose exact reflectance is added.
    """

    head_on: Vec3
    glancing: Vec3
    measured: tuple[Vec3, Vec3, Vec3] | None = None

    def at(self, cosine: Tensor) -> Vec3:
        color = self.head_on + (self.glancing - self.head_on) * schlick(cosine)
        if self.measured is None:
            return color
        tint, eta, k = self.measured
        return color + tint * conductor(cosine, eta, k)


@dataclass(eq=False)
class Glossy:
    """Reflection in GGX facets. It is black where they are `smooth`, and a `Spike` stands in."""

    weight: Tensor
    facets: Facets
    view: Vec3
    reflectance: Reflectance
    smooth: Tensor

    def evaluate(self, light: Vec3) -> tuple[Vec3, Tensor]:
        half = normalize(self.view + light)
        value, density = self.facets.scattering(self.view, half, light)
        value = value.where((dot(self.facets.normal, light) > 0) & ~self.smooth, 0.0)
        return self.reflectance.at(dot(self.view, half)) * value, density

    def sample(self, u: Tensor, v: Tensor) -> tuple[Vec3, Tensor | float]:
        direction = mirror(-self.view, self.facets.sample(self.view, u, v))
        return direction, self.facets.alpha.detach() * DIFFUSE_BLUR


@dataclass(eq=False)
class Sheen:
    """Fibres that stand up from the surface (Estevez and Kulla 2017), sampled like `Lambert`."""

    weight: Tensor
    normal: Vec3
    view: Vec3
    roughness: Tensor
    color: Vec3

    def evaluate(self, light: Vec3) -> tuple[Vec3, Tensor]:
        alpha = self.roughness.clamp(min=0.1) ** 2
        cos_view, cos_light = dot(self.normal, self.view).clamp(min=1e-4), dot(self.normal, light)
        sine2 = (1 - dot(self.normal, normalize(self.view + light)) ** 2).clamp(min=1e-12)
        fibres = (2 + 1 / alpha) * (sine2.log() / (2 * alpha)).exp() / (2 * math.pi)
        hidden = _fibres_hidden(cos_view, alpha) + _fibres_hidden(cos_light, alpha)
        value = (fibres / (4 * cos_view * (1 + hidden))).where(cos_light > 0, 0.0)
        return self.color * value, cos_light.clamp(min=0) / math.pi

    def sample(self, u: Tensor, v: Tensor) -> tuple[Vec3, Tensor | float]:
        return cosine_hemisphere(self.normal, u, v), DIFFUSE_BLUR


def _fibres_hidden(cosine: Tensor, alpha: Tensor) -> Tensor:
    """Smith's Lambda."""
    a, b, c, d, e = (rough + (fine - rough) * (1 - alpha) ** 2 for rough, fine in _FIBRE_FIT)

    def curve(x: Tensor) -> Tensor:
        return a / (1 + b * (c * x.log()).exp()) + d * x + e

    near = curve(cosine.minimum(1 - cosine).clamp(min=1e-6))
    return near.where(cosine < 0.5, 2 * curve(torch.full_like(alpha, 0.5)) - near).exp()


@dataclass(eq=False)
class Spike:
    """Scattering into one direction alone, which multiplies radiance by `tint`."""

    weight: Tensor
    direction: Vec3
    tint: Vec3

    def plus(self, other: "Spike") -> "Spike":
        """This and another of the same direction as one."""
        return Spike(self.weight + other.weight, self.direction, self.tint + other.tint)
