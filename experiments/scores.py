"""Scores as tidy rows with intervals, and `metrics.csv`."""

import csv
import math
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from torch import Tensor

from stillray.experiments.metrics import METRICS

NOISY = "none"
"""What the `denoiser` column calls the noisy input."""

# Student's t at 97.5% for 1 to 10 degrees of freedom.
_T = (12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262, 2.228)
_DIGITS = {"relmse": ".3g", "psnr": ".2f"}


@dataclass(frozen=True)
class Estimate:
    """A mean, with its 95% interval where there is one."""

    value: float
    low: float | None = None
    high: float | None = None

    @classmethod
    def of(cls, samples: Sequence[float]) -> "Estimate":
        """From independent samples, by Student's t. A single one gives no interval."""
        mean = sum(samples) / len(samples)
        if len(samples) < 2 or not math.isfinite(mean):
            return cls(mean)
        reach = _student(len(samples) - 1) * statistics.stdev(samples) / math.sqrt(len(samples))
        return cls(mean, mean - reach, mean + reach)

    def text(self, metric: str) -> str:
        """For people to read."""
        spread = "" if self.high is None else f" ± {self.high - self.value:.2g}"
        return f"{self.value:{_DIGITS.get(metric, '.3f')}}{spread}"


@dataclass
class Scores:
    """One method's scores: by frame index and metric, a value for each independent repeat."""

    by_frame: dict[int, dict[str, list[float]]] = field(default_factory=dict)

    def add(self, frame: int, images: Tensor, reference: Tensor, exposure: float) -> None:
        """Score the repeats `[R, 3, H, W]` of one frame."""
        self.by_frame[frame] = {
            name: [float(metric(image, reference, exposure)) for image in images]
            for name, metric in METRICS.items()
        }

    def estimate(self, metric: str, frame: int | None = None) -> Estimate:
        """At one frame, or over all. Frames share a history, so only repeats are independent."""
        frames = list(self.by_frame) if frame is None else [frame]
        repeats = zip(*(self.by_frame[one][metric] for one in frames))
        return Estimate.of([sum(values) / len(values) for values in repeats])


def summary(methods: Mapping[str, Scores]) -> tuple[list[str], list[list[str]]]:
    """A table's header and rows: each method over all scored frames, then at the last one."""
    last = max(next(iter(methods.values())).by_frame)
    rows = [
        [_bin(frame), name, *(scores.estimate(metric, frame).text(metric) for metric in METRICS)]
        for frame in (None, last)
        for name, scores in methods.items()
    ]
    return ["bin", "denoiser", *METRICS], rows


def write_csv(
    path: Path, scene: str, methods: Mapping[str, Scores], swept: Mapping[str, object]
) -> None:
    """A row for each method, bin and metric, with a column for each swept key."""
    extra = {key: value for key, value in swept.items() if key not in ("scene", "denoiser")}
    rows: list[list[object]] = [
        ["scene", "denoiser", "bin", "metric", "value", "low", "high", *extra]
    ]
    for name, scores in methods.items():
        for frame in (None, *scores.by_frame):
            for metric in METRICS:
                numbers = vars(scores.estimate(metric, frame)).values()
                rows.append([scene, name, _bin(frame), metric, *numbers, *extra.values()])
    with path.open("w", encoding="utf-8", newline="") as stream:
        csv.writer(stream).writerows(map(_inert, row) for row in rows)


def _bin(frame: int | None) -> str:
    return "all" if frame is None else f"frame_{frame}"


def _inert(cell: object) -> object:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    is_formula = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if is_formula else cell


def _student(freedom: int) -> float:
    """Beyond the table, Fisher's expansion about the normal quantile is good to 0.001."""
    return _T[freedom - 1] if freedom <= len(_T) else 1.96 + 2.372 / freedom + 3.05 / freedom**2
