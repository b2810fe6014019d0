"""Whether the memory of the backward pass grows with its samples."""

import math
from dataclasses import replace
from itertools import product

import torch
from omegaconf import DictConfig

from stillray.errors import ArgumentError
from stillray.experiments.bench.differentiating import color_textures
from stillray.experiments.bench.measures import listed
from stillray.experiments.bench.process import peak_memory, run_apart
from stillray.experiments.bench.result import Result
from stillray.experiments.bench.timing import Task
from stillray.experiments.console import progress_bars
from stillray.experiments.settings import Settings, is_auto
from stillray.render.checks import as_count
from stillray.render.integrators.wavefronts import default_capacity

# Each row, and whether its vertices want a gradient.
_ROWS = {"textures and materials": False, "and vertices": True}


def measure(config: DictConfig, settings: Settings) -> Result:
    """The peak of one backward pass at each of `spps`, each in a fresh process."""
    spps = sorted({as_count("spps", spp, 1, 1 << 16) for spp in listed(config, "spps")})
    if len(spps) < 2:
        raise ArgumentError(f"spps needs two different counts, as in [16,256], not {config.spps}")
    # "auto" might compile one count and not another, and so give them unlike wavefronts.
    compiled = settings.tracer.compile is True
    task = Task.read(config, replace(settings, tracer=replace(settings.tracer, compile=compiled)))
    with torch.enable_grad():
        capacity = task.tracer.wavefront or default_capacity(task.device, compiled)
    if is_auto(config.width) and is_auto(config.height):
        width, height = size_within(capacity // spps[0], settings.scene.aspect)
        task = replace(task, width=width, height=height)
    with progress_bars() as bars:
        jobs = bars.track(list(product(_ROWS, spps)), description="Differentiating")
        peaks = {
            (row, spp): run_apart(_peak, replace(task, spp=spp), _ROWS[row]) / 2**20
            for row, spp in jobs
        }
    paths = task.width * task.height * spps[0]
    return Result(
        f"{settings.scene.name}, {task.width}x{task.height}, {task.tracer.bounces} bounces",
        [*(f"MiB at {spp} spp" for spp in spps), "last over first"],
        [
            (row, *(peaks[row, s] for s in spps), peaks[row, spps[-1]] / peaks[row, spps[0]])
            for row in _ROWS
        ],
        [f"{spps[0]} spp are {paths:,} paths, and a wavefront holds {capacity:,}."],
        chosen={"width": task.width, "height": task.height},
    )


def size_within(pixels: int, aspect: float) -> tuple[int, int]:
    """A width and height of nearly so many pixels. One too many would halve the wavefronts."""
    height = min(max(round(math.sqrt(pixels / aspect)), 1), max(pixels, 1))
    return max(pixels // height, 1), height


def _peak(task: Task, vertices: bool) -> int:
    """Bytes: the allocator's peak in backward on a GPU, and else what the process grew by."""
    scene = task.scene.to(task.device)
    for name in color_textures(scene).values():
        scene.textures[name].requires_grad_()
    for values in (scene.materials.base_color, scene.materials.roughness, scene.materials.emission):
        values.requires_grad_()
    scene.vertices.requires_grad_(vertices)
    before = peak_memory()
    loss = task.trace(scene, task.seed).square().mean()
    if task.device.type != "cuda":
        loss.backward()
        return max(peak_memory() - before, 1)
    torch.cuda.reset_peak_memory_stats(task.device)  # the forward pass has wider wavefronts there
    loss.backward()
    return torch.cuda.max_memory_allocated(task.device)
