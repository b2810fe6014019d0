"""Light absorbed inside solid glass.

A ray carries the absorption of the solid that it last entered, and has none once it leaves one. A
ray that ends on the inside of a solid was in that solid, even if it started there. One that meets
nothing loses nothing, since a solid that is not closed has no far side.
"""

from dataclasses import dataclass

from torch import Tensor

from stillray.render.rays.query import FAR
from stillray.render.stage import stage
from stillray.render.vector import Vec3, gather, select


@dataclass(eq=False)
class Media:
    """The RGB absorption a metre on the near and the far side of N hits."""

    near: Vec3
    far: Vec3


@stage
def media_at(material: Tensor, front: Tensor, solids: Tensor, carried: Vec3 | None) -> Media:
    """From a `MaterialTable.solids` and what the rays carried; None is air."""
    red, green, blue, solid = gather(solids, material)
    own, outside = Vec3(red, green, blue), Vec3.full(solid, 0.0) if carried is None else carried
    near = select((solid > 0) & ~front, own, outside)
    return Media(near, select(solid > 0, select(front, own, 0.0), near))


def transmitted(absorption: Vec3, distance: Tensor) -> Vec3:
    """The share of light that gets this many metres, by Beer and Lambert's law."""
    depth = absorption * -distance.clamp(min=0).where(distance < FAR / 2, 0.0)
    return Vec3(depth.x.exp(), depth.y.exp(), depth.z.exp())
