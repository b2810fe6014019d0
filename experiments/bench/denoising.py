"""How long denoisers take, from a `Frame` to its image."""

import copy
import statistics
from itertools import pairwise

import torch
from omegaconf import DictConfig
from torch import nn

from stillray.datasets import render_clip
from stillray.experiments.bench.lineup import moving_stage
from stillray.experiments.bench.result import Result
from stillray.experiments.clock import clock
from stillray.experiments.console import progress_bars
from stillray.experiments.denoisers import named_denoisers
from stillray.experiments.settings import Settings
from stillray.render import Frame
from stillray.render.checks import as_count
from stillray.render.kernels import Kernel


@torch.no_grad()
def measure(config: DictConfig, settings: Settings) -> Result:
    """Each denoiser's milliseconds a frame, over a clip in which camera and object move."""
    count, repeats = (
        as_count("frames", config.frames, 2, 256),
        as_count("repeats", config.repeats, 1, 1000),
    )
    spp = 1 if config.spp in (None, "auto") else config.spp
    denoisers = _with_tensor_forms(
        named_denoisers(config.denoisers, settings.device), settings.device
    )
    scene, cameras = moving_stage(config, settings, count)
    clip = render_clip(
        scene,
        cameras,
        width=settings.width,
        height=settings.height,
        spp=spp,
        reference_frames=(),
        seed=settings.seed,
        fps=settings.fps,
        tracer=settings.tracer,
    )
    with progress_bars() as bars:
        frames = [pair.noisy for pair in bars.track(clip, count, description="Tracing")]
    return Result(
        f"{settings.scene.name}, {settings.width}x{settings.height}, {count} frames",
        ["ms a frame", "ms, waiting for each", "ms, the slowest"],
        [(name, *time_denoiser(module, frames, repeats)) for name, module in denoisers.items()],
        chosen={"frames": count, "spp": spp},
    )


def time_denoiser(module: nn.Module, frames: list[Frame], repeats: int) -> list[float]:
    """Milliseconds: a frame's mean in an unbroken run, and its median and most when waited for."""
    device = frames[0].color.device

    def run(waiting: bool) -> list[float]:
        history, times = None, [clock(device)]
        for frame in frames:
            history = module(frame, history)[1]
            if waiting or frame is frames[-1]:
                times.append(clock(device))
        return [1e3 * (end - start) for start, end in pairwise(times)]

    run(waiting=False)  # compiles, and fills the allocator
    unbroken = statistics.median(run(waiting=False)[0] for _ in range(repeats)) / len(frames)
    each = [statistics.median(one) for one in zip(*(run(waiting=True) for _ in range(repeats)))]
    return [unbroken, statistics.median(each), max(each)]


def _with_tensor_forms(
    denoisers: dict[str, nn.Module], device: torch.device
) -> dict[str, nn.Module]:
    """The denoisers, each that would run CUDA kernels followed by a copy that does not."""
    rows = {}
    for name, module in denoisers.items():
        rows[name] = module
        if Kernel.runs_on(device) and getattr(module, "kernels", False) is True:
            rows[f"{name}, tensor form"] = plain = copy.deepcopy(module)
            vars(plain)["kernels"] = False
    return rows
