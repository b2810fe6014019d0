"""The interface that every ray back end has."""

from dataclasses import dataclass
from typing import Protocol

from torch import Tensor

from stillray.render.vector import Vec3

FAR = 1e30
"""The reach of a ray that has no end."""


@dataclass(eq=False)
class Rays:
    """N rays in world space, with unit directions. One whose `reach` is 0 or less meets nothing."""

    origin: Vec3
    direction: Vec3
    reach: Tensor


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
