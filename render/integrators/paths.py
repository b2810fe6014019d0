"""The path loop: the light that the surfaces which the camera sees reflect towards it."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from stillray.render.integrators.landing import arrive_pinned, land
from stillray.render.integrators.path_state import Bounce, Light, Lobes, Paths, carry, dimmed_by
from stillray.render.integrators.view import PIXEL_SLOT
from stillray.render.integrators.world import World
from stillray.render.rays.query import Rays
from stillray.render.records import add_rows, map_tensors, take_rows
from stillray.render.sampling.sequences import SAMPLERS, Stream
from stillray.render.shading.bsdf.stack import bsdf_at
from stillray.render.shading.lights.aiming import aimed
from stillray.render.shading.media import transmitted
from stillray.render.shading.surface import Cone, Surface
from stillray.render.shading.texture_set import Texels
from stillray.render.stage import attached, stage
from stillray.render.vector import Vec3, dot

_SLOTS_A_BOUNCE = 4
_LEAST_SURVIVAL = 0.05
_COMPACT_BELOW = 0.7  # of the paths alive; gathering them costs about a fifth of a bounce


@dataclass(frozen=True)
class PathSettings:
    bounces: int
    roulette_after: int
    sampler: str
    glossy_bounces: int | None = None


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
        is_dull = settings.glossy_bounces is not None and bounce >= settings.glossy_bounces
        bounced = bounce > 0 and world.lights.crowd is not None  # a flag compiles anew
        paths, event = _scatter(
            paths, world.for_stages(), surface, texels, numbers, gamble, bounced, is_dull
        )
        if world.lights.crowd is not None and (punctual := world.lights.punctual) is not None:
            event.pick, event.aim = aimed(punctual, paths.rays, event.density == 0, event.pick)
        transmittance = world.transmittance(event.shadow)
        if world.moves:
            light, paths, surface = arrive_pinned(light, world, before, paths, event, transmittance)
        else:
            surface = world.find_surface(paths.rays, paths.cone)
            light = land(light, world, paths, event, surface, transmittance)
        del before
        paths = _without_gloss(paths, event) if is_dull else replace(paths, matte=None)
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
    return add_rows(light, rows, rest)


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
    bounced: bool = False,
    keeps_matte: bool = False,
) -> tuple[Paths, Bounce]:
    """Sample a light and the BSDF at each hit, and play Russian roulette if `gamble`."""
    light_u, bsdf_u, kind, lobe = numbers[0].unbind()
    light_v, bsdf_v, pick, roulette = numbers[1].unbind()
    bsdf = bsdf_at(world.materials, surface, texels, -paths.rays.direction)
    found, paths = surface.triangle >= 0, dimmed_by(paths, surface)

    light = world.lights.sample(surface, kind, pick, light_u, light_v, bounced, bsdf.normal)
    response = bsdf.evaluate(light.direction)
    lit = found & (light.density > 0) & (response.density > 0)
    share = world.lights.light_weight(light.density, response.density)
    incoming = light.weight * share.where(lit, 0.0)
    if (absorption := surface.absorption(light.direction)) is not None:
        incoming = incoming * transmitted(absorption, light.reach)
    gained = incoming if light.gain is None else incoming * light.gain
    direct = carry(paths, response.diffuse * gained, response.specular * incoming)
    shadow = surface.spawn(light.direction, light.reach.where(lit & _matters(direct), 0.0))

    sample = bsdf.sample(lobe, bsdf_u, bsdf_v)
    kept = carry(paths, sample.diffuse, sample.specular)
    brightest = (kept.diffuse + kept.specular).largest().detach()
    survival = brightest.clamp(_LEAST_SURVIVAL, 1).where(gamble, 1.0)
    alive = found & sample.valid & (roulette < survival) & _matters(kept)
    boost = alive / survival
    rays, cone = surface.bounce(
        sample.direction, alive, paths.cone, sample.blur, bsdf.ratio, sample.density
    )

    seen = paths.seen & bsdf.clear & sample.onward
    left = paths.seen & ~bsdf.clear & alive & (brightest > 0)  # in the replay too
    by_lobe = left & sample.diffusely, left & ~sample.diffusely
    event = Bounce(shadow, direct, sample.density, pick, *by_lobe, boost if world.moves else None)
    onward = Paths(rays, cone, Lobes(kept.diffuse * boost, kept.specular * boost), seen)
    if keeps_matte or light.gain is not None:
        onward.matte = carry(paths, sample.diffuse * boost, Vec3.full(boost, 0.0))
        event.is_sight = bsdf.clear | (dot(sample.direction, surface.geometric_normal) < 0)
    return onward, event


@stage
def _without_gloss(paths: Paths, event: Bounce) -> Paths:
    """Paths that go on with what was reflected diffusely. Mirrors and glass stay as they are."""
    spared = event.is_sight
    kept = map_tensors(lambda own, matte: own.where(spared, matte), paths.throughput, paths.matte)
    return replace(paths, throughput=kept, matte=None)


def _matters(color: Lobes) -> Tensor | bool:
    """Where a ray is worth tracing. Black adds nothing to a picture, but may to its gradient."""
    return torch.is_grad_enabled() or (color.diffuse + color.specular).largest() > 0
