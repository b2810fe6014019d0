"""From a ray of light back to the film, by way of some surfaces that reflect it."""

from dataclasses import dataclass

import torch
from torch import Tensor

from stillray.render.boundaries.job import Job
from stillray.render.integrators.film import mean_rows
from stillray.render.integrators.passages import tint_along
from stillray.render.integrators.view import Lens
from stillray.render.rays.masks import ignores
from stillray.render.rays.query import CAMERA, FAR, LIGHT, Rays
from stillray.render.sampling.sequences import Stream
from stillray.render.shading.bsdf.mixture import Response
from stillray.render.shading.bsdf.stack import bsdf_at
from stillray.render.shading.surface import Cone, Surface
from stillray.render.shading.texture_set import Texels
from stillray.render.vector import Vec3, dot, length, select

_LEAST_COSINE = 1e-3
_FIRST_SLOT = 8


@dataclass(eq=False)
class Arrival:
    """Where N rays' light lands on the film, for a unit of radiance, solid angle and cross-section.

    Attributes:
        gain: RGB, what that adds to the loss.
        size: what it adds to the picture, roughly, whatever the loss.
    """

    view: Tensor
    x: Tensor
    y: Tensor
    gain: Vec3
    size: Tensor


def thin_cone(like: Tensor) -> Cone:
    """One that reads textures at full size."""
    return Cone(torch.zeros_like(like), torch.zeros_like(like))


def carry_to_film(
    job: Job, stream: Stream, surface: Surface, source: Vec3, depth: int, gain: Tensor | None = None
) -> Arrival:
    """Follow light that reaches hits from the direction `source`, to be reflected `depth` times.

    Only lobes reflect it. A spike's ray cannot be aimed at the camera, and its hit is not pinned.
    `gain` multiplies what the first hits reflect diffusely.
    """
    world, carried = job.world, Vec3.full(surface.distance, 1.0)
    blurry = torch.zeros_like(surface.front)
    texels = world.read_textures(surface, blurry)
    for bounce in range(depth - 1):
        (u, v), (pick, _) = (job.draw(stream, _FIRST_SLOT + 2 * bounce + k) for k in (0, 1))
        # The BSDF is not quite reciprocal, so it is evaluated as the camera's paths do.
        sample = bsdf_at(world.materials, surface, texels, source).sample(pick, u, v)
        response, alive = _reflect(job, surface, texels, source, sample.direction, gain)
        alive &= sample.density > 0
        weight = (response.diffuse + response.specular) / sample.density.clamp(min=1e-12)
        carried, source = select(alive, carried * weight, 0.0), -sample.direction
        rays = surface.spawn(sample.direction, torch.where(alive, FAR, 0.0), salt=2)
        surface, gain = world.find_surface(rays.of_kind(LIGHT), thin_cone(u)), None
        texels = world.read_textures(surface, blurry)

    views = job.render.film.views
    view = (job.draw(stream, _FIRST_SLOT - 1)[0] * views).int().clamp(max=views - 1)
    lens = Lens.of(job.views, view)
    x, y, w, ahead = lens.homogeneous(surface.position)
    offset = select(lens.parallel > 0, lens.back * ahead, lens.eye - surface.position)
    distance = length(offset)
    response, shows = _reflect(job, surface, texels, source, offset / distance, gain)
    column, inside = job.column(view, x / w, y / w)
    shows &= inside & (ahead > 0)
    if world.masks is not None:
        shows &= ignores(world.masks[surface.triangle], CAMERA) == 0
    sight = surface.spawn(offset / distance, distance.where(shows, 0.0)).of_kind(CAMERA)
    clear = world.clear(sight)
    if world.has_passages:  # from the eye, so that a decal on the surface counts
        from_eye = Rays(surface.position + offset, -sight.direction, sight.reach, sight.key)
        carried = carried * tint_along(world, from_eye, surface.margin)
    pixels = lens.focal[0] * lens.focal[1] * distance / (ahead * w * w)  # a square metre, head-on
    carried = carried * (pixels * clear * views).where(shows, 0.0)
    diffuse, specular = (
        select(shows, carried * lobe, 0.0) for lobe in (response.diffuse, response.specular)
    )
    gains = [Vec3(*job.upstream[mean_rows(name), column]) for name in ("diffuse", "specular")]
    added = diffuse * gains[0] + specular * gains[1]
    return Arrival(view, x / w, y / w, added, (diffuse + specular).mean())


def _reflect(
    job: Job, surface: Surface, texels: Texels, source: Vec3, view: Vec3, gain: Tensor | None
) -> tuple[Response, Tensor]:
    """The response per cross-section of the two rays, not per area, and where there is any."""
    response = bsdf_at(job.world.materials, surface, texels, view).evaluate(source)
    leaving, arriving = (dot(surface.geometric_normal, one) for one in (view, source))
    ratio = leaving / arriving.clamp(min=_LEAST_COSINE)
    matte = ratio if gain is None else ratio * gain
    scaled = Response(response.diffuse * matte, response.specular * ratio, response.density)
    return scaled, (surface.triangle >= 0) & (leaving > 0)
