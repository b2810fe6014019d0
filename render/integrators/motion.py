"""Where the surfaces that rays hit were a frame ago."""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import normalize

from stillray.render.scene.scene import Scene
from stillray.render.shading.surface import Surface
from stillray.render.vector import Vec3, pad_rows


@dataclass(eq=False)
class Motion:
    """A scene's vertices at two moments. Whatever stood still gives exactly zero.

    It works on `[N, 3]` tensors, since `Vec3`s would add three times the calls to an eager frame.

    Attributes:
        faces: a `Geometry`'s.
        places: `[V, 2, 3]`, a frame ago and now.
        shifts: `[V, 3]`, the former minus the latter.
    """

    faces: Tensor
    places: Tensor
    shifts: Tensor

    @staticmethod
    def of(scene: Scene, previous: Scene | None, faces: Tensor) -> Motion | None:
        """None without other vertices to compare."""
        if previous is None or previous.vertices is scene.vertices:
            return None
        before, now = (pad_rows(one.vertices.float()) for one in (previous, scene))
        return Motion(faces, torch.stack([before, now], dim=1), before - now)

    def displacement(self, surface: Surface) -> Vec3:
        """Each hit point's place a frame ago minus its place now, in metres."""
        a, b, c = self._at_corners(self.shifts, surface)
        second, third = (weight[:, None] for weight in surface.weights)
        return Vec3(*a.addcmul(b - a, second).addcmul(c - a, third).unbind(1))

    def turn(self, surface: Surface) -> Vec3:
        """Each hit's `geometric_normal` a frame ago minus that now."""
        a, b, c = self._at_corners(self.places, surface)
        before, now = normalize(torch.linalg.cross(b - a, c - a), dim=2, eps=1e-15).unbind(1)
        return Vec3(*(before - now).where(surface.front[:, None], now - before).unbind(1))

    def _at_corners(self, table: Tensor, surface: Surface) -> tuple[Tensor, ...]:
        rows = self.faces[:, :3].index_select(0, surface.triangle.clamp(min=0))
        return table.index_select(0, rows.flatten()).unflatten(0, (-1, 3)).unbind(1)
