"""A scene's moving vertices as a function of time."""

from __future__ import annotations

import copy
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor

from stillray.render.scene.binding import Binding
from stillray.render.scene.deformer import Deformer, join_attributes
from stillray.render.scene.mesh import Mesh, transform


def bind(mesh: Mesh, binding: Binding) -> Mesh:
    """A mesh, given in its own frame, for `Scene.build`: moving, or posed once in world space."""
    binding.check_fits(len(mesh.vertices))
    bound = copy.copy(mesh)
    bound.motion = binding
    if binding.moves:
        return bound
    if binding.skin is None and binding.targets is None:
        matrix = binding.rig.start.matrices[binding.node] @ binding.carriers.inverse_binds[0]
        return mesh.transformed(matrix)
    deformer = Deformer.of([bound], mesh.vertices.device)
    faces = mesh.faces.flip(1) if deformer.mirrored()[0] else mesh.faces
    posed: dict[str, Any] = deformer.pose(0.0)
    return replace(mesh, faces=faces, **posed)


class RecentPoses:
    """A deformer's last two poses, since each frame of a clip asks for the last frame's again.

    A copy or a pickle is empty.
    """

    def __init__(self) -> None:
        self._poses: dict[tuple[float, torch.device], dict[str, Tensor]] = {}

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return RecentPoses, ()

    def get(self, deformer: Deformer, seconds: float) -> dict[str, Tensor]:
        learns = any(tensor.requires_grad for tensor in deformer.rest.values())
        if learns or not all(driver.repeats for driver in deformer.drivers):
            return deformer.pose(seconds)
        key, poses = (seconds, deformer.pull_weights.device), self._poses
        if key not in poses:
            self._poses = poses = dict([*poses.items()][-1:]) | {key: deformer.pose(seconds)}
        return poses[key]


@dataclass(eq=False)
class Animation:
    """The moving vertices of a scene.

    Attributes:
        rows: `[K]`, their rows in `scene.vertices`, rising.
        least_vertices: one more than the last of those.
        posed: the deformer's pose at the scene's time, from which users' edits are told apart.
    """

    deformer: Deformer
    rows: Tensor
    least_vertices: int
    posed: dict[str, Tensor]
    recent: RecentPoses = field(default_factory=RecentPoses)

    def at(self, seconds: float) -> Animation:
        return replace(self, posed=self.recent.get(self.deformer, seconds))

    def placed(self, to_world: Tensor | None, end: float) -> Animation:
        """Moved by an affine `[4, 4]`, if any, and held after `end` seconds."""
        drivers = [driver.placed(to_world, end) for driver in self.deformer.drivers]
        posed = self.posed if to_world is None else transform(to_world[:3], **self.posed)
        deformer = replace(self.deformer, drivers=drivers)
        return Animation(deformer, self.rows, self.least_vertices, posed)

    def shifted(self, rows: int) -> Animation:
        """For a scene that has so many more vertices in front."""
        return replace(self, rows=self.rows + rows, least_vertices=self.least_vertices + rows)

    def joined(self, later: Animation) -> Animation:
        """These moving vertices, and some in later rows."""
        deformer, rows = self.deformer.joined(later.deformer), torch.cat([self.rows, later.rows])
        posed = join_attributes(self.posed, later.posed)
        return Animation(deformer, rows, later.least_vertices, posed)
