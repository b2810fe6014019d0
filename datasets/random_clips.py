"""Clips of random scenes, each fixed by a seed and a recipe."""

import math
import os
import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from typing import Any

import torch

from stillray.datasets.camera_paths import FPS, frame_times
from stillray.datasets.clips import MOST_SEED, frame_seeds, half_of, render_clip
from stillray.datasets.compact import Clip, clip_of_pairs
from stillray.datasets.random_scenes.generator import random_scene
from stillray.errors import ArgumentError
from stillray.render import Camera, PathTracer, Scene
from stillray.render.checks import as_count, as_device, as_number, check_choice
from stillray.render.display.luminance import luminance
from stillray.render.integrators.render_pass import Progress
from stillray.render.integrators.tracer import MOST_SPP
from stillray.render.integrators.wavefronts import Film
from stillray.render.shading.lights.profiles import LIGHTINGS

JITTERS = ("center", "moving", "free")

SCENE_BITS = 56
"""A seed's bits that a redrawn scene keeps. Those above count the redraws."""

MOST_PIXELS = 1 << 27
"""In all frames and versions of a clip, which is rendered whole, at about 500 bytes a pixel."""

_ATTEMPTS = 32
_UPSCALING_RATIOS = (1.0, 1.0, 1.5, 2.0)
_PROBE_PIXELS, _PROBE_SPP = 16, 16
_LEAST_LIT_SHARE = 0.3
_BLACK = 0.01  # of a view's mean reflected light


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """What kind of clips to make. Each clip draws one of `spp`, `bounces` and `jitter`, if lists.

    Attributes:
        versions: independent noisy renders of each frame.
        reference_spp: an even number, since a reference is rendered in two halves.
        jitter: "center" sends every sample through its pixel's centre; "moving" through a new
            offset each frame, as under a temporal resolve, and half the time with the mip bias of
            upscaling; "free" draws each sample's own place. The reference does the same.
        zoom: a factor that narrows the view, or the range in which each clip draws one. A small
            picture is then like a crop of a larger one.
        materials, assets: `random_scene`'s.
        game: the share of the clips whose scenes have games' features.
        lighting: the law by which those are lit, or a list to draw from; None is the tracer's.
            It needs a `game` above 0.
    """

    width: int = 128
    height: int = 128
    frames: int = 8
    fps: float = FPS
    versions: int = 2
    spp: int | Sequence[int] = 1
    reference_spp: int = 256
    bounces: int | Sequence[int] = 3
    jitter: str | Sequence[str] = ("center", "center", "moving", "free")
    zoom: float | Sequence[float] = (1.0, 4.0)
    materials: str = "all"
    assets: Any = None
    game: float = 0.0
    lighting: str | Sequence[str] | None = None

    def __post_init__(self) -> None:
        frame_times(self.frames, self.fps)
        half_of(self.reference_spp)
        views = self.frames * as_count("versions", self.versions, 1, 256)
        if Film.of(views, self.width, self.height, None).pixel_count > MOST_PIXELS:
            raise ArgumentError(f"width x height x frames x versions must not pass {MOST_PIXELS}")
        check_choice("materials", self.materials, ("all", "common"))
        self._settle("spp", lambda name, value: as_count(name, value, 1, MOST_SPP))
        self._settle("bounces", lambda name, value: as_count(name, value, 1, 256))
        self._settle("jitter", _as_jitter)
        zoom = self._settle("zoom", as_number)
        if len(zoom) > 2 or not 1 <= zoom[0] <= zoom[-1] <= 100:
            raise ArgumentError(f"zoom must be a number or [least, most] in 1..100, not {zoom}")
        if self.assets is not None:
            self._settle("assets", _as_path)
        if not 0 <= (game := as_number("game", self.game)) <= 1:
            raise ArgumentError(f"game must be a share between 0 and 1, not {self.game}")
        object.__setattr__(self, "game", game)
        if self.lighting is not None:
            self._settle("lighting", _as_lighting)
            if game == 0:
                raise ArgumentError(
                    "lighting is for games' scenes alone, and game is 0: give game a share above "
                    "0, or light every scene so with tracer.lighting"
                )

    def _settle(self, name: str, read: Callable[[str, Any], Any]) -> tuple[Any, ...]:
        """Check one value or a list, and hold it as a tuple, so that equal recipes are equal."""
        values = tuple(read(name, value) for value in _listed(getattr(self, name)))
        if not values:
            raise ArgumentError(f"{name} is an empty list")
        object.__setattr__(self, name, values)
        return values


@torch.no_grad()
def random_clip(
    seed: int,
    recipe: Recipe | None = None,
    device: str | torch.device = "cpu",
    tracer: PathTracer | None = None,
    progress: Progress | None = None,
) -> Clip:
    """A clip of `random_scene(seed)`, or of another scene if that shows too little lit surface.

    Args:
        tracer: its `bounces` give way to the recipe's, and in a game's scene its `lighting` may.
        progress: called with the number of paths traced since its last call.
    """
    seed, recipe = as_count("seed", seed, 0, MOST_SEED), recipe or Recipe()
    draw = random.Random(f"clip {seed}")
    spp, bounces, mode = (
        draw.choice(_listed(one)) for one in (recipe.spp, recipe.bounces, recipe.jitter)
    )
    zooms = _listed(recipe.zoom)
    zoom = math.exp(draw.uniform(math.log(zooms[0]), math.log(zooms[-1])))
    jitter, mip_bias = _draw_jitter(mode, recipe.frames, draw)
    tracer = tracer or PathTracer()
    tracer = replace(tracer, bounces=bounces, mip_bias=max(tracer.mip_bias + mip_bias, -16))
    if game := draw.random() < recipe.game:
        tracer = _game_tracer(tracer, draw.choice(_listed(recipe.lighting or tracer.lighting)))
    scene, cameras = _lit_scene(seed, recipe, game, zoom, as_device(device), tracer)
    pairs = render_clip(
        scene,
        cameras,
        width=recipe.width,
        height=recipe.height,
        spp=spp,
        reference_spp=recipe.reference_spp,
        repeats=recipe.versions,
        seed=seed,
        jitter=jitter,
        fps=recipe.fps,
        tracer=tracer,
        progress=progress,
    )
    return clip_of_pairs(pairs)


def _game_tracer(tracer: PathTracer, lighting: Any) -> PathTracer:
    """Each game's scene has its own set of features, so one clip would not repay compiling."""
    return replace(tracer, lighting=lighting, compile=tracer.compile is True)


def _draw_jitter(mode: str, frames: int, draw: random.Random) -> tuple[Any, float]:
    """`render_clip`'s jitter, and what to add to the mip bias."""
    if mode != "moving":
        return (0.0, 0.0) if mode == "center" else None, 0.0
    mip_bias = -math.log2(draw.choice(_UPSCALING_RATIOS))
    return [(draw.random() - 0.5, draw.random() - 0.5) for _ in range(frames)], mip_bias


def _lit_scene(
    seed: int, recipe: Recipe, game: bool, zoom: float, device: torch.device, tracer: PathTracer
) -> tuple[Scene, list[Camera]]:
    """The first of the seed's scenes that is worth its references, and a camera for each frame."""
    times = frame_times(recipe.frames, recipe.fps)
    for attempt in range(_ATTEMPTS):
        with _one_thread() if device.type == "cpu" else nullcontext():
            scene = random_scene(
                seed ^ attempt << SCENE_BITS,
                seconds=recipe.frames / recipe.fps,
                assets=recipe.assets,
                materials=recipe.materials,
                game=game,
                device=device,
            )
        cameras = [_zoomed(scene.at(time).cameras[0], zoom) for time in times]
        # The probe's seed is no frame's, or clips would be chosen for their noise.
        probe = frame_seeds(seed, recipe.frames, 1)[0]
        middle, ends = scene.at(times[recipe.frames // 2]), Camera.cat([cameras[0], cameras[-1]])
        if lit_share(middle, ends, tracer, recipe.width / recipe.height, probe) >= _LEAST_LIT_SHARE:
            return scene, cameras
    raise ArgumentError(f"none of {_ATTEMPTS} scenes of seed {seed} is lit; check assets and zoom")


@contextmanager
def _one_thread() -> Iterator[None]:
    """The sum of a whole texture or sky rounds by the number of threads, which launchers change."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def lit_share(scene: Scene, camera: Camera, tracer: PathTracer, aspect: float, seed: int) -> float:
    """The share of the views whose light is mostly reflected: not black, nor sky, nor a lamp."""
    width, height = (max(round(_PROBE_PIXELS * aspect**power), 2) for power in (0.5, -0.5))
    frame = tracer(scene, camera, width=width, height=height, spp=_PROBE_SPP, seed=seed)
    assert frame.emission is not None
    light, reflected = luminance(frame.color), luminance(frame.color - frame.emission)
    return float(((reflected > light / 2) & (reflected > _BLACK * reflected.mean())).float().mean())


def _zoomed(camera: Camera, zoom: float) -> Camera:
    half_height = torch.tan(torch.deg2rad(camera.fov_y) / 2) / zoom
    return replace(camera, fov_y=torch.rad2deg(2 * torch.atan(half_height)))


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, Sequence) and not isinstance(value, str) else [value]


def _as_jitter(name: str, value: Any) -> str:
    value = "center" if value == "centre" else value
    check_choice(name, value, JITTERS)
    return value


def _as_lighting(name: str, value: Any) -> str:
    check_choice(name, value, LIGHTINGS)
    return value


def _as_path(name: str, value: Any) -> str:
    if not isinstance(value, str | os.PathLike):
        raise ArgumentError(f"{name} must be a folder or a list of folders, not {value!r}")
    return str(value)
