"""What moves in a scene, as a function of time."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from stillray.render.checks import as_floats
from stillray.render.scene.camera import Camera
from stillray.render.scene.mesh import transform


@dataclass(eq=False)
class RigidPart:
    """A mesh's own vertices and normals `[V, 3]`, and the matrix that places them at a time."""

    vertices: Tensor
    normals: Tensor
    motion: Callable[[float], Tensor]

    def pose(self, seconds: float) -> tuple[Tensor, Tensor]:
        """World-space vertices and normals."""
        matrix = as_floats("a mesh's motion", self.motion(seconds), (4, 4))
        return transform(matrix.to(self.vertices.device), self.vertices, self.normals)


@dataclass(eq=False)
class Animation:
    """The moving parts of a scene.

    Attributes:
        duration: seconds; time is clamped to 0..duration.
        vertex_rows: `[K]`, the rows of `scene.vertices` that the parts fill, in their order.
        cameras: by index in `scene.cameras`, the camera at a time.
    """

    duration: float
    vertex_rows: Tensor
    parts: list[RigidPart]
    cameras: dict[int, Callable[[float], Camera]]

    def pose(self, seconds: float) -> tuple[Tensor, Tensor]:
        """The moving vertices and their normals, `[K, 3]` each, in world space."""
        vertices, normals = zip(*(part.pose(seconds) for part in self.parts))
        return torch.cat(vertices), torch.cat(normals)
