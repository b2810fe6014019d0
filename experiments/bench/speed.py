"""Our tracer's speed beside Mitsuba's, on the same scene in one run."""

import math
import statistics
from collections.abc import Iterator
from dataclasses import replace

import torch
from omegaconf import DictConfig

from stillray.experiments.bench.agreement import (
    difference_over_noise,
    made_lambertian,
    mean_with_error,
)
from stillray.experiments.bench.result import Result
from stillray.experiments.bench.timing import Task, Timing, mitsuba, stillray, time_apart
from stillray.experiments.console import progress_bars
from stillray.experiments.settings import Settings, or_auto
from stillray.render.checks import as_count, check_choice

_FIGURES = (
    "ms a sample",
    "million paths a second",
    "first call, s",
    "peak memory, GiB",
    "mean of the picture",
    "its standard error",
)


def measure(config: DictConfig, settings: Settings) -> Result:
    """Time both renderers. The picture has ours on the left."""
    task = _task(config, settings)
    with progress_bars() as bars:
        # Mitsuba first, so that its absence shows before our compiler's minutes are spent.
        renderers = bars.track([mitsuba, stillray], description="Compiling and timing")
        theirs, ours = (time_apart(renderer, task) for renderer in renderers)
    pictures = [torch.from_numpy(one.pictures).mean(dim=0) for one in (ours, theirs)]
    work = f"{task.width}x{task.height}, {task.spp} spp a call, {task.tracer.bounces} bounces"
    return Result(
        f"{settings.scene.name}, {work}",
        ["stillray", f"mitsuba {task.variant}"],
        list(zip(_FIGURES, _figures(ours, task), _figures(theirs, task))),
        list(_comparison(ours, theirs)),
        settings.display(torch.cat(pictures, 2), task.scene.exposure),
        {"spp": task.spp, "variant": task.variant},
    )


def _task(config: DictConfig, settings: Settings) -> Task:
    check_choice("lambertian", config.lambertian, (True, False))
    spp = as_count("spp", or_auto(config, "spp", settings.device), 1, 1 << 16)
    repeats = as_count("repeats", config.repeats, 2, 1000)
    eager = replace(settings.tracer, compile=False, backend="auto")
    scene, cameras = settings.scene.stage(torch.device("cpu"), eager, 1, settings.fps)
    return Task(
        scene=made_lambertian(scene) if config.lambertian else scene,
        camera=cameras[0],
        tracer=replace(settings.tracer, mips=False) if config.lambertian else settings.tracer,
        device=settings.device,
        variant=str(or_auto(config, "variant", settings.device)),
        width=settings.width,
        height=settings.height,
        spp=spp,
        seed=settings.seed,
        repeats=repeats,
    )


def _figures(timing: Timing, task: Task) -> list[float]:
    """The values of `_FIGURES`."""
    seconds = statistics.median(timing.calls) / task.spp
    speed = task.width * task.height / seconds / 1e6
    return [
        seconds * 1e3,
        speed,
        timing.first_call,
        timing.peak_memory / 2**30,
        *mean_with_error(timing.pictures),
    ]


def _comparison(ours: Timing, theirs: Timing) -> Iterator[str]:
    speed = statistics.median(theirs.calls) / statistics.median(ours.calls)
    yield f"Speed: {speed:.2f} times Mitsuba's."
    mean, error = mean_with_error(ours.pictures)
    their_mean, their_error = mean_with_error(theirs.pictures)
    if their_mean > 0:
        off, spread = mean / their_mean - 1, math.hypot(error, their_error) / their_mean
        yield f"Mean: {off:+.3%} from Mitsuba's, with a standard error of {spread:.3%}."
        ratio = difference_over_noise(ours.pictures, theirs.pictures)
        yield f"Pixels: their squared difference is {ratio:.2f} times what noise alone gives."
