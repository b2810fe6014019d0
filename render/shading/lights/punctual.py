"""Point, spot and sun lights. Each is a disc in the sky of a point, sampled over its solid angle.

They cast no shadows and the camera does not see them directly, but reflections show them.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor

from stillray.render.checks import check_finite
from stillray.render.rays.query import FAR, Rays
from stillray.render.sampling.distribution import Distribution
from stillray.render.sampling.warps import uniform_cone
from stillray.render.scene.scene import Scene
from stillray.render.shading.lights.source import SHARP, Arrival, LightSample, Spot, with_floor
from stillray.render.shading.surface import Surface
from stillray.render.shading.triangles import ROUNDING
from stillray.render.vector import (
    Vec3,
    cross,
    dot,
    gather,
    length,
    normalize,
    pad_rows,
    safe_sqrt,
    select,
    tangents,
)

_LEAST_VERSINE = 1e-11  # a narrower disc is finer than a float32 direction, and counts as a point


@dataclass(eq=False)
class Disc:
    """One light as each of N points sees it.

    Attributes:
        versine: 1 - cos of the angle from its axis to its rim.
        weight: its radiance times its solid angle, over the chance of choosing it.
        density: of directions within it, that chance included.
    """

    axis: Vec3
    versine: Tensor
    weight: Vec3
    density: Tensor
    distance: Tensor
    radius: Tensor
    is_sun: Tensor

    def distance_along(self, direction: Vec3) -> Tensor:
        """Metres to the light's near side, along a direction within the disc."""
        aside = cross(self.axis, direction) * self.distance
        depth = safe_sqrt(self.radius * self.radius - dot(aside, aside))
        return (self.distance * dot(self.axis, direction) - depth).where(~self.is_sun, FAR).detach()


@dataclass(eq=False)
class Punctual:
    """The scene's L lights.

    Attributes:
        table: `[L, 13]`: position, direction, intensity, size, the spot's two cosines, is it a sun.
    """

    in_view: ClassVar[bool] = False
    power: Tensor
    table: Tensor
    choice: Distribution

    @staticmethod
    def of(scene: Scene, radius: Tensor) -> Punctual | None:
        """The lights of a scene of this radius."""
        lights = scene.lights
        if len(lights) == 0:
            return None
        inner, outer = lights.inner_angle.deg2rad().cos(), lights.outer_angle.deg2rad().cos()
        parts = [lights.position, lights.direction, lights.intensity.clamp(min=0), lights.size]
        parts += [inner, outer, lights.is_sun]
        table = torch.column_stack([part.to(scene.device, torch.float32) for part in parts])
        check_finite("scene.lights", table)
        spread = torch.where(lights.is_sun, math.pi * radius**2, 2 * math.pi * (1 - outer.detach()))
        power = (lights.intensity.detach().clamp(min=0).mean(dim=1) * spread).float()
        # Half of the samples are shared evenly, since a weak light may be the only one nearby.
        return Punctual(
            power.sum(),
            pad_rows(table),
            Distribution.of(with_floor(power, torch.ones_like(power), 1)),
        )

    def sample(self, surface: Spot, pick: Tensor, u: Tensor, v: Tensor) -> LightSample:
        disc = self._disc(surface.position, pick)
        direction = uniform_cone(disc.axis, disc.versine, u, v)
        reach = disc.distance_along(direction) * (1 - 16 * ROUNDING) - 2 * surface.margin
        return LightSample(direction, reach, disc.weight, disc.density)

    def follow(self, origin: Vec3, spot: Spot, sample: LightSample, pick: Tensor) -> Vec3:
        return self.pinned(Rays(origin, sample.direction, sample.reach), pick)[0]

    def pinned(self, rays: Rays, pick: Tensor) -> tuple[Vec3, Tensor]:
        """Directions that keep their places in the lights' discs, and the discs' solid angles."""
        disc = self._disc(rays.origin, pick)
        versine = disc.versine.clamp(min=_LEAST_VERSINE)
        with torch.no_grad():
            chord, (right, up) = rays.direction - disc.axis, tangents(disc.axis)
            u = (dot(chord, chord) / (2 * versine)).clamp(max=1)
            v = torch.atan2(dot(chord, up), dot(chord, right)) / (2 * math.pi)
        return uniform_cone(disc.axis, versine, u, v), versine

    def arriving(self, rays: Rays, surface: Surface, pick: Tensor) -> Arrival:
        """Each ray tries one light, chosen as `sample` chooses, whatever their number."""
        disc = self._disc(rays.origin, pick)
        chord = rays.direction - disc.axis
        within = (dot(chord, chord) < 2 * disc.versine) & (disc.density < SHARP)
        clear = (surface.triangle < 0) | (disc.distance_along(rays.direction) < surface.distance)
        radiance = disc.weight / (2 * math.pi * disc.versine.clamp(min=_LEAST_VERSINE))
        return Arrival(select(within & clear, radiance, 0.0), disc.density)

    def _disc(self, point: Vec3, pick: Tensor) -> Disc:
        item = self.choice.draw(pick)
        row = gather(self.table, item)
        offset, shining, intensity = (
            Vec3(*row[0:3]) - point,
            normalize(Vec3(*row[3:6])),
            Vec3(*row[6:9]),
        )
        size, inner, outer, is_sun = row[9].clamp(min=0), row[10], row[11], row[12] > 0
        distance = length(offset)
        axis = select(is_sun, -shining, offset / distance)
        distance = distance.maximum(size + 1e-6).where(~is_sun, 1.0)
        sine = torch.where(is_sun, (size.clamp(max=179) * (math.pi / 360)).sin(), size / distance)
        cosine = (1 - sine * sine).clamp(min=1e-8).sqrt()
        versine = sine * sine / (1 + cosine)

        # glTF's falloff: the square of a ramp between the two cosines.
        ramp = ((-dot(axis, shining) - outer) / (inner - outer).clamp(min=1e-4)).clamp(0, 1)
        falloff = (ramp * ramp).where(inner > -1, 1.0)
        chance = self.choice.chance(item)
        # A disc of irradiance E has radiance E / (pi sin²) over 2 pi (1 - cos) steradians.
        weight = intensity * (falloff * 2 / ((1 + cosine) * distance * distance * chance))
        density = (chance / (2 * math.pi * versine)).detach().where(versine > _LEAST_VERSINE, SHARP)
        return Disc(axis, versine, weight, density.where(falloff > 0, 0.0), distance, size, is_sun)
