"""Timing one renderer, in a process of its own so that no memory or thread pool is shared."""

import pickle
import time
from collections.abc import Callable
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from stillray.errors import BackendError
from stillray.experiments.bench.mitsuba_scene import start_mitsuba, to_mitsuba
from stillray.experiments.bench.process import fresh_process, peak_memory
from stillray.render import Camera, PathTracer, Scene


@dataclass(frozen=True, kw_only=True)
class Task:
    """What both renderers are asked for. The scene and camera are on the CPU."""

    scene: Scene
    camera: Camera
    tracer: PathTracer
    device: torch.device
    variant: str
    width: int
    height: int
    spp: int
    seed: int
    repeats: int


@dataclass(frozen=True)
class Renderer:
    """`draw(seed)` returns once its picture is finished; `fetch` makes that a `[3, H, W]` array."""

    draw: Callable[[int], object]
    fetch: Callable[..., np.ndarray]


@dataclass(frozen=True)
class Timing:
    """One renderer's results.

    Attributes:
        first_call: seconds from the scene's tensors to the first picture, compiling included.
        calls: seconds for each later picture.
        peak_memory: bytes of the whole process, on the GPU if there is one.
        pictures: `[repeats, 3, H, W]`, each from its own seed.
    """

    first_call: float
    calls: list[float]
    peak_memory: int
    pictures: np.ndarray


def stillray(task: Task) -> Renderer:
    """Our tracer, which makes a whole `Frame` each time."""
    scene = task.scene.to(task.device)

    def draw(seed: int) -> torch.Tensor:
        size: dict[str, Any] = {"width": task.width, "height": task.height, "spp": task.spp}
        color = task.tracer(scene, task.camera, seed=seed, **size).color
        if color.is_cuda:
            torch.cuda.synchronize(color.device)
        return color

    return Renderer(draw, lambda color: color[0].cpu().numpy())


def mitsuba(task: Task) -> Renderer:
    """Mitsuba's `path` integrator, which makes the colour alone."""
    mi = start_mitsuba(task.variant)
    import drjit

    depths = task.tracer.bounces, task.tracer.roulette_after
    scene = to_mitsuba(mi, task.scene, task.camera, task.width, task.height, *depths)

    def draw(seed: int) -> object:
        image = mi.render(scene, spp=task.spp, seed=seed % 2**32)
        drjit.eval(image)
        drjit.sync_thread()
        return image

    return Renderer(draw, lambda image: np.array(image).transpose(2, 0, 1))


def time_apart(start: Callable[[Task], Renderer], task: Task) -> Timing:
    """Time a renderer in a fresh process."""
    with fresh_process() as process:
        try:
            # As bytes, since torch would otherwise pass each tensor through shared memory.
            return process.submit(_time, start, pickle.dumps(task)).result()
        except BrokenProcessPool as error:
            raise BackendError(
                f"the process that ran {start.__name__} died; if that was Mitsuba on the CPU, "
                "it needs LLVM 19 (Debian's libllvm19)"
            ) from error


def _time(start: Callable[[Task], Renderer], pickled: bytes) -> Timing:
    task: Task = pickle.loads(pickled)
    free_before = torch.cuda.mem_get_info(task.device)[0] if task.device.type == "cuda" else 0
    began = time.perf_counter()
    renderer = start(task)
    renderer.draw(task.seed)
    first_call, calls, pictures = time.perf_counter() - began, [], []
    for repeat in range(task.repeats):
        began = time.perf_counter()
        picture = renderer.draw(task.seed + 1 + repeat)
        calls.append(time.perf_counter() - began)
        pictures.append(renderer.fetch(picture))
    if task.device.type == "cuda":  # both renderers' allocators keep all that they ever took
        memory = free_before - torch.cuda.mem_get_info(task.device)[0]
    else:
        memory = peak_memory()
    return Timing(first_call, calls, memory, np.stack(pictures))
