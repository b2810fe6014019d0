"""How much of a light reaches a surface: one traced ray, under the ceiling of the light's mask."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from stillray.render.display.srgb import linear_to_srgb
from stillray.render.engine.law import Receivers, contribution
from stillray.render.engine.masks import MaskTexel
from stillray.render.integrators.world import World
from stillray.render.rays.query import LIGHT, Rays
from stillray.render.records import map_tensors
from stillray.render.sampling.sequences import mixed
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


@dataclass(eq=False)
class Shadowed:
    """What came of an `Aim`, in displayed colours.

    Attributes:
        light: its unshadowed `contribution`.
        visibility: the share of that which gets through.
        odds: if the world has `veils`, 1 for a clear ray, with the gradient of that luck's chance.
    """

    light: Vec3
    visibility: Vec3
    odds: Tensor | None


def trace_light(
    world: World, surface: Surface, receivers: Receivers, aim: Aim, texels: list[MaskTexel] | None
) -> Shadowed:
    """Send a shadow ray from each hit. `texels` are the masks' around it, if there are any."""
    punctual, engine = world.lights.punctual, world.engine
    assert punctual is not None
    assert engine is not None
    light, shadow = _shadow_rays(surface, receivers, punctual, aim)
    through, traced = replace(world, veils=None).transmittance(shadow), shadow.reach > 0
    if isinstance(through, Vec3):
        through = map_tensors(linear_to_srgb, through)
    visibility = Vec3.full(traced, 1.0) * through * traced
    if engine.masks is not None and texels is not None:
        ceiling = engine.masks.ceiling(texels, punctual, aim.item, visibility.largest() > 0)
        visibility = map_tensors(lambda own: own.where(own <= ceiling, ceiling), visibility)
    odds = None if world.veils is None else world.clear(shadow.of_kind(LIGHT))
    return Shadowed(light, visibility, odds)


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
    rays = surface.spawn(direction, reach.clamp(min=TINY).where(wanted, 0.0))
    rays.key = None if rays.key is None else mixed(rays.key, aim.salt)
    return light, rays
