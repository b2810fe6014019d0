"""Point, spot and sun lights. Each is a disc in the sky of a point, sampled over its solid angle.

They cast no shadows and the camera does not see them directly, but reflections show them.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor

from stillray.errors import ArgumentError
from stillray.render.checks import check_choice, check_finite
from stillray.render.rays.query import Rays
from stillray.render.records import wants_gradient
from stillray.render.sampling.distribution import Distribution
from stillray.render.sampling.warps import uniform_cone
from stillray.render.scene.lights import SHAPES, Lights, SpotLight
from stillray.render.scene.scene import Scene
from stillray.render.shading.lights.disc import LEAST_VERSINE, Disc
from stillray.render.shading.lights.profiles import LIGHTINGS, Profiles, rows_of, without_cosine
from stillray.render.shading.lights.signals import levels_of, rows_named
from stillray.render.shading.lights.source import SHARP, Arrival, LightSample, Spot, with_floor
from stillray.render.shading.surface import Surface
from stillray.render.vector import TINY, Vec3, dot, length, normalize, pad_rows, select, tangents


@dataclass(eq=False)
class Punctual:
    """The scene's L lights, as they are at its time.

    Attributes:
        table: `[L, 13]`: position, direction, intensity, size, the spot's two cosines, is it a sun.
        has_haze: whether any has haze, or may come to by its gradient.
        crowded: samples choose a light by what it gives, and rays by power. Densities then leave
            out the chance, as though the two were alike.
    """

    in_view: ClassVar[bool] = False
    power: Tensor
    table: Tensor
    choice: Distribution
    profiles: Profiles | None
    has_haze: bool
    crowded: bool = False

    @staticmethod
    def of(scene: Scene, radius: Tensor, lighting: str = "physical") -> Punctual | None:
        """The lights of a scene of this radius."""
        check_choice("lighting", lighting, LIGHTINGS)
        lights = scene.lights
        if len(lights) == 0:
            return None
        if lights.changes or lighting != "physical":
            _check_clocks_and_reaches(lights)
        intensity, (inner, outer) = steady_intensity(lights, lighting), cone_cosines(lights)
        if (levels := levels_of(lights, scene.time)) is not None:
            intensity = intensity * levels[:, None]
        parts = [lights.position, lights.direction, intensity, lights.size]
        parts += [inner, outer, lights.is_sun]
        table = torch.column_stack([part.to(scene.device, torch.float32) for part in parts])
        check_finite("scene.lights", table)
        spread = torch.where(lights.is_sun, math.pi * radius**2, 2 * math.pi * (1 - outer.detach()))
        power = (intensity.detach().mean(dim=1) * spread).float()
        # Half of the samples are shared evenly, since a weak light may be the only one nearby.
        choice = Distribution.of(with_floor(power, torch.ones_like(power), 1))
        profiles = Profiles.of(lights, scene.time, lighting)
        has_haze = wants_gradient(lights.haze) or bool(lights.haze.any())
        return Punctual(power.sum(), pad_rows(table), choice, profiles, has_haze)

    def ends(self) -> Tensor:
        """The metres past which each row of `table` gives nothing; infinite for most."""
        if self.profiles is None or self.profiles.lighting == "physical":
            return torch.full_like(self.table[:, 0].detach(), math.inf)
        per_reach, _, kind = self.profiles.table.detach().unbind(1)
        return torch.where(kind == SHAPES.index("cylinder"), math.sqrt(2), 1.0) / per_reach

    def at(self, point: Vec3, item: Tensor) -> Disc:
        """Lights `[N]`, `[K, N]` or `[K, 1]`, as points `[N]` see them."""
        row = rows_of(self.table, item)
        offset, shining = Vec3(*row[0:3]) - point, normalize(Vec3(*row[3:6]))
        size, inner, outer, is_sun = row[9].clamp(min=0), row[10], row[11], row[12] > 0
        distance, least = length(offset), size + 1e-6
        axis = select(is_sun, -shining, offset / distance)
        distance = distance.maximum(least).where(~is_sun, 1.0)
        sine = torch.where(is_sun, (size.clamp(max=179) * (math.pi / 360)).sin(), size / distance)
        cosine = (1 - sine * sine).clamp(min=1e-8).sqrt()
        versine = sine * sine / (1 + cosine)

        # glTF's falloff: the square of a ramp between the two cosines.
        ramp = ((-dot(axis, shining) - outer) / (inner - outer).clamp(min=1e-4)).clamp(0, 1)
        share, flat = (ramp * ramp).where(inner > -1, 1.0), None
        if self.profiles is not None:
            factor, flat = self.profiles.at(item, -offset, distance, least)
            share = share * factor
        return Disc(axis, distance, versine, cosine, size, is_sun, Vec3(*row[6:9]), share, flat)

    def sample(
        self, surface: Spot, pick: Tensor, u: Tensor, v: Tensor, normal: Vec3 | None = None
    ) -> LightSample:
        item = self.choice.draw(pick)
        return self.sample_of(item, self.choice.chance(item), surface, u, v, normal)

    def sample_of(
        self,
        item: Tensor,
        chance: Tensor,
        surface: Spot,
        u: Tensor,
        v: Tensor,
        normal: Vec3 | None,
    ) -> LightSample:
        """A sample of lights chosen with this chance, for receivers with this shading normal."""
        disc = self.at(surface.position, item)
        direction, reach = disc.towards(u, v, surface.margin)
        weight = disc.weight(chance)
        if disc.flat is not None and normal is not None:
            weight = weight * without_cosine(dot(normal, direction), disc.flat)
        return LightSample(direction, reach, weight, self._density(disc, chance))

    def beyond(self, spot: Vec3, surface: Surface, direction: Vec3, pick: Tensor) -> Tensor:
        """`[N]`, the factor on a sample taken at a `spot` whose light goes on to a `surface`.

        Only under the inverse square is radiance the same all along a line.
        """
        if self.profiles is None:
            return torch.ones_like(pick)
        item = self.choice.draw(pick)
        near, far = self.at(spot, item), self.at(surface.position, item)
        ratio = far.share / near.share.clamp(min=TINY**0.5)
        if far.flat is None:
            return ratio
        return ratio * without_cosine(dot(surface.normal, direction), far.flat)

    def follow(self, origin: Vec3, spot: Spot, sample: LightSample, pick: Tensor) -> Vec3:
        return self.pinned(Rays(origin, sample.direction, sample.reach), pick)[0]

    def pinned(self, rays: Rays, pick: Tensor) -> tuple[Vec3, Tensor]:
        """Directions that keep their places in the lights' discs, and the discs' solid angles."""
        disc = self.at(rays.origin, self.choice.draw(pick))
        versine = disc.versine.clamp(min=LEAST_VERSINE)
        with torch.no_grad():
            chord, (right, up) = rays.direction - disc.axis, tangents(disc.axis)
            u = (dot(chord, chord) / (2 * versine)).clamp(max=1)
            v = torch.atan2(dot(chord, up), dot(chord, right)) / (2 * math.pi)
        return uniform_cone(disc.axis, versine, u, v), versine

    def arriving(self, rays: Rays, surface: Surface, pick: Tensor) -> Arrival:
        """Each ray tries one light, chosen as `sample` chooses, whatever their number."""
        item = self.choice.draw(pick)
        disc, chance = self.at(rays.origin, item), self.choice.chance(item)
        density = self._density(disc, chance)
        within = disc.contains(rays.direction) & (density < SHARP)
        clear = (surface.triangle < 0) | (disc.distance_along(rays.direction) < surface.distance)
        radiance = disc.weight(chance) / (2 * math.pi * disc.versine.clamp(min=LEAST_VERSINE))
        return Arrival(select(within & clear, radiance, 0.0), density)

    def _density(self, disc: Disc, chance: Tensor) -> Tensor:
        return disc.density(torch.ones_like(chance) if self.crowded else chance)


def steady_intensity(lights: Lights, lighting: str) -> Tensor:
    """`[L, 3]`, before any signal."""
    intensity = lights.intensity.clamp(min=0)
    return intensity * (1 + lights.baked[:, None]) if lighting == "engine" else intensity


def cone_cosines(lights: Lights) -> tuple[Tensor, Tensor]:
    """`[L]` each, inner and outer. The "spot" shape gives a light without a cone the usual one."""
    inner, outer = lights.inner_angle, lights.outer_angle
    if "spot" in lights.shape:
        own = ~rows_named(lights.shape, "spot", inner) | (inner < 180) | lights.is_sun
        inner = inner.where(own, SpotLight.inner_angle)
        outer = outer.where(own, SpotLight.outer_angle)
    return inner.deg2rad().cos(), outer.deg2rad().cos()


def _check_clocks_and_reaches(lights: Lights) -> None:
    check_finite("scene.lights.phase", lights.phase)
    if not (lights.period > 0).all():
        raise ArgumentError("scene.lights.period must be above 0 seconds")
    if not (lights.reach >= 0).all():
        raise ArgumentError("scene.lights.reach must be metres, or 0 to go by the intensity")
