"""The path tracer that users call."""

from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from numbers import Integral
from typing import Any, Literal

import torch
from torch import Tensor

from stillray.errors import ArgumentError
from stillray.render.checks import as_batch, as_count, as_number, as_window, check_choice
from stillray.render.frame import Frame
from stillray.render.integrators.compile_policy import repays_compiling
from stillray.render.integrators.film import PLANES, develop, expose
from stillray.render.integrators.guides import find_guides
from stillray.render.integrators.paths import PathSettings, start_paths, trace_paths
from stillray.render.integrators.replay import Job, replayed
from stillray.render.integrators.view import camera_rays, view_table
from stillray.render.integrators.wavefronts import Film, default_capacity, wavefronts
from stillray.render.integrators.world import World
from stillray.render.rays.groups import BACKENDS
from stillray.render.records import map_tensors
from stillray.render.sampling.sequences import SAMPLERS, seed_key
from stillray.render.scene.camera import Camera, crop_camera
from stillray.render.scene.scene import Scene, check_scene
from stillray.render.shading.lights.light_set import STRATEGIES
from stillray.render.stage import compiled

MOST_PIXELS_A_SIDE = 32768


@dataclass(eq=False)
class PathTracer:
    """A differentiable path tracer. Call it with a scene and a camera to get a `Frame`.

    Gradients are right for materials, textures, the environment and lights' colours. For vertices,
    cameras, the index of refraction and lights' places and sizes they leave out moving edges:
    silhouettes and the borders of shadows.

    Attributes:
        bounces: scattering events a path; 0 shows emitters alone, 1 is direct light.
        compile: "auto" compiles once this process has asked for enough work to repay it.
        sampler: Owen-scrambled "sobol", or plain "random".
        strategy: find lights by "light" samples, by "bsdf" samples, or by both under "mis".
        roulette_after: bounces that every path survives before Russian roulette may end it.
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
        check_choice("mips", self.mips, (True, False))
        check_choice("sampler", self.sampler, SAMPLERS)
        check_choice("strategy", self.strategy, STRATEGIES)
        check_choice("backend", self.backend, BACKENDS)
        if abs(as_number("mip_bias", self.mip_bias)) > 16:
            raise ArgumentError(f"mip_bias must be between -16 and 16, not {self.mip_bias}")
        if self.wavefront is not None:
            as_count("wavefront", self.wavefront, 1, 1 << 26)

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
        """
        self.__post_init__()
        check_scene(scene)
        if previous_scene is not None and previous_scene is not scene:
            check_scene(previous_scene)
        camera = _views("camera", camera, None, scene.device)
        previous_camera = _views(
            "previous_camera",
            camera if previous_camera is None else previous_camera,
            len(camera),
            scene.device,
        )
        jitter = _jitters(jitter, len(camera), scene.device)
        size = (
            as_count("width", width, 1, MOST_PIXELS_A_SIDE),
            as_count("height", height, 1, MOST_PIXELS_A_SIDE),
        )
        film = Film(
            len(camera), *size, as_window("crop", (0, 0, *size) if crop is None else crop, *size)
        )
        first_sample, seeds = (
            as_count("first_sample", first_sample, 0, 1 << 30),
            _seeds(seed, len(camera)),
        )
        samples = range(first_sample, first_sample + as_count("spp", spp, 1, 1 << 24))
        replay = samples, ""
        if gradient_spp is not None:
            count = as_count("gradient_spp", gradient_spp, 1, 1 << 24)
            replay = range(first_sample, first_sample + count), "gradient"

        def forward(inputs: tuple[World, Tensor]) -> Tensor:
            planes = inputs[1].new_zeros(PLANES, film.pixel_count)
            use_compiler = self._compiles(scene.device, film.pixel_count * len(samples))
            capacity = self.wavefront or default_capacity(
                scene.device, use_compiler, with_graph=False
            )
            with compiled(use_compiler):
                for columns, part in self._parts(*inputs, film, seeds, samples, "", capacity):
                    planes[: len(part), columns].add_(part)
            return planes

        def parts(inputs: tuple[World, Tensor]) -> Iterator[tuple[slice, Tensor]]:
            capacity = settings.wavefront or default_capacity(
                inputs[1].device, False, with_graph=True
            )
            return settings._parts(*inputs, film, seeds, *replay, capacity)

        settings = replace(self)  # the backward pass must not see later changes
        with torch.autocast(scene.device.type, enabled=False):
            world = World.of(
                scene,
                previous_scene,
                backend=self.backend,
                strategy=self.strategy,
                anisotropy=self.anisotropy,
                footprint_scale=2.0**self.mip_bias if self.mips else 0.0,
            )
            planes = replayed(Job((world, view_table(camera, jitter, *size)), forward, parts))
            frame = develop(planes, film, camera, previous_camera, jitter)
        if crop is not None:
            frame.camera = crop_camera(camera, film.window, size)
            frame.previous_camera = crop_camera(previous_camera, film.window, size)
        return frame

    def _compiles(self, device: torch.device, paths: int) -> bool:
        if self.compile == "auto":
            return repays_compiling(device, paths * (self.bounces + 1))
        return self.compile

    def _parts(
        self,
        world: World,
        views: Tensor,
        film: Film,
        seeds: list[int],
        samples: range,
        purpose: str,
        capacity: int,
    ) -> Iterator[tuple[slice, Tensor]]:
        """Each wavefront's columns of the film and its planes."""
        settings = PathSettings(self.bounces, self.roulette_after, self.sampler)
        keys = torch.tensor(
            [seed_key(s, purpose) for s in seeds], dtype=torch.int32, device=views.device
        )
        for wavefront in wavefronts(film, keys, samples, capacity):
            rays, cone = camera_rays(wavefront.pixels, views, self.sampler)
            paths, surface = start_paths(rays, cone), world.find_surface(rays, cone)
            texels = world.read_textures(surface, paths.seen)
            guides = find_guides(world, rays, cone, surface, texels, self.bounces)
            light = trace_paths(world, settings, paths, wavefront.pixels.stream, surface, texels)
            yield (
                wavefront.columns,
                expose(world, wavefront, len(samples), rays, surface, guides, light),
            )


def _views(name: str, camera: Camera, count: int | None, device: torch.device) -> Camera:
    if not isinstance(camera, Camera):
        raise ArgumentError(f"{name} must be a Camera, not {type(camera).__name__}")
    if count is not None and len(camera) != count:
        if len(camera) != 1:
            raise ArgumentError(f"{name} must have 1 or {count} views, not {len(camera)}")
        camera = Camera.cat([camera] * count)
    return map_tensors(lambda tensor: tensor.to(device, torch.float32), camera)


def _jitters(jitter: Any, count: int, device: torch.device) -> Tensor | None:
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
