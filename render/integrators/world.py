"""A scene prepared for tracing: the seams that integrators are written against."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import torch
from torch import Tensor

from stillray.render.checks import check_finite
from stillray.render.integrators.motion import Motion
from stillray.render.rays.cutouts import Cutouts
from stillray.render.rays.groups import resolve_backend, scene_accelerator
from stillray.render.rays.query import Accelerator, Rays
from stillray.render.rays.veils import Veils
from stillray.render.records import wants_gradient
from stillray.render.scene.scene import Scene
from stillray.render.shading.geometry import Geometry
from stillray.render.shading.lights.light_set import LightSet
from stillray.render.shading.material_survey import material_table
from stillray.render.shading.material_table import SCATTERING_SLOTS, MaterialTable
from stillray.render.shading.media import media_at
from stillray.render.shading.mipmaps import read_filtered, read_filtered_cuda
from stillray.render.shading.surface import Cone, Surface, surface_at
from stillray.render.shading.texture_set import Texels
from stillray.render.vector import pad_rows


@dataclass(eq=False)
class World:
    """Tables derived from a scene by differentiable steps, and its accelerator.

    Attributes:
        blends: whether rays need a `key`.
        motion: None if the last frame had the same vertices.
        object_ids: `[F]`, as the scene's.
        diagonal: `[]`, of the box around the scene, in metres.
        anisotropy: `[]`, the most texture taps at a surface that the camera sees.
        footprint_scale: `[]`, the factor on ray cones' footprints; 0 reads textures at full size.
        moves: a gradient is being taken for something that moves hits or lights.
        veils: if a gradient is being taken for the opacity of blended surfaces.
    """

    backend: str
    accelerator: Accelerator
    blends: bool
    geometry: Geometry
    motion: Motion | None
    materials: MaterialTable
    lights: LightSet
    object_ids: Tensor
    diagonal: Tensor
    anisotropy: Tensor
    footprint_scale: Tensor
    moves: bool = False
    veils: Veils | None = None

    @staticmethod
    def of(
        scene: Scene,
        cutouts: Cutouts | None,
        previous: Scene | None,
        *,
        backend: str,
        strategy: str,
        anisotropy: int,
        footprint_scale: float,
        energy_compensation: bool = True,
    ) -> World:
        materials = material_table(scene, energy_compensation)
        geometry = Geometry.of(scene, materials.needs)
        check_finite("scene.normals, uvs, colors or tangents", geometry.vertices)
        low, high = geometry.vertices.detach()[:, :3].aminmax(dim=0)
        diagonal = (high - low).norm()
        return World(
            backend=resolve_backend(backend, scene.device),
            accelerator=scene_accelerator(scene, cutouts, backend),
            blends=cutouts is not None and cutouts.blends,
            geometry=geometry,
            motion=Motion.of(scene, previous, geometry.faces),
            materials=materials,
            lights=LightSet.of(scene, geometry, materials, cutouts, diagonal / 2, strategy),
            object_ids=pad_rows(scene.object_ids),
            diagonal=diagonal,
            anisotropy=geometry.faces.new_full((), anisotropy),
            footprint_scale=diagonal.new_full((), footprint_scale),
        )

    def find_surface(self, rays: Rays, cone: Cone, triangle: Tensor | None = None) -> Surface:
        """Where each ray ends; on these triangles `[N]`, if they are known."""
        triangle = self.accelerator.closest(rays).triangle if triangle is None else triangle
        surface = surface_at(triangle, self.geometry, rays, cone)
        if (solids := self.materials.solids) is not None:
            surface.media = media_at(surface.material, surface.front, solids, cone.absorption)
        if self.veils is not None:
            # A little further, so that rounding does not leave out the surface itself.
            reach = (surface.distance.detach() * 1.0001 + surface.margin).where(
                triangle >= 0, rays.reach
            )
            surface.odds = self.veils.odds(replace(rays, reach=reach), triangle)
        return surface

    def transmittance(self, rays: Rays) -> Tensor:
        """`[N]`, the share of light that gets along each ray."""
        clear = (~self.accelerator.occluded(rays)).float()
        if self.veils is None:
            return clear
        return clear * self.veils.odds(replace(rays, reach=rays.reach * clear))

    def read_textures(
        self, surface: Surface, seen: Tensor, slots: tuple[str, ...] = SCATTERING_SLOTS
    ) -> Texels:
        """The slots that the scene uses: anisotropic where `seen`, else trilinear."""
        if not any(slot in self.materials.textures.slots for slot in slots):
            return {}
        twin = self.backend == "cuda" and not wants_gradient(surface.footprints)
        read = partial(
            read_filtered_cuda if twin else read_filtered,
            scale=self.footprint_scale,
            most_taps=torch.where(seen, self.anisotropy, 1),
        )
        return self.materials.textures.read(surface, slots, read)
