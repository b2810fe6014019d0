"""The path loop: the light that the surfaces which the camera sees reflect towards it."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from stillray.render.integrators.passages import tint_along
from stillray.render.integrators.view import PIXEL_SLOT
from stillray.render.integrators.world import World
from stillray.render.rays.query import Rays
from stillray.render.records import add_rows, map_tensors, take_rows
from stillray.render.sampling.sequences import SAMPLERS, Stream
from stillray.render.shading.bsdf.stack import bsdf_at
from stillray.render.shading.lights.punctual import Punctual
from stillray.render.shading.media import transmitted
from stillray.render.shading.surface import Cone, Passage, Surface
from stillray.render.shading.texture_set import Texels
from stillray.render.stage import attached, stage
from stillray.render.vector import TINY, Vec3, dot, select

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
        matte: the part of the throughput that the last surface reflected diffusely. It is kept
            only until the ray has landed, and only for glow gain or a limit on glossy bounces.
    """

    rays: Rays
    cone: Cone
    throughput: Lobes
    seen: Tensor
    matte: Lobes | None = None


@dataclass(eq=False)
class Bounce:
    """What one scattering event leaves to be settled once its two rays are traced.

    Attributes:
        direct: the light sample's contribution, if its `shadow` ray is clear.
        density, pick: of the BSDF sample, and the random number that chose a light.
        left_diffusely, left_specularly: the new ray leaves the guide surface by that lobe.
        boost: roulette's factor on the throughput, if the world `moves`.
        is_sight: the ray goes through glass or off a perfect mirror, if `Paths.matte` is kept.
    """

    shadow: Rays
    direct: Lobes
    density: Tensor
    pick: Tensor
    left_diffusely: Tensor
    left_specularly: Tensor
    boost: Tensor | None
    is_sight: Tensor | None = None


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
        transmittance = world.transmittance(event.shadow)
        if world.moves:
            light, paths, surface = _arrive_pinned(
                light, world, before, paths, event, transmittance
            )
        else:
            surface = world.find_surface(paths.rays, paths.cone)
            light = _land(light, world, paths, event, surface, transmittance)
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
    found, paths = surface.triangle >= 0, _dimmed(paths, surface)

    light = world.lights.sample(surface, kind, pick, light_u, light_v, bounced, bsdf.normal)
    response = bsdf.evaluate(light.direction)
    lit = found & (light.density > 0) & (response.density > 0)
    share = world.lights.light_weight(light.density, response.density)
    incoming = light.weight * share.where(lit, 0.0)
    if (absorption := surface.absorption(light.direction)) is not None:
        incoming = incoming * transmitted(absorption, light.reach)
    gained = incoming if light.gain is None else incoming * light.gain
    direct = _carry(paths, response.diffuse * gained, response.specular * incoming)
    shadow = surface.spawn(light.direction, light.reach.where(lit & _matters(direct), 0.0))

    sample = bsdf.sample(lobe, bsdf_u, bsdf_v)
    kept = _carry(paths, sample.diffuse, sample.specular)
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
        onward.matte = _carry(paths, sample.diffuse * boost, Vec3.full(boost, 0.0))
        event.is_sight = bsdf.clear | (dot(sample.direction, surface.geometric_normal) < 0)
    return onward, event


@stage
def _without_gloss(paths: Paths, event: Bounce) -> Paths:
    """Paths that go on with what was reflected diffusely. Mirrors and glass stay as they are."""
    spared = event.is_sight
    kept = map_tensors(lambda own, matte: own.where(spared, matte), paths.throughput, paths.matte)
    return replace(paths, throughput=kept, matte=None)


def _dimmed(paths: Paths, surface: Surface) -> Paths:
    colors = paths.throughput.diffuse, paths.throughput.specular
    return replace(paths, throughput=Lobes(*map(surface.dimmed, colors)))


def _arrive_pinned(
    light: Light,
    world: World,
    before: tuple[Paths, Surface, Texels],
    paths: Paths,
    event: Bounce,
    transmittance: Tensor | Vec3,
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
        changes = [(one - one.detach()) * scale for one in (response.diffuse, response.specular)]

        def grown(own: Lobes, diffuse: Vec3, specular: Vec3) -> Lobes:
            change = _carry(arrived, diffuse, specular)
            return map_tensors(lambda one, more: one * growth + more, own, change)

        rays = replace(paths.rays, direction=paths.rays.direction + turn)
        matte = paths.matte and grown(paths.matte, changes[0], Vec3.full(scale, 0.0))
        return replace(paths, rays=rays, throughput=grown(paths.throughput, *changes), matte=matte)

    triangle = world.accelerator.closest(paths.rays).triangle
    plane = world.geometry.fetch(triangle.clamp(min=0))[0]
    found, near = (triangle >= 0) & (plane.area > 1e-15), _NEAR * before[1].distance + TINY
    onward = along(*plane.pinned(paths.rays, found, near.detach()))
    surface = world.find_surface(onward.rays, onward.cone, triangle)
    # A ray passes through a punctual light, so it is pinned there apart.
    punctual = world.lights.punctual
    passing = punctual and along(*punctual.pinned(paths.rays, event.pick))
    return _land(light, world, onward, event, surface, transmittance, passing), onward, surface


def _land(
    light: Light,
    world: World,
    paths: Paths,
    event: Bounce,
    surface: Surface,
    transmittance: Tensor | Vec3,
    passing: Paths | None = None,
) -> Light:
    """`_collect`. Punctual lights go apart if paths are `passing` them, or on a shorter way."""
    lean, punctual = world.for_stages(), world.lights.punctual
    if punctual is None or (passing is None and surface.passage is None):
        return _collect(light, lean, paths, event, surface, transmittance)
    ends, lamps = (replace(lean, lights=part) for part in world.lights.apart())
    light = _collect(light, ends, paths, event, surface, transmittance)
    passing = passing or paths
    if surface.passage is not None:
        tint = tint_along(world, _to_lamps(passing.rays, punctual, event.pick))
        surface = replace(surface, passage=Passage(tint, Vec3.full(event.pick, 0.0), None, None))
    return _collect(light, lamps, passing, event, surface, torch.zeros_like(event.pick))


@stage
def _to_lamps(rays: Rays, punctual: Punctual, pick: Tensor) -> Rays:
    """Rays that end at the light which each tries, or at once if they miss it."""
    disc = punctual.at(rays.origin, punctual.choice.draw(pick))
    chord = rays.direction - disc.axis
    meets = (rays.reach > 0) & (dot(chord, chord) < 2 * disc.versine)
    return replace(rays, reach=disc.distance_along(rays.direction).where(meets, 0.0))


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
    light: Light,
    world: World,
    paths: Paths,
    event: Bounce,
    surface: Surface,
    transmittance: Tensor | Vec3,
) -> Light:
    """Add the light sample that got through, and the light that the BSDF sample ran into."""
    passage, counted = surface.passage, paths.seen
    if passage is not None and passage.sees_skybox is not None:
        counted = counted | passage.sees_skybox
    arriving, gained = world.lights.met(paths.rays, surface, event.pick, event.density, counted)
    arriving = surface.dimmed(arriving)
    if passage is not None:
        arriving = select(paths.seen, arriving, arriving + surface.added())
    so_far, direct, throughput = light.radiance, event.direct, paths.throughput
    if gained is not None and paths.matte is not None:
        gained, matte = surface.dimmed(gained), paths.matte
        so_far = Lobes(
            so_far.diffuse + matte.diffuse * gained, so_far.specular + matte.specular * gained
        )
    distance = surface.distance.where(surface.triangle >= 0, world.diagonal)
    return Light(
        Lobes(
            so_far.diffuse + direct.diffuse * transmittance + throughput.diffuse * arriving,
            so_far.specular + direct.specular * transmittance + throughput.specular * arriving,
        ),
        distance.where(event.left_diffusely, light.diffuse_distance),
        distance.where(event.left_specularly, light.specular_distance),
    )
