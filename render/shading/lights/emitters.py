"""Triangles that glow, sampled by their power."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor

from stillray.render.checks import check_finite
from stillray.render.rays.cutouts import Cutouts
from stillray.render.rays.query import Rays
from stillray.render.records import wants_gradient
from stillray.render.sampling.distribution import Distribution
from stillray.render.sampling.warps import uniform_triangle
from stillray.render.scene.roles import layer_triangles, passed_by_light
from stillray.render.scene.scene import Scene
from stillray.render.shading.geometry import Geometry, interpolated
from stillray.render.shading.lights.source import SHARP, Arrival, LightSample, Spot, with_floor
from stillray.render.shading.material_table import MaterialTable
from stillray.render.shading.placement import Uv
from stillray.render.shading.surface import Surface
from stillray.render.shading.triangles import ROUNDING
from stillray.render.vector import Vec3, dot, gather, length, normalize, pad_rows, select


@dataclass(eq=False)
class Emitters:
    """The scene's E glowing triangles.

    Attributes:
        triangles: int32 `[E]`, rows of `scene.faces`.
        area_density: `[F]`, the density of samples a square metre on each triangle of the scene.
        powers: `[E]`, theirs, gain included.
        hopeful: some may come to glow, by their gradient.
        gains: `[M, 1]`, the materials' `glow_gain`, if any that glows has one.
        passed: `[F]` bool, if the rays of lobes go through any, so that only samples find it.
        cutouts: the scene's, if any glowing triangle has holes.
    """

    in_view: ClassVar[bool] = True
    power: Tensor
    triangles: Tensor
    powers: Tensor
    hopeful: bool
    gains: Tensor | None
    passed: Tensor | None
    choice: Distribution
    area_density: Tensor
    geometry: Geometry
    materials: MaterialTable
    cutouts: Cutouts | None

    @staticmethod
    def of(
        scene: Scene, geometry: Geometry, materials: MaterialTable, cutouts: Cutouts | None
    ) -> Emitters | None:
        glow = materials.emission.detach()[:, :3].mean(dim=1)
        # What wants a gradient may come to glow; an unlit material's base colour is its emission.
        may_glow = (materials.emission[:, 4] > 0) & wants_gradient(scene.materials.base_color)
        may_glow |= wants_gradient(scene.materials.emission)
        glows = ((glow > 0) | may_glow)[scene.material_ids]
        if (layers := layer_triangles(scene)) is not None:
            glows = glows & ~layers
        triangles = glows.nonzero()[:, 0].int()
        if len(triangles) == 0:
            return None
        gains, passed = _gains(scene, glows), passed_by_light(scene)
        with torch.no_grad():
            plane, _, material = geometry.fetch(triangles)
            power = math.pi * plane.area * glow[material] * (1 + materials.emission[material, 3])
            power *= materials.textures.mean("emission", material).clamp(min=1e-3)  # never 0
            if gains is not None:
                power *= gains[material, 0].clamp(min=1)  # other lobes take it at 1
        hopeful = wants_gradient([scene.materials.emission, scene.materials.base_color])
        if hopeful := hopeful and bool(may_glow.any()):
            power = with_floor(power, plane.area, 0.2)
        choice = Distribution.of(power)
        chance = choice.chance(torch.arange(len(triangles), device=scene.device))
        area_density = power.new_zeros(len(geometry.faces))
        area_density[triangles] = chance / plane.area
        if cutouts is not None and not (cutouts.row_of_triangle[triangles] >= 0).any():
            cutouts = None
        return Emitters(
            power=power.sum(),
            triangles=pad_rows(triangles),
            powers=pad_rows(power),
            hopeful=hopeful,
            gains=gains,
            passed=pad_rows(passed) if passed is not None and passed[triangles].any() else None,
            choice=choice,
            area_density=area_density,
            geometry=geometry,
            materials=materials,
            cutouts=cutouts,
        )

    def sample(self, surface: Spot, pick: Tensor, u: Tensor, v: Tensor) -> LightSample:
        item = self.choice.draw(u)
        u = self.choice.rest(u, item, pick)
        return self.sample_of(item, self.choice.chance(item), surface, u, v)

    def sample_of(
        self, item: Tensor, chance: Tensor, surface: Spot, u: Tensor, v: Tensor
    ) -> LightSample:
        """A sample of some of the E triangles, chosen with this chance."""
        triangle = self.triangles.index_select(0, item)
        plane, corners, material = self.geometry.fetch(triangle)
        second, third = uniform_triangle(u, v)
        offset = plane.point(second, third) - surface.position
        distance = length(offset).maximum(surface.margin + 1e-12)
        direction = offset / distance
        facing = dot(plane.normal, direction)
        cosine = facing.abs()
        uvs, color = (interpolated(corners, name, second, third) for name in ("uvs", "color"))
        radiance = self._radiance(material, facing < 0, uvs, color)
        solid_angle = cosine * plane.area / (chance * distance * distance)
        # The shadow ray starts a margin off this surface and must end a margin off that one.
        short = (surface.margin + plane.margin() + ROUNDING * distance) / cosine.clamp(min=1e-6)
        lit = (cosine > 1e-6) & self._shines(material, facing < 0)
        if self.cutouts is not None:
            opacity = self.cutouts.opacity(triangle, second, third)
            radiance, lit = radiance * opacity, lit & (opacity > 0)
        density = self._unless_passed(1 / solid_angle.detach().clamp(min=1 / SHARP), triangle)
        reach, weight = (distance - short).detach(), radiance * solid_angle
        return LightSample(direction, reach, weight, density.where(lit, 0.0), self._gain(material))

    def follow(self, origin: Vec3, spot: Spot, sample: LightSample, pick: Tensor) -> Vec3:
        return normalize(spot.position + sample.direction * sample.reach - origin)

    def arriving(self, rays: Rays, surface: Surface, pick: Tensor) -> Arrival:
        uvs = [(footprint.u, footprint.v) for footprint in surface.footprints]
        radiance = self._radiance(surface.material, surface.front, uvs, surface.color)
        cosine = dot(surface.geometric_normal, rays.direction).abs().clamp(min=1e-6)
        on_area = self.area_density.index_select(0, surface.triangle.clamp(min=0))
        density = (on_area * surface.distance * surface.distance / cosine).detach().clamp(max=SHARP)
        density = self._unless_passed(density, surface.triangle.clamp(min=0))
        radiance = select(surface.triangle >= 0, radiance, 0.0)
        return Arrival(radiance, density, self._gain(surface.material))

    def _gain(self, material: Tensor) -> Tensor | None:
        return None if self.gains is None else gather(self.gains, material)[0]

    def _unless_passed(self, density: Tensor, triangle: Tensor) -> Tensor:
        if self.passed is None:
            return density
        return density.where(~self.passed.index_select(0, triangle), SHARP)

    def _radiance(self, material: Tensor, front: Tensor, uvs: list[Uv], color: Vec3 | None) -> Vec3:
        """Textures are read at full size, so that both ways of finding a light agree on it."""
        texel = self.materials.textures.full_size("emission", material, uvs)
        return self.materials.glow(material, front, color) * texel

    def _shines(self, material: Tensor, front: Tensor) -> Tensor:
        return front | (self.materials.emission[:, 3].index_select(0, material) > 0)


def _gains(scene: Scene, glows: Tensor) -> Tensor | None:
    """The table of gains, unless all these triangles `[F]` have a gain of 1 for good."""
    gains = scene.materials.glow_gain.to(scene.device, torch.float32)
    if not (wants_gradient(gains) or ((gains != 1)[scene.material_ids] & glows).any()):
        return None
    check_finite("materials.glow_gain", gains)
    return pad_rows(gains.clamp(min=0)[:, None])
