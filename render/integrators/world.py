"""A scene prepared for tracing: the seams that integrators are written against."""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor

from stillray.errors import ArgumentError
from stillray.render.checks import check_finite
from stillray.render.rays.cutouts import Cutouts
from stillray.render.rays.groups import resolve_backend, scene_accelerator
from stillray.render.rays.query import Accelerator, Rays
from stillray.render.scene.scene import Scene
from stillray.render.shading.lights.light_set import LightSet
from stillray.render.shading.material_table import SCATTERING_SLOTS, MaterialTable, Texels
from stillray.render.shading.mipmaps import read_filtered, read_filtered_cuda
from stillray.render.shading.surface import Cone, Geometry, Surface, surface_at
from stillray.render.vector import pad_rows


@dataclass(eq=False)
class World:
    """Tables derived from a scene by differentiable steps, and its accelerator.

    Attributes:
        previous: the geometry a frame ago, if that is another scene's.
        object_ids: `[F]`, as the scene's.
        diagonal: `[]`, of the box around the scene, in metres.
        anisotropy: `[]`, the most texture taps at a surface that the camera sees.
        footprint_scale: `[]`, the factor on ray cones' footprints; 0 reads textures at full size.
    """

    backend: str
    accelerator: Accelerator
    geometry: Geometry
    previous: Geometry | None
    materials: MaterialTable
    lights: LightSet
    object_ids: Tensor
    diagonal: Tensor
    anisotropy: Tensor
    footprint_scale: Tensor

    @staticmethod
    def of(
        scene: Scene,
        previous: Scene | None,
        *,
        backend: str,
        strategy: str,
        anisotropy: int,
        footprint_scale: float,
    ) -> World:
        geometry, materials, cutouts = (
            Geometry.of(scene),
            MaterialTable.of(scene),
            Cutouts.of(scene),
        )
        check_finite("scene.normals or scene.uvs", geometry.vertices)
        low, high = geometry.vertices.detach()[:, :3].aminmax(dim=0)
        diagonal = (high - low).norm()
        return World(
            backend=resolve_backend(backend, scene.device),
            accelerator=scene_accelerator(scene, cutouts, backend),
            geometry=geometry,
            previous=_previous_geometry(scene, previous),
            materials=materials,
            lights=LightSet.of(scene, geometry, materials, cutouts, diagonal / 2, strategy),
            object_ids=pad_rows(scene.object_ids),
            diagonal=diagonal,
            anisotropy=geometry.faces.new_full((), anisotropy),
            footprint_scale=diagonal.new_full((), footprint_scale),
        )

    def find_surface(self, rays: Rays, cone: Cone) -> Surface:
        """Where each ray ends."""
        return surface_at(self.accelerator.closest(rays).triangle, self.geometry, rays, cone)

    def transmittance(self, rays: Rays) -> Tensor:
        """`[N]`, the share of light that gets along each ray."""
        return (~self.accelerator.occluded(rays)).float()

    def read_textures(
        self, surface: Surface, seen: Tensor, slots: tuple[str, ...] = SCATTERING_SLOTS
    ) -> Texels:
        """The slots that the scene uses: anisotropic where `seen`, else trilinear."""
        atlas, textures = self.materials.atlas, self.materials.textures
        if atlas is None or surface.footprint is None:
            return {}
        most_taps = torch.where(seen, self.anisotropy, 1)
        twin = self.backend == "cuda" and not torch.is_grad_enabled()
        read = read_filtered_cuda if twin else read_filtered
        return {
            slot: read(
                atlas,
                torch.where(
                    surface.triangle >= 0, textures[slot].index_select(0, surface.material), -1
                ),
                surface.footprint,
                self.footprint_scale,
                most_taps,
            )
            for slot in slots
            if slot in textures
        }


def _previous_geometry(scene: Scene, previous: Scene | None) -> Geometry | None:
    if previous is None or previous.vertices is scene.vertices:
        return None
    alike = previous.device == scene.device and previous.vertices.shape == scene.vertices.shape
    if not (alike and torch.equal(previous.faces, scene.faces)):
        raise ArgumentError("previous_scene must have the device, vertex count and faces of scene")
    return Geometry.of(previous)
