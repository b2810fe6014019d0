"""The interface that every ray back end has."""

from dataclasses import dataclass
from typing import Protocol

from torch import Tensor

from stillray.render.vector import Vec3

FAR = 1e30
"""The reach of a ray that has no end."""


@dataclass(eq=False)
class Rays:
    """N rays in world space, with unit directions. One whose `reach` is 0 or less meets nothing.

    Attributes:
        key: int32 random bits that decide which blended surfaces it passes, if the scene has any.
    """

    origin: Vec3
    direction: Vec3
    reach: Tensor
    key: Tensor | None = None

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
