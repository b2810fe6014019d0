"""Triangles that glow, sampled by their power."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor

from stillray.render.rays.cutouts import Cutouts
from stillray.render.rays.query import Rays
from stillray.render.records import wants_gradient
from stillray.render.sampling.distribution import Distribution
from stillray.render.sampling.warps import uniform_triangle
from stillray.render.scene.scene import Scene
from stillray.render.shading.geometry import Geometry, interpolated
from stillray.render.shading.lights.source import SHARP, Arrival, LightSample, Spot, with_floor
from stillray.render.shading.material_table import MaterialTable
from stillray.render.shading.placement import Uv
from stillray.render.shading.surface import Surface
from stillray.render.shading.triangles import ROUNDING
from stillray.render.vector import Vec3, dot, length, normalize, pad_rows, select


@dataclass(eq=False)
class Emitters:
    """The scene's E glowing triangles.

    Attributes:
        triangles: int32 `[E]`, rows of `scene.faces`.
        area_density: `[F]`, the density of samples a square metre on each triangle of the scene.
        cutouts: the scene's, if any glowing triangle has holes.
    """

    in_view: ClassVar[bool] = True
    power: Tensor
    triangles: Tensor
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
        triangles = ((glow > 0) | may_glow)[scene.material_ids].nonzero()[:, 0].int()
        if len(triangles) == 0:
            return None
        with torch.no_grad():
            plane, _, material = geometry.fetch(triangles)
            power = math.pi * plane.area * glow[material] * (1 + materials.emission[material, 3])
            power *= materials.textures.mean("emission", material).clamp(min=1e-3)  # never 0
        if (
            wants_gradient([scene.materials.emission, scene.materials.base_color])
            and may_glow.any()
        ):
            power = with_floor(power, plane.area, 0.2)
        choice = Distribution.of(power)
        chance = choice.chance(torch.arange(len(triangles), device=scene.device))
        area_density = power.new_zeros(len(geometry.faces))
        area_density[triangles] = chance / plane.area
        if cutouts is not None and not (cutouts.row_of_triangle[triangles] >= 0).any():
            cutouts = None
        return Emitters(
            power.sum(), pad_rows(triangles), choice, area_density, geometry, materials, cutouts
        )

    def sample(self, surface: Spot, pick: Tensor, u: Tensor, v: Tensor) -> LightSample:
        item = self.choice.draw(u)
        triangle = self.triangles.index_select(0, item)
        plane, corners, material = self.geometry.fetch(triangle)
        second, third = uniform_triangle(self.choice.rest(u, item, pick), v)
        offset = plane.point(second, third) - surface.position
        distance = length(offset).maximum(surface.margin + 1e-12)
        direction = offset / distance
        facing = dot(plane.normal, direction)
        cosine = facing.abs()
        uvs, color = (interpolated(corners, name, second, third) for name in ("uvs", "color"))
        radiance = self._radiance(material, facing < 0, uvs, color)
        solid_angle = cosine * plane.area / (self.choice.chance(item) * distance * distance)
        # The shadow ray starts a margin off this surface and must end a margin off that one.
        short = (surface.margin + plane.margin() + ROUNDING * distance) / cosine.clamp(min=1e-6)
        lit = (cosine > 1e-6) & self._shines(material, facing < 0)
        if self.cutouts is not None:
            opacity = self.cutouts.opacity(triangle, second, third)
            radiance, lit = radiance * opacity, lit & (opacity > 0)
        density = (1 / solid_angle.detach().clamp(min=1 / SHARP)).where(lit, 0.0)
        return LightSample(direction, (distance - short).detach(), radiance * solid_angle, density)

    def follow(self, origin: Vec3, spot: Spot, sample: LightSample, pick: Tensor) -> Vec3:
        return normalize(spot.position + sample.direction * sample.reach - origin)

    def arriving(self, rays: Rays, surface: Surface, pick: Tensor) -> Arrival:
        uvs = [(footprint.u, footprint.v) for footprint in surface.footprints]
        radiance = self._radiance(surface.material, surface.front, uvs, surface.color)
        cosine = dot(surface.geometric_normal, rays.direction).abs().clamp(min=1e-6)
        on_area = self.area_density.index_select(0, surface.triangle.clamp(min=0))
        density = (on_area * surface.distance * surface.distance / cosine).detach().clamp(max=SHARP)
        return Arrival(select(surface.triangle >= 0, radiance, 0.0), density)

    def _radiance(self, material: Tensor, front: Tensor, uvs: list[Uv], color: Vec3 | None) -> Vec3:
        """Textures are read at full size, so that both ways of finding a light agree on it."""
        texel = self.materials.textures.full_size("emission", material, uvs)
        return self.materials.glow(material, front, color) * texel

    def _shines(self, material: Tensor, front: Tensor) -> Tensor:
        return front | (self.materials.emission[:, 3].index_select(0, material) > 0)
