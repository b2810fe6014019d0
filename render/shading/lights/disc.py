"""A point, spot or sun light as a disc in the sky of a point."""

import math
from dataclasses import dataclass

from torch import Tensor

from stillray.render.rays.query import FAR
from stillray.render.sampling.warps import uniform_cone
from stillray.render.shading.lights.source import SHARP
from stillray.render.shading.triangles import ROUNDING
from stillray.render.vector import Vec3, cross, dot, safe_sqrt

LEAST_VERSINE = 1e-11
"""A narrower disc is finer than a float32 direction, and counts as a point."""


@dataclass(eq=False)
class Disc:
    """One light as each of N points sees it, or K lights as `[K, N]`.

    Attributes:
        axis: unit, towards its centre.
        distance: metres to its centre, at least its radius; 1 for a sun.
        versine, cosine: 1 - cos and cos of the angle from its axis to its rim.
        share: what its cone, law and shape make of the inverse square here.
        flat: whether it ignores the receiver's cosine; None if no light does.
    """

    axis: Vec3
    distance: Tensor
    versine: Tensor
    cosine: Tensor
    radius: Tensor
    is_sun: Tensor
    intensity: Vec3
    share: Tensor
    flat: Tensor | None

    @property
    def irradiance(self) -> Vec3:
        """What a surface that faces it receives."""
        return self.intensity * (self.share / (self.distance * self.distance))

    def weight(self, chance: Tensor) -> Vec3:
        """Its radiance times its solid angle, over the chance of choosing it."""
        # A disc of irradiance E has radiance E / (pi sin²) over 2 pi (1 - cos) steradians.
        spread = (1 + self.cosine) * self.distance * self.distance * chance
        return self.intensity * (self.share * 2 / spread)

    def density(self, chance: Tensor) -> Tensor:
        """Of directions within it, the chance of choosing it included."""
        # A ray that runs into a light does not know the cosine at which it left.
        can_be_met = self.versine > LEAST_VERSINE
        can_be_met = can_be_met if self.flat is None else can_be_met & ~self.flat
        density = (chance / (2 * math.pi * self.versine)).detach().where(can_be_met, SHARP)
        return density.where(self.share > 0, 0.0)

    def towards(self, u: Tensor, v: Tensor, margin: Tensor | float) -> tuple[Vec3, Tensor]:
        """A direction within it, and the reach of a shadow ray that starts `margin` metres off."""
        direction = uniform_cone(self.axis, self.versine, u, v)
        return direction, self.distance_along(direction) * (1 - 16 * ROUNDING) - 2 * margin

    def contains(self, direction: Vec3) -> Tensor:
        """Whether unit directions lie within it."""
        chord = direction - self.axis
        return dot(chord, chord) < 2 * self.versine

    def distance_along(self, direction: Vec3) -> Tensor:
        """Metres to the light's near side, along a direction within the disc."""
        aside = cross(self.axis, direction) * self.distance
        depth = safe_sqrt(self.radius * self.radius - dot(aside, aside))
        return (self.distance * dot(self.axis, direction) - depth).where(~self.is_sun, FAR).detach()
