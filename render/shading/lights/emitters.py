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
from stillray.render.shading.lights.source import SHARP, Arrival, LightSample, with_floor
from stillray.render.shading.material_table import MaterialTable
from stillray.render.shading.mipmaps import LEVELS, read_full_size
from stillray.render.shading.surface import Geometry, Surface
from stillray.render.shading.triangles import ROUNDING
from stillray.render.vector import Vec3, dot, length, pad_rows, select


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
        may_glow = wants_gradient(scene.materials.emission)
        triangles = ((glow[scene.material_ids] > 0) | may_glow).nonzero()[:, 0].int()
        if len(triangles) == 0:
            return None
        with torch.no_grad():
            plane, _, material = geometry.fetch(triangles)
            power = math.pi * plane.area * glow[material] * (1 + materials.emission[material, 3])
            power *= _mean_texel(materials, material)
        if may_glow:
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

    def sample(self, surface: Surface, pick: Tensor, u: Tensor, v: Tensor) -> LightSample:
        item = self.choice.draw(u)
        triangle = self.triangles.index_select(0, item)
        plane, (a, b, c), material = self.geometry.fetch(triangle)
        second, third = uniform_triangle(self.choice.rest(u, item, pick), v)
        offset = plane.point(second, third) - surface.position
        distance = length(offset).maximum(surface.margin + 1e-12)
        direction = offset / distance
        facing = dot(plane.normal, direction)
        cosine = facing.abs()
        at = (
            a.u + (b.u - a.u) * second + (c.u - a.u) * third,
            a.v + (b.v - a.v) * second + (c.v - a.v) * third,
        )
        radiance = self._radiance(material, facing < 0, at)
        solid_angle = cosine * plane.area / (self.choice.chance(item) * distance * distance)
        # The shadow ray starts a margin off this surface and must end a margin off that one.
        short = (surface.margin + plane.margin() + ROUNDING * distance) / cosine.clamp(min=1e-6)
        lit = (cosine > 1e-6) & self._shines(material, facing < 0)
        if self.cutouts is not None:
            lit = lit & ~self.cutouts.is_hole(triangle, second, third)
        density = (1 / solid_angle.detach().clamp(min=1 / SHARP)).where(lit, 0.0)
        return LightSample(direction, (distance - short).detach(), radiance * solid_angle, density)

    def arriving(self, rays: Rays, surface: Surface, pick: Tensor) -> Arrival:
        at = (surface.footprint.u, surface.footprint.v) if surface.footprint is not None else None
        radiance = self._radiance(surface.material, surface.front, at)
        cosine = dot(surface.geometric_normal, rays.direction).abs().clamp(min=1e-6)
        on_area = self.area_density.index_select(0, surface.triangle.clamp(min=0))
        density = (on_area * surface.distance * surface.distance / cosine).detach().clamp(max=SHARP)
        return Arrival(select(surface.triangle >= 0, radiance, 0.0), density)

    def _radiance(self, material: Tensor, front: Tensor, at: tuple[Tensor, Tensor] | None) -> Vec3:
        """Textures are read at full size, so that both ways of finding a light agree on it."""
        materials = self.materials
        radiance = materials.glow(material, front)
        if "emission" in materials.textures and materials.atlas is not None and at is not None:
            texture = materials.textures["emission"].index_select(0, material)
            radiance = radiance * read_full_size(materials.atlas, texture, *at)
        return radiance

    def _shines(self, material: Tensor, front: Tensor) -> Tensor:
        return front | (self.materials.emission[:, 3].index_select(0, material) > 0)


def _mean_texel(materials: MaterialTable, material: Tensor) -> Tensor | float:
    """The mean of each material's emission texture, kept above 0 since a texel may be brighter."""
    if "emission" not in materials.textures or materials.atlas is None:
        return 1.0
    texture, middle = materials.textures["emission"][material], torch.zeros_like(material).float()
    mean = Vec3(
        *materials.atlas.bilinear(texture.clamp(min=0) * LEVELS + LEVELS - 1, middle, middle)
    )
    return mean.mean().clamp(min=1e-3).where(texture >= 0, 1.0)
