"""Triangle meshes, as users and loaders hand them to `Scene.build`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from stillray.errors import ArgumentError
from stillray.render.checks import as_floats, as_tensor, check_shape
from stillray.render.scene.materials import Material
from stillray.render.vector import sign, times

OPTIONAL_ATTRIBUTES = {"second_uvs": (0.0,) * 2, "colors": (1.0,) * 4, "tangents": (0.0,) * 4}
"""What vertices may have, and the value of those that lack it in a scene where others do."""


@dataclass(eq=False)
class Mesh:
    """Triangles of one material. Arrays and nested lists become tensors.

    Attributes:
        vertices: `[V, 3]`, metres.
        faces: `[F, 3]`, counter-clockwise seen from the front.
        normals: `[V, 3]`. Where they are zero or not given, the shading is flat.
        uvs: `[V, 2]`, with (0, 0) at a texture's top left.
        second_uvs: `[V, 2]`, for textures whose mapping asks for them.
        colors: `[V, 3]` or `[V, 4]`, linear. They multiply the base colour and the alpha.
        tangents: `[V, 4]`, as in glTF: a normal map's red points along the first three, and its
            green along normal x tangent times the fourth. Where they are zero or not given, they
            follow the UVs.
        motion: from seconds to the `[4, 4]` matrix that places the mesh at that time.
    """

    vertices: Any
    faces: Any
    material: Material = field(default_factory=Material)
    _: KW_ONLY
    normals: Any = None
    uvs: Any = None
    second_uvs: Any = None
    colors: Any = None
    tangents: Any = None
    name: str = ""
    motion: Callable[[float], Any] | None = None

    def __post_init__(self) -> None:
        label = f"mesh {self.name!r}"
        if not isinstance(self.material, Material):
            raise ArgumentError(f"{label}: material must be a Material")
        self.vertices = as_floats(f"{label}: vertices", self.vertices, ("V", 3))
        count, device = len(self.vertices), self.vertices.device
        faces = as_tensor(f"{label}: faces", self.faces)
        check_faces(f"{label}: faces", faces, count)
        self.faces = faces.to(device, torch.int32)
        for key, width in (("normals", 3), ("uvs", 2)):
            given = torch.zeros(count, width) if getattr(self, key) is None else getattr(self, key)
            setattr(self, key, as_floats(f"{label}: {key}", given, (count, width)).to(device))
        if self.colors is not None:
            self.colors = as_floats(f"{label}: colors", self.colors, (count, "C"))
            if self.colors.shape[1] == 3:
                self.colors = pad(self.colors, (0, 1), value=1.0)
        for key, blank in OPTIONAL_ATTRIBUTES.items():
            if getattr(self, key) is not None:
                given = as_floats(f"{label}: {key}", getattr(self, key), (count, len(blank)))
                setattr(self, key, given.to(device))

    def transformed(self, matrix: Any) -> Mesh:
        """The mesh moved by an affine `[4, 4]` matrix. A mirrored mesh keeps its front."""
        matrix = as_floats("matrix", matrix, (4, 4)).to(self.vertices.device)
        vertices, normals = transform(matrix, self.vertices, self.normals)
        mirrored = torch.linalg.det(matrix[:3, :3].double()) < 0
        faces = self.faces.flip(1) if mirrored else self.faces
        tangents = self.tangents
        if tangents is not None:
            along = normalize(times(matrix[:3, :3], tangents[:, :3]), dim=1)
            tangents = torch.cat([along, -tangents[:, 3:] if mirrored else tangents[:, 3:]], dim=1)
        return replace(self, vertices=vertices, normals=normals, tangents=tangents, faces=faces)


def transform(matrix: Tensor, vertices: Tensor, normals: Tensor) -> tuple[Tensor, Tensor]:
    """Vertices and normals `[V, 3]` under an affine `[4, 4]` matrix, which may be singular."""
    linear = matrix[:3, :3]
    scaled = linear / linear.abs().max().clamp(min=1e-30)
    cofactors = torch.linalg.cross(scaled.roll(-1, 0), scaled.roll(-2, 0))
    turned = times(cofactors, normals) * sign((scaled[0] * cofactors[0]).sum())
    return times(linear, vertices) + matrix[:3, 3], normalize(turned, dim=1)


def check_faces(name: str, faces: Tensor, vertex_count: int) -> None:
    """Require `[F, 3]` integers that each name a vertex."""
    check_shape(name, faces, ("F", 3))
    if faces.is_floating_point() or faces.dtype == torch.bool:
        raise ArgumentError(f"{name} must be integers, not {faces.dtype}")
    check_indices(name, faces, vertex_count)


def check_indices(name: str, indices: Tensor, count: int) -> None:
    """Require indices into `count` items."""
    if indices.numel():
        low, high = torch.stack(indices.long().aminmax()).tolist()
        if low < 0 or high >= count:
            raise ArgumentError(
                f"{name} holds index {low if low < 0 else high}, outside 0..{count - 1}"
            )
