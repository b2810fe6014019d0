"""Each light's part in the direct light at one point, and what keeps the rest from it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from stillray.render.display.luminance import luminance
from stillray.render.engine.shading import lights_visibility, unshadowed_lights
from stillray.render.integrators.inspection import Sight
from stillray.render.integrators.layers import wall_slack
from stillray.render.integrators.view import PIXEL_SLOT
from stillray.render.integrators.world import World
from stillray.render.rays.query import LIGHT, Rays
from stillray.render.records import take_rows
from stillray.render.sampling.distribution import Distribution
from stillray.render.sampling.sequences import ray_key, sobol
from stillray.render.scene.scene import Scene
from stillray.render.shading.lights.emitters import Emitters
from stillray.render.shading.lights.source import LightSample
from stillray.render.vector import Vec3

Rgb = tuple[float, float, float]

_ALL = 1 - 1e-4  # of a light; rounding may take the rest


@dataclass(frozen=True, kw_only=True)
class LightShare:
    """One light, glowing object or sky, as it lights a probed point.

    Attributes:
        light, unshadowed: the linear RGB that it adds to the pixel, and would with nothing in its
            way. Under engine lighting these are terms of the displayed sum, before the clamp.
        share: of the luminance that all of them add.
        passed: the luminance of `light` over that of `unshadowed`; 0 if both are black.
        state: "clear", "blocked", "partly blocked", "tinted", or "none" if it sends nothing here.
        obstacle: the object that takes most of what is lost.
    """

    name: str
    light: Rgb
    unshadowed: Rgb
    share: float
    passed: float
    state: str
    obstacle: str | None


@dataclass(eq=False)
class _Beam:
    """N shadow rays to one light, with the light that each stands for and its share that passes."""

    name: str
    rays: Rays | None
    unshadowed: Vec3
    clear: Vec3


def light_shares(
    world: World, scene: Scene, sight: Sight, names: list[str], samples: int
) -> list[LightShare]:
    """For the one hit of a `sight`, greatest first. `names` are those of `scene.lights`."""
    if world.engine is None:
        beams = _beams(world, scene, _repeated(sight, samples), names)
    else:
        beams = _engine_beams(world, sight, names)
    found = [_summed(beam, world, scene) for beam in beams]
    total = sum(_luminance(one.light) for one in found) or 1.0
    found = [replace(one, share=_luminance(one.light) / total) for one in found]
    return sorted(found, key=lambda one: (-one.share, -_luminance(one.unshadowed)))


def object_label(scene: Scene, index: int) -> str:
    """Its index too, since a name may be empty or shared."""
    return f"object {index} {scene.object_names[index]!r}".removesuffix(" ''")


def _repeated(sight: Sight, count: int) -> Sight:
    """The same hit, with random numbers and luck at blended surfaces of each copy's own."""
    index = torch.arange(count, dtype=torch.int32, device=sight.stream.sample.device)
    sight = take_rows(sight, torch.zeros_like(index))
    stream = replace(sight.stream, sample=index)
    key = None if sight.surface.key is None else ray_key(stream)
    return replace(sight, stream=stream, surface=replace(sight.surface, key=key))


def _beams(world: World, scene: Scene, sight: Sight, names: list[str]) -> Iterator[_Beam]:
    bsdf = sight.bsdf(world)
    for name, light in _samples(world, scene, sight, bsdf.normal, names):
        unshadowed, rays = sight.reflected(bsdf, light)
        yield _Beam(name, rays, unshadowed, Vec3.full(rays.reach, 1.0) * world.transmittance(rays))


def _samples(
    world: World, scene: Scene, sight: Sight, normal: Vec3, names: list[str]
) -> Iterator[tuple[str, LightSample]]:
    """Each light's own samples, so that a weak one is known as well as a strong one."""
    surface, lights = sight.surface, world.lights
    (u, v), (pick, _) = (sobol(sight.stream, PIXEL_SLOT + slot) for slot in (1, 2))
    if (punctual := lights.punctual) is not None:
        for row, name in enumerate(names):
            item, sure = torch.full_like(surface.triangle, row), torch.ones_like(u)
            yield name, punctual.sample_of(item, sure, surface, u, v, normal)
    for emitters in (one for one in lights.sources if isinstance(one, Emitters)):
        owners = scene.object_ids[emitters.triangles[: len(emitters.choice.edges) - 1]]
        for owner in owners.unique().tolist():
            rows = (owners == owner).nonzero()[:, 0]
            choice = Distribution.of(emitters.powers[rows])
            item = choice.draw(u)
            place = choice.rest(u, item, pick), v
            light = emitters.sample_of(rows[item], choice.chance(item), surface, *place)
            yield f"glow of {object_label(scene, owner)}", light
    if lights.sky is not None:
        yield "sky", lights.sky.sample(surface, pick, u, v)


def _engine_beams(world: World, sight: Sight, names: list[str]) -> Iterator[_Beam]:
    """One ray to each light's centre."""
    engine, surface, zero = world.engine, sight.surface, torch.zeros_like(sight.surface.margin)
    assert engine is not None
    if (punctual := world.lights.punctual) is not None:
        lights = unshadowed_lights(world, surface, sight.texels, sight.view)
        for row, clear in enumerate(lights_visibility(world, surface)):
            disc = punctual.at(surface.position, torch.full_like(surface.triangle, row))
            rays = surface.spawn(*disc.towards(zero, zero, surface.margin), salt=row)
            yield _Beam(names[row], rays, Vec3.of(lights[row]), Vec3.of(clear))
    if engine.zones is not None:
        is_character = engine.characters is not None and bool(engine.characters[surface.triangle])
        ambient = engine.ambient_at(surface) * (1.0 if is_character else 0.5)
        yield _Beam("ambient", None, ambient, Vec3.full(zero, 1.0))


def _summed(beam: _Beam, world: World, scene: Scene) -> LightShare:
    whole, arrives = beam.unshadowed.stack(), (beam.unshadowed * beam.clear).stack()
    light, unshadowed = (tuple(one.double().mean(dim=0).tolist()) for one in (arrives, whole))
    passed = _luminance(light) / (_luminance(unshadowed) or 1.0)
    state, obstacle = "clear" if any(unshadowed) else "none", None
    if beam.rays is not None and any(unshadowed) and passed < _ALL:
        lost = (whole - arrives).sum(dim=1)
        stopped = bool(((lost > 0) & (beam.clear.largest() == 0)).any())
        obstacle = _obstacle(world, scene, beam.rays, lost)
        state = "partly blocked" if stopped or obstacle is None else "tinted"
        state, obstacle = state if any(light) else "blocked", obstacle or "its shadow mask"
    return LightShare(
        name=beam.name,
        light=light,
        unshadowed=unshadowed,
        share=0.0,
        passed=passed,
        state=state,
        obstacle=obstacle,
    )


def _obstacle(world: World, scene: Scene, rays: Rays, lost: Tensor) -> str | None:
    """Each ray's loss `[N]` is put down to what stops it, or else to the pane that takes most."""
    culprit = world.accelerator.closest(rays.of_kind(LIGHT)).triangle
    culprit = culprit.where(culprit >= 0, _darkest_pane(world, rays))
    blamed = (culprit >= 0) & (lost > 0)
    if not blamed.any():
        return None
    losses = scene.object_ids[culprit[blamed]].cpu().bincount(lost[blamed].cpu())
    return object_label(scene, int(losses.argmax()))


def _darkest_pane(world: World, rays: Rays) -> Tensor:
    """`[N]`: along each ray, the triangle at which the panes' filter drops most; or -1."""
    darkest = torch.full_like(rays.reach, -1, dtype=torch.int32)
    if world.layers is None or (panes := world.layers.panes) is None:
        return darkest
    left, most = torch.ones_like(rays.reach), torch.zeros_like(rays.reach)
    for rows, triangle in panes.crossings(rays):
        own = take_rows(rays, rows)
        plane = world.geometry.fetch(triangle)[0]
        distance = plane.meet(own)[0]
        own.reach = distance + wall_slack(distance, plane.margin())
        beyond = world.layers.filter(own, world.read_textures).mean()
        drop, left[rows] = left[rows] - beyond, beyond
        darkest[rows] = triangle.where(drop > most[rows], darkest[rows])
        most[rows] = drop.maximum(most[rows])
    return darkest


def _luminance(color: Rgb) -> float:
    return float(luminance(torch.tensor(color, dtype=torch.float64).view(3, 1, 1)))
