"""What rays meet between surfaces: fog, layers and panes, and at the last a skybox."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from stillray.render.rays.query import FAR, LIGHT, MIRRORED, Rays
from stillray.render.records import add_rows, put_rows, take_rows
from stillray.render.shading.surface import Cone, Passage, Surface
from stillray.render.vector import Vec3, select

if TYPE_CHECKING:
    from stillray.render.integrators.world import World


def passage_to(world: World, rays: Rays, cone: Cone, surface: Surface) -> Passage:
    """Of rays that end at `surface`, or escape."""
    found = surface.triangle >= 0
    way = replace(rays, reach=surface.distance.where(found, FAR).where(rays.reach > 0, 0.0))
    tint, glow = _tint_and_glow(world, way, cone, surface.margin)
    inscatter = sees_skybox = None
    if world.skybox is not None:
        sees_skybox = _is_sight(way) & ~found
        if len(rows := sees_skybox.nonzero()[:, 0]):
            own, spread, before = take_rows((rays, cone.spread, tint), rows)
            sky = world.skybox.radiance(own.direction, spread, own.key)
            glow = add_rows(glow, rows, before * sky)
    if world.fog is not None:
        inscatter = Vec3.full(way.reach, 0.0)
        if len(rows := _is_sight(way).nonzero()[:, 0]):
            own = take_rows(way, rows)
            scattered = world.fog.inscatter(own, own.reach, world.transmittance)
            inscatter = put_rows(inscatter, rows, scattered)
        glow = glow + inscatter
    return Passage(tint, glow, inscatter, sees_skybox)


def tint_along(world: World, rays: Rays, margin: Tensor | None = None) -> Vec3:
    """The factor on light from each ray's `reach`, where a surface of this `margin` may lie."""
    zero = torch.zeros_like(rays.reach)
    return _tint_and_glow(world, rays, Cone(zero, zero), zero if margin is None else margin)[0]


def _tint_and_glow(world: World, rays: Rays, cone: Cone, margin: Tensor) -> tuple[Vec3, Vec3]:
    """Without the fog's own light. `margin` is that of the surfaces at the rays' `reach`."""
    tint, glow, sight = Vec3.full(rays.reach, 1.0), Vec3.full(rays.reach, 0.0), _is_sight(rays)
    haze = None if world.fog is None else world.fog.transmittance
    if world.layers is not None:
        seeing = replace(rays, reach=rays.reach.where(sight, 0.0))
        tint, glow = world.layers.overlay(seeing, cone, margin, world.read_textures, haze)
        if rays.kind is not None and world.layers.panes is not None:
            lighting = replace(rays, reach=rays.reach.where(rays.kind == LIGHT, 0.0))
            tint = tint * world.layers.filter(lighting, world.read_textures)
    if haze is not None:
        tint = select(sight, tint * haze(rays, rays.reach), tint)
    return tint, glow


def _is_sight(rays: Rays) -> Tensor:
    return (rays.reach > 0) & (True if rays.kind is None else rays.kind <= MIRRORED)
