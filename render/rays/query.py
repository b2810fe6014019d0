"""The interface that every ray back end has."""

from dataclasses import dataclass, replace
from typing import Protocol

import torch
from torch import Tensor

from stillray.render.vector import Vec3

FAR = 1e30
"""The reach of a ray that has no end."""

CAMERA, MIRRORED, RELAYED, LIGHT = range(4)
"""Kinds of ray. The first two are sight: the camera's, through clear glass too, and what mirrors
make of those. `LIGHT` is a shadow ray or a lobe's, and `RELAYED` what spikes make of that."""


@dataclass(eq=False)
class Rays:
    """N rays in world space, with unit directions. One whose `reach` is 0 or less meets nothing.

    Attributes:
        key: int32 random bits that decide which blended surfaces it passes, if the scene has any.
        kind: int32, if anything in the scene tells the kinds apart. Rays without are the camera's.
    """

    origin: Vec3
    direction: Vec3
    reach: Tensor
    key: Tensor | None = None
    kind: Tensor | None = None

    def of_kind(self, kind: int) -> "Rays":
        """The same rays as another kind."""
        return replace(self, kind=torch.full_like(self.reach, kind, dtype=torch.int32))

    def from_camera(self) -> Tensor | bool:
        """Where hidden objects do not show."""
        return self.kind is None or self.kind == CAMERA

    def lines(self) -> list[Tensor]:
        """Seven `[N]`: the origin, the direction and the reach."""
        return [*vars(self.origin).values(), *vars(self.direction).values(), self.reach]


@dataclass(eq=False)
class Hits:
    """Each ray's int32 row in `scene.faces` and the distance to it; -1 and its reach for a miss."""

    triangle: Tensor
    distance: Tensor


class Accelerator(Protocol):
    """Some triangles, prepared for queries. Both of their sides count. No gradient flows."""

    def closest(self, rays: Rays) -> Hits:
        """The first triangle that each ray meets within its reach."""
        ...

    def occluded(self, rays: Rays) -> Tensor:
        """`[N]` bool: whether each ray meets any."""
        ...
