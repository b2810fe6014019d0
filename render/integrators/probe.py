"""All that the renderer knows of one pixel, as plain numbers and text."""

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from stillray.errors import ArgumentError
from stillray.render.checks import as_count
from stillray.render.integrators.guides import LEAST_CHAIN, guide_surfaces
from stillray.render.integrators.inspection import Sight, view_of
from stillray.render.integrators.layers import wall_slack
from stillray.render.integrators.light_shares import LightShare, Rgb, light_shares, object_label
from stillray.render.integrators.tracer import PathTracer
from stillray.render.integrators.view import first_rays, view_table
from stillray.render.integrators.wavefronts import Film, wavefronts
from stillray.render.integrators.world import World
from stillray.render.precision import in_float32
from stillray.render.rays.query import FAR, Rays
from stillray.render.sampling.sequences import seed_key
from stillray.render.scene.camera import Camera, checked
from stillray.render.scene.materials import LAYER_KINDS, MATERIAL_SHAPES, Material
from stillray.render.scene.scene import Scene, check_scene
from stillray.render.shading.surface import Cone, Surface
from stillray.render.vector import Vec3, dot

_ALWAYS_TOLD = ("base_color", "roughness", "metallic")
_MOST_SAMPLES = 1 << 16


@dataclass(frozen=True)
class Crossing:
    """A "mirror", "glass", or an "additive", "modulated" or "decal" layer, metres along the ray."""

    kind: str
    object: str
    distance: float


@dataclass(frozen=True, kw_only=True)
class Hit:
    """The surface that the guides describe, where it truly is.

    Attributes:
        triangle: its row in `scene.faces`.
        position, normal: in world space; the shading normal faces the ray.
        depth: as `Frame.depth`, with mirrors unfolded.
        mip_level: of the base colour, or else the first texture; None without any.
        values: the material's here, with textures and wetness; but for three, none at its default.
        textures: their names, by slot.
    """

    object: str
    triangle: int
    position: Rgb
    normal: Rgb
    depth: float
    mip_level: float | None
    material: str
    values: dict[str, Any]
    textures: dict[str, str]


@dataclass(frozen=True, kw_only=True)
class Probe:
    """What the ray through a pixel's centre meets, and what lights it.

    Attributes:
        color, emission, inscatter: as `Frame`'s along that ray, so with all of the bounces.
        surface: None for the sky.
        lights: each one's direct light, the greatest first.
    """

    pixel: tuple[int, int]
    color: Rgb
    emission: Rgb
    inscatter: Rgb
    on_the_way: list[Crossing]
    surface: Hit | None
    lights: list[LightShare]


@torch.no_grad()
@in_float32()
def probe(
    scene: Scene,
    camera: Camera,
    pixel: tuple[int, int],
    *,
    width: int,
    height: int,
    tracer: PathTracer | None = None,
    samples: int = 1024,
) -> Probe:
    """Look into pixel `(x, y)` of one view, through the middle of any lens.

    `samples` are taken of the pixel's colour, and of each light.
    """
    tracer, camera = replace(tracer or PathTracer(), compile=False), checked(camera)
    check_scene(scene)
    if len(camera) != 1:
        raise ArgumentError(f"camera must have one view, not {len(camera)}")
    samples = as_count("samples", samples, 1, _MOST_SAMPLES)
    whole = Film.of(1, width, height, None)
    x, y = as_pixel("pixel", pixel, whole.width, whole.height)
    camera = replace(camera, aperture=torch.zeros_like(camera.aperture)).to(scene.device)
    film = replace(whole, window=(x, y, 1, 1))
    frame = tracer(
        scene, camera, width=width, height=height, spp=samples, jitter=(0, 0), crop=film.window
    )
    names, (scene, world) = _light_names(scene), view_of(tracer, scene, camera)

    keys = scene.faces.new_tensor([seed_key(0)], dtype=torch.int32)
    (wavefront,) = wavefronts(film, keys, range(1), 1)  # the frame's first sample
    views = view_table(camera, frame.jitter, width, height)
    rays, cone = first_rays(world, wavefront.pixels, views, tracer.sampler)
    chain = max(tracer.bounces, LEAST_CHAIN)
    sight = Sight(wavefront.pixels.stream, *guide_surfaces(world, rays, cone, chain))
    found = bool(sight.surface.triangle >= 0)
    buffers = frame.buffers()
    return Probe(
        pixel=(x, y),
        **{name: _plain(buffers[name]) for name in ("color", "emission", "inscatter")},
        on_the_way=list(_crossings(world, scene, rays, cone, chain)),
        surface=_hit(world, scene, sight, float(buffers["depth"])) if found else None,
        lights=light_shares(world, scene, sight, names, samples) if found else [],
    )


def as_pixel(name: str, pixel: Any, width: int, height: int) -> tuple[int, int]:
    """`(x, y)` inside a picture of this size."""
    if isinstance(pixel, str) or not isinstance(pixel, Collection) or len(pixel) != 2:
        raise ArgumentError(f"{name} must be a pixel's [x,y], not {pixel!r}")
    x, y = pixel.tolist() if isinstance(pixel, Tensor) else pixel
    return as_count(f"{name} x", x, 0, width - 1), as_count(f"{name} y", y, 0, height - 1)


def _light_names(scene: Scene) -> list[str]:
    """Those of the `staged` scene's lights."""
    flags = zip(scene.lights.is_sun.tolist(), (scene.lights.inner_angle < 180).tolist())
    kinds = ["sun" if is_sun else "spot" if has_cone else "point" for is_sun, has_cone in flags]
    names = [f"light {row} ({kind})" for row, kind in enumerate(kinds)]
    return names if scene.flashlight is None else [*names, "flashlight"]


def _crossings(
    world: World, scene: Scene, rays: Rays, cone: Cone, chain: int
) -> Iterator[Crossing]:
    """The guides' walk, cut short at each length in turn."""
    gone, leg = 0.0, rays
    surface = guide_surfaces(world, rays, cone, 0)[0]
    for length in range(1, chain + 2):
        yield from _layers(world, scene, leg, surface, gone)
        beyond, _, back, _ = guide_surfaces(world, rays, cone, min(length, chain))
        if beyond.triangle == surface.triangle and beyond.distance == surface.distance:
            return
        gone += float(surface.distance)
        kind = "mirror" if dot(back, surface.geometric_normal) < 0 else "glass"
        yield Crossing(kind, _owner(scene, surface.triangle), gone)
        leg, surface = surface.spawn(-back, rays.reach), beyond


def _layers(
    world: World, scene: Scene, rays: Rays, end: Surface, gone: float
) -> Iterator[Crossing]:
    """Those that show along one ray to its `end`, which starts so many metres from the eye."""
    if (layers := world.layers) is None or layers.overlays is None:
        return
    rays = replace(rays, reach=end.distance.where(end.triangle >= 0, FAR), kind=end.kind)
    for _, triangle in layers.overlays.crossings(rays, wall_slack(rays.reach, end.margin)):
        plane, _, material = world.geometry.fetch(triangle)
        distance, *weights = plane.meet(rays)
        is_hole = layers.cutouts is not None and layers.cutouts.opacity(triangle, *weights) == 0
        is_hidden = layers.hidden is not None and layers.hidden[triangle] & rays.from_camera()
        if not (is_hole or is_hidden):
            kind = LAYER_KINDS[int(layers.kinds[material].argmax())]
            yield Crossing(kind, _owner(scene, triangle), gone + float(distance))


def _hit(world: World, scene: Scene, sight: Sight, depth: float) -> Hit:
    surface, level = sight.surface, float(sight.mip_level(world))
    row = int(surface.material)
    return Hit(
        object=_owner(scene, surface.triangle),
        triangle=int(surface.triangle),
        position=_plain(surface.position),
        normal=_plain(sight.bsdf(world).normal),
        depth=depth,
        mip_level=None if math.isnan(level) else level,
        material=f"material {row} {scene.materials.names[row]!r}".removesuffix(" ''"),
        values=_values(world, scene, sight),
        textures=dict(scene.materials.textures[row]),
    )


def _values(world: World, scene: Scene, sight: Sight) -> dict[str, Any]:
    surface, usual = sight.surface, Material()
    glow = world.read_textures(surface, surface.triangle >= 0, ("emission",)).get("emission", 1.0)
    here = dict(vars(world.materials.parameters(surface, sight.texels)))
    here["emission"] = world.materials.glow(surface.material, surface.front, surface.color) * glow
    values = {}
    for name in MATERIAL_SHAPES:
        own = here.get(name)
        value = _plain(
            getattr(scene.materials, name)[int(surface.material)] if own is None else own
        )
        if name in _ALWAYS_TOLD or value != _plain(torch.tensor(getattr(usual, name))):
            values[name] = value
    if (water := sight.texels.get("water")) is not None:
        values |= dict(zip(("soaked", "film", "puddle"), _plain(water)))
    return values


def _owner(scene: Scene, triangle: Tensor) -> str:
    return object_label(scene, int(scene.object_ids[triangle]))


def _plain(value: Tensor | Vec3) -> Any:
    """One number or flag, or a tuple of several."""
    numbers = (value.stack() if isinstance(value, Vec3) else value).flatten().tolist()
    return tuple(numbers) if len(numbers) > 1 else numbers[0]
