"""Edges that come between a path's vertices: shadows of direct and of indirect light.

A sample is a line that grazes an edge (Zhang et al. 2020). Light comes along it from one end, and
goes on from the other to the film. The edge cuts it off as fast as it moves across the line.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from stillray.render.boundaries.edges import Wedges
from stillray.render.boundaries.importance import Arrival, carry_to_film, thin_cone
from stillray.render.boundaries.job import Job
from stillray.render.integrators.paths import start_paths, trace_paths
from stillray.render.integrators.view import Lens
from stillray.render.rays.masks import ignores
from stillray.render.rays.query import FAR, LIGHT, Rays
from stillray.render.records import map_tensors, take_rows
from stillray.render.sampling.distribution import Distribution
from stillray.render.sampling.sequences import Stream, mixed, ray_key
from stillray.render.shading.lights.punctual import Punctual
from stillray.render.shading.lights.source import Source
from stillray.render.shading.surface import Cone, Surface
from stillray.render.vector import Vec3, cross, dot, length

_SAMPLES_A_PATH = 2  # at the first depth, and half as many at each further one
_LEAST_SAMPLES = 512
_PILOT_SHARE = 0.25
_TOUCHING = 8.0  # margins


@dataclass(eq=False)
class _Spot:
    position: Vec3
    margin: Tensor


@dataclass(eq=False)
class _Lines:
    """N lines that graze edges, each at a `share` of the way along its own.

    Attributes:
        direction: towards the light.
        outward: the unit normal to the line and the edge, away from the faces.
        weight: the radiance if the light is direct, times the sine to the edge and its length,
            over the direction's density.
        gain: a `LightSample`'s.
    """

    edge: Tensor
    share: Tensor
    stream: Stream
    direction: Vec3
    reach: Tensor
    outward: Vec3
    weight: Vec3
    gain: Tensor | None


def shadow_terms(job: Job, depth: int, indirect: bool) -> Iterator[Tensor]:
    """The terms of the rays that leave a path's vertex number `depth`, a wavefront at a time."""
    with torch.no_grad():
        wedges = job.edges.at(job.world.geometry.vertices)
        prior = length(wedges.span) * wedges.opening()
    count = max(math.ceil(job.paths * _SAMPLES_A_PATH / 2 ** (depth - 1)), _LEAST_SAMPLES)
    sources: list[Source | None] = [*job.world.lights.sources, *[None] * indirect]
    for kind, source in enumerate(sources):
        choice = _guided(job, f"pilot {depth} {kind}", source, depth, prior, count)
        for stream in job.streams(f"shadows {depth} {kind}", count):
            with torch.no_grad():
                lines, surface, arrival = _trace(job, stream, source, depth, choice)
                rate = dot(lines.weight, arrival.gain) / choice.chance(lines.edge) / count
            if len(rate):
                yield -(rate * _advance(job, lines, surface, arrival, source, depth)).sum()


@torch.no_grad()
def _guided(
    job: Job, purpose: str, source: Source | None, depth: int, prior: Tensor, count: int
) -> Distribution:
    """Half by the edges' size, and half by the root mean square of what a few samples found.

    Most edges cast no shadow that the camera sees. The loss has no say, so that the gradient stays
    linear in it.
    """
    choice, squares = Distribution.of(prior), torch.zeros_like(prior, dtype=torch.float64)
    for stream in job.streams(purpose, math.ceil(count * _PILOT_SHARE)):
        lines, _, arrival = _trace(job, stream, source, depth, choice)
        found = (lines.weight.mean() * arrival.size).double()
        squares.index_add_(0, lines.edge, found.square() / choice.chance(lines.edge))
    learned = squares.sqrt()
    return Distribution.of(prior / prior.sum() + learned / learned.sum().clamp(min=1e-300))


def _trace(
    job: Job, stream: Stream, source: Source | None, depth: int, choice: Distribution
) -> tuple[_Lines, Surface, Arrival]:
    """The lines whose light reaches the film, their hits on the camera's side, and its landing.

    Their weights hold the radiance now. Without a `source`, it is what a surface reflects.
    """
    world, lines = job.world, _graze(job, stream, source, choice)
    wedges = job.edges.at(world.geometry.vertices, lines.edge)
    surface = world.find_surface(*_ray(job, lines, wedges, -1))
    is_open = (surface.triangle >= 0) & ~_touches(surface, wedges.point(lines.share), wedges)
    lines, wedges, surface = take_rows((lines, wedges, surface), is_open.nonzero()[:, 0])
    arrival = carry_to_film(job, lines.stream, surface, lines.direction, depth, lines.gain)
    if surface.passage is not None:
        lines.weight = lines.weight * surface.passage.tint
    if isinstance(source, Punctual):
        spot, (pick, _) = wedges.point(lines.share), job.draw(lines.stream, 2)
        lines.weight = lines.weight * source.beyond(spot, surface, lines.direction, pick)
    rows = (arrival.size > 0).nonzero()[:, 0]
    lines, wedges, surface, arrival = take_rows((lines, wedges, surface, arrival), rows)

    rays, cone = _ray(job, lines, wedges, 1)
    if source is not None or not len(rows):
        lines.weight = lines.weight * world.transmittance(rays)
    else:
        beyond, paths = world.find_surface(rays, cone), start_paths(rays, cone)
        paths.seen = ~paths.seen
        settings = replace(job.render.settings, bounces=job.render.settings.bounces - depth)
        texels = world.read_textures(beyond, paths.seen)
        light = trace_paths(world, settings, paths, lines.stream, beyond, texels).radiance
        is_open = ~_touches(beyond, wedges.point(lines.share), wedges)
        lines.weight = lines.weight * light.specular * is_open
    if job.cutouts is not None:
        triangle = job.edges.triangle[lines.edge]
        _, *weights = world.geometry.fetch(triangle)[0].meet(
            replace(rays, origin=wedges.point(lines.share))
        )
        lines.weight = lines.weight * job.cutouts.opacity(triangle, *weights)
    return lines, surface, arrival


def _graze(job: Job, stream: Stream, source: Source | None, choice: Distribution) -> _Lines:
    """Of lines through edges, towards a source or anywhere, those that graze."""
    (u, dither), (pick, _) = job.draw(stream, 0), job.draw(stream, 2)
    edge = choice.draw(u)
    share, wedges = choice.rest(u, edge, dither), job.edges.at(job.world.geometry.vertices, edge)
    if source is None:
        direction, reach = wedges.grazing(*job.draw(stream, 1)), torch.full_like(u, FAR)
        weight, gain = Vec3.full(u, 4.0) * wedges.opening(), None
    else:
        spot = _Spot(wedges.point(share), wedges.margin())
        sample = source.sample(spot, pick, *job.draw(stream, 1))
        direction, reach = sample.direction, sample.reach.where(sample.density > 0, 0.0)
        weight, gain = sample.weight, sample.gain
    outward, grazes = wedges.across(direction)
    weight = weight * length(cross(wedges.span, direction))
    if (masks := job.world.masks) is not None:
        grazes = grazes & (ignores(masks[job.edges.triangle[edge]], LIGHT) == 0)
    lines = _Lines(edge, share, stream, direction, reach, outward, weight, gain)
    return take_rows(lines, (grazes & (reach > 0) & (weight.largest() > 0)).nonzero()[:, 0])


def _ray(job: Job, lines: _Lines, wedges: Wedges, way: int) -> tuple[Rays, Cone]:
    """From just outside the edge: towards the light if `way` is 1, and away from it if -1."""
    origin = wedges.point(lines.share) + lines.outward * wedges.margin()
    reach = lines.reach if way > 0 else torch.full_like(lines.reach, FAR)
    key = mixed(ray_key(lines.stream), way) if job.world.blends else None
    return Rays(origin, lines.direction * way, reach, key).of_kind(LIGHT), thin_cone(reach)


def _touches(surface: Surface, point: Vec3, wedges: Wedges) -> Tensor:
    """Whether an edge's point lies in the plane that its line meets, with no room for light."""
    height = dot(point - surface.position, surface.geometric_normal).abs()
    return height < _TOUCHING * (wedges.margin() + surface.margin)


def _advance(
    job: Job, lines: _Lines, surface: Surface, arrival: Arrival, source: Source | None, depth: int
) -> Tensor:
    """`[N]` metres whose gradient is how fast each edge moves outward, across its moving line.

    The line's ends move as the paths' interior has them move: a first hit slides along the
    camera's ray, and the rest are pinned to their triangles and lights.
    """
    world, wedges = job.world, job.edges.at(job.world.geometry.vertices, lines.edge)
    plane, point = world.geometry.fetch(surface.triangle)[0], wedges.point(lines.share)
    if depth == 1:
        sight, _ = Lens.of(job.views, arrival.view).rays((arrival.x, arrival.y), (0.0, 0.0))
        start = sight.origin + sight.direction * plane.meet(sight)[0]
    else:
        start = plane.point(*surface.weights)
    start = surface.position + (start - start.detach())
    still = map_tensors(Tensor.detach, wedges)
    if source is None:
        onward = _ray(job, lines, still, 1)[0]
        triangle = world.accelerator.closest(onward).triangle
        far = world.geometry.fetch(triangle.clamp(min=0))[0]
        direction, _ = far.pinned(replace(onward, origin=start), triangle >= 0)
    else:
        spot, (pick, _) = _Spot(point.detach(), still.margin()), job.draw(lines.stream, 2)
        sample = source.sample(spot, pick, *job.draw(lines.stream, 1))
        direction = source.follow(start, spot, sample, pick)
    return dot(lines.outward, point - start - direction * surface.distance)
