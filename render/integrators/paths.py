"""The path loop: the light that the surfaces which the camera sees reflect towards it."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from stillray.render.integrators.view import PIXEL_SLOT
from stillray.render.integrators.world import World
from stillray.render.rays.query import Rays
from stillray.render.records import map_tensors, take_rows
from stillray.render.sampling.sequences import SAMPLERS, Stream
from stillray.render.shading.bsdf.stack import bsdf_at
from stillray.render.shading.lights.punctual import Punctual
from stillray.render.shading.media import transmitted
from stillray.render.shading.surface import Cone, Surface
from stillray.render.shading.texture_set import Texels
from stillray.render.stage import attached, stage
from stillray.render.vector import TINY, Vec3, select

_SLOTS_A_BOUNCE = 4
_LEAST_SURVIVAL = 0.05
_NEAR = 3e-3  # of the last segment; fully pinned, rays in a corner have no finite variance
_COMPACT_BELOW = 0.7  # of the paths alive; gathering them costs about a fifth of a bounce


@dataclass(eq=False)
class Lobes:
    """A colour for each way of leaving the guide surface: by its diffuse lobe, or by any other."""

    diffuse: Vec3
    specular: Vec3


@dataclass(eq=False)
class Paths:
    """N paths, each about to follow a ray. A dead one has a ray of no reach and no throughput.

    Attributes:
        seen: the path is still on the guides' walk. Its throughput so far counts as specular.
    """

    rays: Rays
    cone: Cone
    throughput: Lobes
    seen: Tensor


@dataclass(eq=False)
class Bounce:
    """What one scattering event leaves to be settled once its two rays are traced.

    Attributes:
        direct: the light sample's contribution, if its `shadow` ray is clear.
        density, pick: of the BSDF sample, and the random number that chose a light.
        left_diffusely, left_specularly: the new ray leaves the guide surface by that lobe.
        boost: roulette's factor on the throughput, if the world `moves`.
    """

    shadow: Rays
    direct: Lobes
    density: Tensor
    pick: Tensor
    left_diffusely: Tensor
    left_specularly: Tensor
    boost: Tensor | None


@dataclass(eq=False)
class Light:
    """What N paths have gathered, and how far each lobe's ray went, or 0 if it was not sampled."""

    radiance: Lobes
    diffuse_distance: Tensor
    specular_distance: Tensor


@dataclass(frozen=True)
class PathSettings:
    bounces: int
    roulette_after: int
    sampler: str


def trace_paths(
    world: World,
    settings: PathSettings,
    paths: Paths,
    stream: Stream,
    surface: Surface,
    texels: Texels,
    first: int = 0,
) -> Light:
    """Follow paths that have reached `surface`, from bounce `first` on."""
    light = _no_light(paths.seen)
    for bounce in range(first, settings.bounces):
        numbers = _draw(stream, stream.sample.new_full((), bounce), settings.sampler)
        gamble = paths.seen.new_full((), bounce >= settings.roulette_after)
        before = paths, surface, texels
        paths, event = _scatter(paths, world, surface, texels, numbers, gamble)
        transmittance = world.transmittance(event.shadow)
        if world.moves:
            light, paths, surface = _arrive_pinned(
                light, world, before, paths, event, transmittance
            )
        else:
            surface = world.find_surface(paths.rays, paths.cone)
            light = _collect(light, world, paths, event, surface, transmittance)
        del before
        if bounce + 1 == settings.bounces:
            break

        # Counting the living makes a GPU wait, which pays only once roulette thins them.
        if surface.triangle.is_cpu or bounce >= settings.roulette_after:
            rows = (surface.triangle >= 0).nonzero()[:, 0]
            if len(rows) < _COMPACT_BELOW * len(paths.seen):
                return _go_on_with(rows, light, world, settings, paths, stream, surface, bounce + 1)
        texels = world.read_textures(surface, paths.seen)
    return light


def _go_on_with(
    rows: Tensor,
    light: Light,
    world: World,
    settings: PathSettings,
    paths: Paths,
    stream: Stream,
    surface: Surface,
    bounce: int,
) -> Light:
    """`light`, plus what the paths in `rows` gather as a smaller wavefront."""
    if len(rows) == 0:
        return light
    paths, stream, surface = _take(rows, (paths, stream, surface))
    texels = world.read_textures(surface, paths.seen)
    rest = trace_paths(world, settings, paths, stream, surface, texels, bounce)
    return map_tensors(lambda all_, some: all_.index_add(0, rows, some), light, rest)


def start_paths(rays: Rays, cone: Cone) -> Paths:
    """Paths that leave the camera."""
    throughput = Lobes(Vec3.full(rays.reach, 0.0), Vec3.full(rays.reach, 1.0))
    return Paths(rays, cone, attached(throughput), torch.ones_like(rays.reach, dtype=torch.bool))


def _no_light(like: Tensor) -> Light:
    distances = [torch.zeros_like(like, dtype=torch.float32) for _ in range(2)]
    return Light(attached(Lobes(Vec3.full(like, 0.0), Vec3.full(like, 0.0))), *distances)


@stage
def _draw(stream: Stream, bounce: Tensor, sampler: str) -> tuple[Tensor, Tensor]:
    """The first and the second random numbers of a bounce's slots, `[4, N]` each."""
    slots = torch.arange(_SLOTS_A_BOUNCE, dtype=torch.int32, device=bounce.device)
    return SAMPLERS[sampler](stream, (PIXEL_SLOT + 1 + bounce * _SLOTS_A_BOUNCE + slots)[:, None])


@stage
def _take(rows: Tensor, state: tuple[Paths, Stream, Surface]) -> tuple[Paths, Stream, Surface]:
    return take_rows(state, rows)


@stage
def _scatter(
    paths: Paths,
    world: World,
    surface: Surface,
    texels: Texels,
    numbers: tuple[Tensor, Tensor],
    gamble: Tensor,
) -> tuple[Paths, Bounce]:
    """Sample a light and the BSDF at each hit, and play Russian roulette if `gamble`."""
    light_u, bsdf_u, kind, lobe = numbers[0].unbind()
    light_v, bsdf_v, pick, roulette = numbers[1].unbind()
    bsdf = bsdf_at(world.materials, surface, texels, -paths.rays.direction)
    found, paths = surface.triangle >= 0, _dimmed(paths, surface)

    light = world.lights.sample(surface, kind, pick, light_u, light_v)
    response = bsdf.evaluate(light.direction)
    lit = found & (light.density > 0) & (response.density > 0)
    share = world.lights.light_weight(light.density, response.density)
    incoming = light.weight * share.where(lit, 0.0)
    if (absorption := surface.absorption(light.direction)) is not None:
        incoming = incoming * transmitted(absorption, light.reach)
    direct = _carry(paths, response.diffuse * incoming, response.specular * incoming)
    shadow = surface.spawn(light.direction, light.reach.where(lit & _matters(direct), 0.0))

    sample = bsdf.sample(lobe, bsdf_u, bsdf_v)
    kept = _carry(paths, sample.diffuse, sample.specular)
    brightest = (kept.diffuse + kept.specular).largest().detach()
    survival = brightest.clamp(_LEAST_SURVIVAL, 1).where(gamble, 1.0)
    alive = found & sample.valid & (roulette < survival) & _matters(kept)
    boost = alive / survival
    rays, cone = surface.bounce(sample.direction, alive, paths.cone, sample.blur, bsdf.ratio)

    seen = paths.seen & bsdf.clear & sample.onward
    left = paths.seen & ~bsdf.clear & alive & (brightest > 0)  # in the replay too
    by_lobe = left & sample.diffusely, left & ~sample.diffusely
    event = Bounce(shadow, direct, sample.density, pick, *by_lobe, boost if world.moves else None)
    return Paths(rays, cone, Lobes(kept.diffuse * boost, kept.specular * boost), seen), event


def _dimmed(paths: Paths, surface: Surface) -> Paths:
    colors = paths.throughput.diffuse, paths.throughput.specular
    return replace(paths, throughput=Lobes(*map(surface.dimmed, colors)))


def _arrive_pinned(
    light: Light,
    world: World,
    before: tuple[Paths, Surface, Texels],
    paths: Paths,
    event: Bounce,
    transmittance: Tensor,
) -> tuple[Light, Paths, Surface]:
    """Find the next hits and `_collect`, with each lobe's ray pinned to the point that it finds.

    No value changes. A light sample moves with its light, so a BSDF sample must too, or their
    weights would not add up to 1 as they move. And a pinned path meets no crease, so only
    silhouettes are left for `boundaries`. A spike's ray is not free to turn: its hit slides.
    """
    assert event.boost is not None
    by_lobe, scale = event.density > 0, event.boost / event.density.clamp(min=1e-12)
    with torch.no_grad():
        bsdf = bsdf_at(world.materials, *before[1:], -before[0].rays.direction)
    arrived = _dimmed(*before[:2])

    def along(direction: Vec3, jacobian: Tensor) -> Paths:
        turn = select(by_lobe, direction - direction.detach(), 0.0)
        growth = (jacobian / jacobian.detach()).where(by_lobe & (jacobian > 0), 1.0)
        response = bsdf.evaluate(paths.rays.direction.detach() + turn)
        changes = ((one - one.detach()) * scale for one in (response.diffuse, response.specular))
        throughput = map_tensors(
            lambda own, change: own * growth + change, paths.throughput, _carry(arrived, *changes)
        )
        rays = replace(paths.rays, direction=paths.rays.direction + turn)
        return replace(paths, rays=rays, throughput=throughput)

    triangle = world.accelerator.closest(paths.rays).triangle
    plane = world.geometry.fetch(triangle.clamp(min=0))[0]
    found, near = (triangle >= 0) & (plane.area > 1e-15), _NEAR * before[1].distance + TINY
    onward = along(*plane.pinned(paths.rays, found, near.detach()))
    surface = world.find_surface(onward.rays, onward.cone, triangle)
    # A ray passes through a punctual light, so it is pinned there apart.
    surfaces, punctual = world.lights.apart()
    light = _collect(light, replace(world, lights=surfaces), onward, event, surface, transmittance)
    for source in punctual.sources:
        assert isinstance(source, Punctual)
        passing, unlit = along(*source.pinned(paths.rays, event.pick)), 0 * transmittance
        light = _collect(light, replace(world, lights=punctual), passing, event, surface, unlit)
    return light, onward, surface


def _matters(color: Lobes) -> Tensor | bool:
    """Where a ray is worth tracing. Black adds nothing to a picture, but may to its gradient."""
    return torch.is_grad_enabled() or (color.diffuse + color.specular).largest() > 0


def _carry(paths: Paths, diffuse: Vec3, specular: Vec3) -> Lobes:
    """The throughput times a BSDF's two parts. They stay apart only at the guide surface."""
    before, whole = paths.throughput, diffuse + specular
    return Lobes(
        select(paths.seen, before.specular * diffuse, before.diffuse * whole),
        before.specular * select(paths.seen, specular, whole),
    )


@stage
def _collect(
    light: Light, world: World, paths: Paths, event: Bounce, surface: Surface, transmittance: Tensor
) -> Light:
    """Add the light sample that got through, and the light that the BSDF sample ran into."""
    arriving = world.lights.arriving(paths.rays, surface, event.pick, event.density, paths.seen)
    arriving = surface.dimmed(arriving)
    so_far, direct, throughput = light.radiance, event.direct, paths.throughput
    distance = surface.distance.where(surface.triangle >= 0, world.diagonal)
    return Light(
        Lobes(
            so_far.diffuse + direct.diffuse * transmittance + throughput.diffuse * arriving,
            so_far.specular + direct.specular * transmittance + throughput.specular * arriving,
        ),
        distance.where(event.left_diffusely, light.diffuse_distance),
        distance.where(event.left_specularly, light.specular_distance),
    )
