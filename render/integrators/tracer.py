"""The path tracer that users call."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from numbers import Integral
from typing import Any, Literal

import torch
from torch import Tensor

from stillray.errors import ArgumentError
from stillray.render.checks import as_batch, as_count, as_number, check_choice
from stillray.render.frame import Frame
from stillray.render.integrators.backward import Backward
from stillray.render.integrators.compile_policy import repays_compiling
from stillray.render.integrators.film import PLANES, develop
from stillray.render.integrators.paths import PathSettings
from stillray.render.integrators.render_pass import Progress, RenderPass
from stillray.render.integrators.replay import replayed
from stillray.render.integrators.view import view_table
from stillray.render.integrators.wavefronts import Film
from stillray.render.integrators.world import World
from stillray.render.precision import in_float32
from stillray.render.rays.cutouts import Cutouts
from stillray.render.rays.groups import BACKENDS
from stillray.render.sampling.sequences import SAMPLERS, seed_key
from stillray.render.scene.camera import Camera, checked, crop_camera
from stillray.render.scene.scene import Scene, check_previous, check_scene
from stillray.render.shading.lights.light_set import STRATEGIES

MOST_SPP = 1 << 24


@dataclass(eq=False)
class PathTracer:
    """A differentiable path tracer. Call it with a scene and a camera to get a `Frame`.

    Gradients reach every float tensor of the scene and the camera, with the moving edges of
    silhouettes, shadows and indirect light. They leave out edges that are seen or lit by way of
    mirrors and glass, lines where meshes touch or cut each other, and the outlines of alpha masks.

    Attributes:
        bounces: scattering events a path; 0 shows emitters alone, 1 is direct light.
        compile: "auto" compiles a job large enough to repay it. On a GPU, earlier jobs count.
        sampler: Owen-scrambled "sobol", or plain "random".
        strategy: find lights by "light" samples, by "bsdf" samples, or by both under "mis".
        roulette_after: bounces that every path survives before Russian roulette may end it.
        energy_compensation: return the light that rough surfaces lose among their facets.
        mips: filter textures over each ray cone; if false, read them bilinearly at full size.
        anisotropy: the most taps, 1 (trilinear) to 16, at a surface that the camera sees.
        mip_bias: added to every mip level.
        backend: "auto" is "embree" on the CPU, "cuda" on NVIDIA GPUs and "tensor" elsewhere.
        wavefront: the most paths in memory at once; None suits the device.
    """

    bounces: int = 3
    _: KW_ONLY
    compile: bool | Literal["auto"] = "auto"
    sampler: Literal["sobol", "random"] = "sobol"
    strategy: Literal["mis", "light", "bsdf"] = "mis"
    roulette_after: int = 3
    energy_compensation: bool = True
    mips: bool = True
    anisotropy: int = 16
    mip_bias: float = 0.0
    backend: Literal["auto", "embree", "cuda", "tensor"] = "auto"
    wavefront: int | None = None

    def __post_init__(self) -> None:
        as_count("bounces", self.bounces, 0, 256)
        as_count("roulette_after", self.roulette_after, 0)
        as_count("anisotropy", self.anisotropy, 1, 16)
        check_choice("compile", self.compile, ("auto", True, False))
        check_choice("energy_compensation", self.energy_compensation, (True, False))
        check_choice("mips", self.mips, (True, False))
        check_choice("sampler", self.sampler, SAMPLERS)
        check_choice("strategy", self.strategy, STRATEGIES)
        check_choice("backend", self.backend, BACKENDS)
        if abs(as_number("mip_bias", self.mip_bias)) > 16:
            raise ArgumentError(f"mip_bias must be between -16 and 16, not {self.mip_bias}")
        if self.wavefront is not None:
            as_count("wavefront", self.wavefront, 1, 1 << 26)

    @in_float32()
    def __call__(
        self,
        scene: Scene,
        camera: Camera,
        *,
        width: int,
        height: int,
        spp: int = 1,
        seed: int | Sequence[int] | Tensor = 0,
        jitter: Any = None,
        crop: tuple[int, int, int, int] | None = None,
        first_sample: int = 0,
        previous_scene: Scene | None = None,
        previous_camera: Camera | None = None,
        gradient_spp: int | None = None,
        progress: Progress | None = None,
    ) -> Frame:
        """Render B views on the scene's device.

        Args:
            seed: B ints, or one int s, which gives view b the seed s + b * 2**32.
            jitter: `(dx, dy)` or `[B, 2]` sends every sample through its pixel's centre plus that
                many pixels. None draws each sample's own place.
            crop: `(x, y, width, height)`, the part of the picture to render.
            first_sample: where in each pixel's sequence to start: 4 samples and 4 more are the 8.
            previous_scene, previous_camera: the last frame's, for `motion`; these by default.
            gradient_spp: independent samples for the backward pass, which makes a squared loss's
                gradient unbiased. None replays the forward samples.
            progress: called after each wavefront with the number of paths in it.
        """
        self.__post_init__()
        check_scene(scene)
        if previous_scene is not None:
            check_previous(previous_scene, scene)
        camera = _views("camera", camera, None, scene.device)
        if previous_camera is None:
            previous_camera = camera
        else:
            previous_camera = _views("previous_camera", previous_camera, len(camera), scene.device)
        jitter = as_jitters(jitter, len(camera), scene.device)
        film = Film.of(len(camera), width, height, crop)
        passes = self._passes(film, scene.device, seed, first_sample, spp, gradient_spp, progress)

        cutouts = Cutouts.of(scene)
        world = world_of(self, scene, cutouts, previous_scene)
        views = view_table(camera, jitter, width, height)
        backward = Backward.of(passes[1], scene, views)
        planes = replayed((world, views, cutouts), (PLANES, film.pixel_count), passes[0], backward)
        frame = develop(planes, film, camera, previous_camera, jitter)
        if crop is not None:
            frame.camera = crop_camera(camera, film.window, (width, height))
            frame.previous_camera = crop_camera(previous_camera, film.window, (width, height))
        return frame

    def _passes(
        self,
        film: Film,
        device: torch.device,
        seed: Any,
        first: int,
        spp: int,
        gradient_spp: int | None,
        progress: Progress | None,
    ) -> tuple[RenderPass, RenderPass]:
        """The forward pass and the backward one."""
        seeds, first = _seeds(seed, film.views), as_count("first_sample", first, 0, 1 << 30)
        count = as_count("spp", spp, 1, MOST_SPP)
        segments = film.pixel_count * count * (self.bounces + 1)
        wanted = repays_compiling(device, segments) if self.compile == "auto" else self.compile
        replay = RenderPass(
            film=film,
            keys=[seed_key(one) for one in seeds],
            samples=range(first, first + count),
            settings=PathSettings(self.bounces, self.roulette_after, self.sampler),
            capacity=self.wavefront,
            use_compiler=bool(wanted),
        )
        backward = replay
        if gradient_spp is not None:
            samples = range(first, first + as_count("gradient_spp", gradient_spp, 1, MOST_SPP))
            backward = replace(
                replay, samples=samples, keys=[seed_key(s, "gradient") for s in seeds]
            )
        return replace(replay, progress=progress), backward


def world_of(
    tracer: PathTracer, scene: Scene, cutouts: Cutouts | None, previous: Scene | None = None
) -> World:
    """A checked scene as this tracer sees it."""
    return World.of(
        scene,
        cutouts,
        previous,
        backend=tracer.backend,
        strategy=tracer.strategy,
        anisotropy=tracer.anisotropy,
        footprint_scale=2.0**tracer.mip_bias if tracer.mips else 0.0,
        energy_compensation=tracer.energy_compensation,
    )


def _views(name: str, camera: Camera, count: int | None, device: torch.device) -> Camera:
    camera = checked(camera, name).to(device)
    if count is not None and len(camera) != count:
        if len(camera) != 1:
            raise ArgumentError(f"{name} must have 1 or {count} views, not {len(camera)}")
        camera = Camera.cat([camera] * count)
    return camera


def as_jitters(jitter: Any, count: int, device: torch.device) -> Tensor | None:
    """`(dx, dy)` or `[count, 2]` as `[count, 2]`."""
    if jitter is None:
        return None
    offsets = as_batch("jitter", jitter, (2,))
    if len(offsets) not in (1, count):
        raise ArgumentError(f"jitter must be (dx, dy) or [{count}, 2], not {list(offsets.shape)}")
    return offsets.to(device).expand(count, 2).clone()


def _seeds(seed: Any, count: int) -> list[int]:
    seed = seed.tolist() if hasattr(seed, "tolist") else seed
    if isinstance(seed, Integral):
        return [int(seed) + (view << 32) for view in range(count)]
    if (
        not isinstance(seed, Sequence)
        or len(seed) != count
        or not all(isinstance(s, Integral) for s in seed)
    ):
        raise ArgumentError(f"seed must be an int or {count} of them, one a view, not {seed!r}")
    return [int(one) for one in seed]
