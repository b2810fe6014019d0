"""How much of a light reaches a surface: one traced ray, under the ceiling of the light's mask."""

from dataclasses import dataclass

import torch
from torch import Tensor

from stillray.render.engine.law import Receivers, contribution
from stillray.render.engine.masks import MaskTexel
from stillray.render.integrators.world import World
from stillray.render.rays.query import Rays
from stillray.render.records import map_tensors
from stillray.render.shading.lights.punctual import Punctual
from stillray.render.shading.surface import Surface
from stillray.render.stage import stage
from stillray.render.vector import TINY, Vec3


@dataclass(eq=False)
class Aim:
    """One light for each of N hits.

    Attributes:
        place: two numbers in [0, 1) that choose a point of it; zeros choose its centre.
        salt: `[]` int32, which gives each of a hit's rays its own luck at blended surfaces.
    """

    item: Tensor
    place: tuple[Tensor, Tensor]
    salt: Tensor


def light_and_visibility(
    world: World, surface: Surface, receivers: Receivers, aim: Aim, texels: list[MaskTexel] | None
) -> tuple[Vec3, Vec3]:
    """A light's unshadowed `contribution`, and the share of each channel that gets through."""
    punctual, engine = world.lights.punctual, world.engine
    assert punctual is not None and engine is not None
    light, shadow = _shadow_rays(surface, receivers, punctual, aim)
    traced = shadow.reach > 0
    visibility = Vec3.full(traced, 1.0) * world.transmittance(shadow) * traced
    if engine.masks is None or texels is None:
        return light, visibility
    ceiling = engine.masks.ceiling(texels, punctual, aim.item, visibility.largest() > 0)
    return light, map_tensors(lambda own: own.where(own <= ceiling, ceiling), visibility)


@stage
def _shadow_rays(
    surface: Surface, receivers: Receivers, punctual: Punctual, aim: Aim
) -> tuple[Vec3, Rays]:
    """The contributions, and rays that have a reach wherever one could be seen."""
    disc = punctual.at(receivers.position, aim.item)
    light = contribution(receivers, disc)
    direction, reach = disc.towards(*aim.place, surface.margin)
    # Black adds nothing to a picture, but may to its gradient.
    wanted = receivers.face(direction) & (torch.is_grad_enabled() or light.largest() > 0)
    return light, surface.spawn(direction, reach.clamp(min=TINY).where(wanted, 0.0), aim.salt)
