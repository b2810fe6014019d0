"""A scene's triangles as tables, with the vertex attributes that its materials need."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from stillray.render.records import map_tensors
from stillray.render.scene.scene import Scene
from stillray.render.shading.placement import Uv
from stillray.render.shading.triangles import Triangle
from stillray.render.vector import Vec3, gather, pad_rows


@dataclass(eq=False)
class Needs:
    """What materials ask of a hit besides its place and normal.

    Attributes:
        uv_sets: how many sets of UVs they read, 0 to 2.
        placements: the `placement_table` of the tangent "frame" and of the "bump", if they use it.
        from_eye: whether they read `Surface.from_eye`.
    """

    uv_sets: int = 0
    placements: dict[str, Tensor | None] = field(default_factory=dict)
    from_eye: bool = False


@dataclass(eq=False)
class Corner:
    """One vertex of each of N triangles. A tangent comes with its handedness."""

    position: Vec3
    normal: Vec3
    uvs: list[Uv]
    color: Vec3 | None
    tangent: tuple[Vec3, Tensor] | None


@dataclass(eq=False)
class Geometry:
    """A scene's triangles as two tables.

    Attributes:
        vertices: `[V, K]`: position, normal, then the UVs, colour and tangent as far as there are.
        faces: int32 `[F, 4]`: three rows of `vertices`, and the material.
    """

    vertices: Tensor
    faces: Tensor
    needs: Needs
    has_colors: bool
    has_tangents: bool

    @staticmethod
    def of(scene: Scene, needs: Needs) -> Geometry:
        colors = None if scene.colors is None else scene.colors[:, :3]
        tangents = scene.tangents if "frame" in needs.placements else None
        uvs = [scene.uvs, scene.second_uvs][: needs.uv_sets]
        columns = [scene.vertices, scene.normals, *uvs, colors, tangents]
        vertices = torch.cat([part for part in columns if part is not None], dim=1).float()
        faces = torch.cat([scene.faces, scene.material_ids[:, None]], dim=1).int()
        has = colors is not None, tangents is not None
        return Geometry(pad_rows(vertices), pad_rows(faces), needs, *has)

    def fetch(self, triangle: Tensor) -> tuple[Triangle, list[Corner], Tensor]:
        """Triangles `[N]`, their three corners and their materials."""
        *rows, material = gather(self.faces, triangle)
        corners = [self._corner(row) for row in rows]
        return Triangle.of(*[corner.position for corner in corners]), corners, material

    def _corner(self, row: Tensor) -> Corner:
        columns = iter(gather(self.vertices, row))

        def vector() -> Vec3:
            return Vec3(next(columns), next(columns), next(columns))

        return Corner(
            position=vector(),
            normal=vector(),
            uvs=[(next(columns), next(columns)) for _ in range(self.needs.uv_sets)],
            color=vector() if self.has_colors else None,
            tangent=(vector(), next(columns)) if self.has_tangents else None,
        )


def interpolated(corners: list[Corner], name: str, second: Tensor, third: Tensor) -> Any:
    """A field of the three corners, at these barycentric weights of corners 1 and 2."""
    values = [getattr(corner, name) for corner in corners]
    return map_tensors(lambda a, b, c: a + (b - a) * second + (c - a) * third, *values)
