"""The speed of our forward and backward passes beside that of Mitsuba's `prb`, in one run."""

import math
from collections.abc import Iterator

import numpy as np
from omegaconf import DictConfig

from stillray.experiments.bench.differentiating import CELLS, color_textures, mitsuba, stillray
from stillray.experiments.bench.result import Result
from stillray.experiments.bench.timing import Task, Timing, time_both
from stillray.experiments.settings import Settings

_FIGURES = (
    "ms a sample",
    "forward alone",
    "backward, the rest",
    "first call, s",
    "peak memory, GiB",
    "sum of the gradient",
    "its standard error",
)
# Wide, since unless they are Lambertian the two renderers' materials are only alike.
_LEAST_COSINE, _MOST_FACTOR = 0.8, 3


def measure(config: DictConfig, settings: Settings) -> Result:
    """Time both renderers, and compare their gradients."""
    task = Task.read(config, settings)
    ours, theirs = time_both(stillray, mitsuba, task)
    count = len(set(color_textures(task.scene).values()))
    wanted = f"{count} base colour texture{'s' * (count > 1)}" if count else "the base colours"
    return Result(
        f"{settings.scene.name}, {task.work}, gradients to {wanted}",
        ["stillray", f"mitsuba prb {task.variant}"],
        list(zip(_FIGURES, _figures(ours, task), _figures(theirs, task))),
        list(comparison(ours, theirs)),
        chosen={"spp": task.spp, "variant": task.variant},
    )


def comparison(ours: Timing, theirs: Timing) -> Iterator[str]:
    """How well the gradients agree and, only if they do, the ratio of the speeds."""
    for whose, timing in (("our", ours), ("Mitsuba's", theirs)):
        if lost := int((~np.isfinite(timing.results)).sum()):
            yield f"Not finite: {lost} of {timing.results.size} numbers of {whose} gradients."
    finite = np.isfinite(theirs.results).all(axis=0)
    first, second = ours.results[:, finite], theirs.results[:, finite]
    (total, error), (their_total, their_error) = _sum_with_error(first), _sum_with_error(second)
    if not their_total:
        yield "Speed: not compared, since Mitsuba's gradient is empty."
        return
    off, spread = total / their_total - 1, math.hypot(error, their_error) / abs(their_total)
    yield f"Sum: {off:+.3%} from Mitsuba's, with a standard error of {spread:.3%}."
    mean, their_mean = first.mean(axis=0), second.mean(axis=0)
    length, their_length = np.linalg.norm(mean), np.linalg.norm(their_mean)
    cosine = mean @ their_mean / (length * their_length) if length else 0.0
    distance = np.linalg.norm(mean - their_mean) / their_length
    noise = math.sqrt(sum(one.var(axis=0, ddof=1).sum() / len(one) for one in (first, second)))
    yield f"Direction: a cosine of {cosine:.4f}, with each texture in {CELLS}x{CELLS} cells."
    yield f"Distance: {distance:.2%} of Mitsuba's length; noise gives {noise / their_length:.2%}."
    if cosine >= _LEAST_COSINE and 1 / _MOST_FACTOR <= length / their_length <= _MOST_FACTOR:
        yield f"Speed: {theirs.call / ours.call:.2f} times Mitsuba's."
    else:
        yield "Speed: not compared, since the gradients differ; if by noise, raise spp."


def _figures(timing: Timing, task: Task) -> list[float]:
    """The values of `_FIGURES`."""
    parts = timing.call, timing.forward, timing.call - timing.forward
    return [
        *(1e3 * seconds / task.spp for seconds in parts),
        timing.first_call,
        timing.peak_memory / 2**30,
        *_sum_with_error(timing.results),
    ]


def _sum_with_error(gradients: np.ndarray) -> tuple[float, float]:
    """The mean sum of independent gradients `[n, K]`, and its standard error."""
    sums = gradients.sum(axis=1)
    return float(sums.mean()), float(sums.std(ddof=1) / math.sqrt(len(sums)))
