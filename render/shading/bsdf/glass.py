"""Glass, smooth and rough. Directions are unit and point away from the surface."""

from dataclasses import dataclass

from torch import Tensor

from stillray.render.shading.bsdf.fresnel import dielectric, schlick
from stillray.render.shading.bsdf.microfacet import Facets
from stillray.render.vector import Vec3, dot, mirror, normalize, select, sign


@dataclass(eq=False)
class Boundary:
    """The boundary of a solid, or a `thin` sheet, at N points.

    Attributes:
        ratio: the far side's index over the near side's.
        strength, head_on: factors on the reflectance; the second fades to white at a glance.
        tint: the factor on the light that passes.
    """

    ratio: Tensor
    thin: Tensor
    strength: Tensor
    head_on: Vec3 | None
    tint: Vec3

    def split(self, cosine: Tensor) -> tuple[Tensor, Vec3, Vec3, Tensor]:
        """The share reflected, the factors on reflected and passed radiance, the bent cosine."""
        cosine = cosine.clamp(1e-6, 1)
        share, bent = dielectric(cosine, self.ratio)
        # A sheet has two faces, between which light goes back and forth.
        share = (2 * share / (1 + share)).where(self.thin, share)
        reflected = Vec3(share, share, share)
        if self.head_on is not None:
            color = self.head_on + (-self.head_on + 1.0) * schlick(cosine)
            reflected = (color * share).clamp(0, 1)
        reflected = select(bent > 0, reflected * self.strength, 1.0)
        share = reflected.x if self.head_on is None else reflected.largest()
        # Radiance is denser inside by the square of the index.
        density = (self.ratio * self.ratio).where(~self.thin, 1.0)
        return share, reflected, self.tint * ((1 - share) / density), bent


def refract(view: Vec3, normal: Vec3, ratio: Tensor, bent: Tensor) -> Vec3:
    """The way on through a facet, by Snell's law, which gave the far cosine `bent`."""
    return normalize(normal * (dot(normal, view) / ratio - bent) - view / ratio)


def on_side(direction: Vec3, geometric_normal: Vec3, above: Tensor | bool) -> Vec3:
    """Mirrored in the true surface, if a leaning shading normal sent it to the wrong side."""
    is_right = (dot(direction, geometric_normal) > 0) == above
    return select(is_right, direction, mirror(direction, geometric_normal))


@dataclass(eq=False)
class RoughGlass:
    """Reflection and refraction in GGX facets (Walter et al. 2007), chosen by their reflectance.

    A thin sheet passes light as the mirror image of its reflection.

    Attributes:
        weight: its unnormalised chance of being sampled.
        gain: the factor on all of its light.
        floor: added to the chance of a reflection.
    """

    weight: Tensor
    facets: Facets
    geometric_normal: Vec3
    view: Vec3
    boundary: Boundary
    gain: Tensor
    floor: Tensor

    def evaluate(self, light: Vec3) -> tuple[Vec3, Tensor]:
        """The BSDF times the cosine, and `sample`'s density."""
        reflects = dot(self.geometric_normal, light) > 0
        value, density = self._unfolded(light, reflects)
        folded, more = self._unfolded(mirror(light, self.geometric_normal), reflects)
        return value + folded, density + more

    def _unfolded(self, light: Vec3, reflects: Tensor) -> tuple[Vec3, Tensor]:
        """The same of reflection or else refraction alone, before `on_side` moves any of it."""
        normal, ratio = self.facets.normal, self.boundary.ratio
        refracts = ~reflects & ~self.boundary.thin
        image = select(reflects | refracts, light, mirror(light, normal))
        half = normalize(self.view + image * ratio.where(refracts, 1.0))
        half = half * sign(dot(half, normal)).where(refracts, 1.0)
        cos_view, cos_light = dot(self.view, half), dot(light, half)
        # The solid angle about a refracted ray, against that about the reflected one.
        apart = ((cos_view + ratio * cos_light) ** 2).clamp(min=1e-8)
        spread = 4 * cos_view.clamp(min=0) * (-cos_light).clamp(min=0) * ratio * ratio / apart
        spread = spread.where(refracts, 1.0)
        value, density = self.facets.scattering(self.view, half, light)
        value = (value * spread * self.gain).where((dot(normal, light) > 0) == reflects, 0.0)
        share, reflected, passed, _ = self.boundary.split(cos_view)
        chance = self._chance(share)
        density = density * spread * chance.where(reflects, 1 - chance)
        return select(reflects, reflected, passed) * value, density

    def sample(self, pick: Tensor, u: Tensor, v: Tensor) -> Vec3:
        """A direction."""
        half = self.facets.sample(self.view, u, v)
        share, _, _, bent = self.boundary.split(dot(self.view, half))
        reflected, passes = mirror(-self.view, half), pick >= self._chance(share)
        onward = select(
            self.boundary.thin,
            mirror(reflected, self.facets.normal),
            refract(self.view, half, self.boundary.ratio, bent),
        )
        return on_side(select(passes, onward, reflected), self.geometric_normal, ~passes)

    def _chance(self, share: Tensor) -> Tensor:
        return share + (1 - share) * self.floor
