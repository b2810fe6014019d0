"""What a study found, as plain data: tidy rows, pictures, and how to tabulate and plot them."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from scipy.special import stdtrit

from stillray.errors import ArgumentError
from stillray.experiments.output import as_folder, output_folder

NOISY = "none"
"""What the `denoiser` column calls the noisy input."""

Value = str | int | float | bool
Where = dict[str, list[Value]]
"""For each of some keys, the values that a row may have. A row that lacks the key passes."""


@dataclass(frozen=True)
class Estimate:
    """A mean, with its 95% interval where there is one."""

    value: float
    low: float | None = None
    high: float | None = None

    @classmethod
    def of(cls, samples: Sequence[float]) -> Estimate:
        """From independent samples, by Student's t. A single one gives no interval."""
        count, mean = len(samples), sum(samples) / len(samples)
        if count < 2 or not math.isfinite(mean):
            return cls(mean)
        deviation = math.hypot(*(sample - mean for sample in samples)) / math.sqrt(count - 1)
        reach = float(stdtrit(count - 1, 0.975)) * deviation / math.sqrt(count)
        return cls(mean, mean - reach, mean + reach)


@dataclass(frozen=True, kw_only=True)
class Row:
    """One metric of one denoiser in one bin of pixels.

    Attributes:
        condition: the value of each swept key.
        values: one for each independent repeat. Repeat i is the same noise for every denoiser.
        pixels: how many the bin has in one repeat, summed over the scored frames.
        at: the bin's place on an axis, such as a distance, a level or a frame.
        floor: what a perfect denoiser would score, given the reference's own noise.
        near_floor: that noise is half or more of the squared error.
    """

    scene: str
    denoiser: str
    bin: str
    metric: str
    condition: dict[str, Value] = field(default_factory=dict)
    values: list[float]
    pixels: int | None = None
    at: float | None = None
    floor: float | None = None
    near_floor: bool = False

    @property
    def value(self) -> float:
        """The mean over the repeats."""
        return sum(self.values) / len(self.values)

    @property
    def low(self) -> float | None:
        """The start of that mean's 95% interval; None for one repeat."""
        return Estimate.of(self.values).low

    @property
    def high(self) -> float | None:
        """Its end."""
        return Estimate.of(self.values).high

    @property
    def labels(self) -> dict[str, Value]:
        """All that tells this row from the others."""
        own: dict[str, Value] = {
            "scene": self.scene,
            "denoiser": self.denoiser,
            "bin": self.bin,
            "metric": self.metric,
        }
        return own | {key: value for key, value in self.condition.items() if key not in own}

    def matches(self, where: Where) -> bool:
        labels = self.labels
        return all(key not in labels or labels[key] in values for key, values in where.items())


@dataclass(frozen=True)
class Metric:
    """How to show a metric.

    Attributes:
        label: with its unit.
        best: "low", "high", the ideal value, or None if no value is better than another.
        digits: a format for its values.
    """

    label: str
    best: Literal["low", "high"] | float | None = None
    digits: str = ".3g"

    def loss(self, value: float) -> float:
        """Less for a better value; NaN if there is no telling."""
        if self.best is None:
            return math.nan
        if isinstance(self.best, str):
            return value if self.best == "low" else -value
        return abs(value - self.best)


@dataclass(frozen=True, kw_only=True)
class Chart:
    """One metric as lines with intervals. Any other label that varies makes panels.

    Attributes:
        name: the stem of its files.
        x: "at", a label such as "bin" or a swept key, or the name of another metric. Text, or a
            mix of text and numbers, is evenly spaced in the order of the rows, and not joined.
        along: if `x` is a metric, the label that changes along each line.
        lines: the label that tells the lines apart.
    """

    name: str
    title: str
    caption: str = ""
    metric: str
    where: Where = field(default_factory=dict)
    x: str
    x_label: str
    along: str | None = None
    lines: str = "denoiser"
    log_x: bool = False
    log_y: bool = False


@dataclass(frozen=True, kw_only=True)
class Table:
    """Estimates under the labels in `columns`. Any other label that varies heads the rows.

    The best denoiser among those that agree in every other label is set in bold.
    """

    name: str
    title: str
    caption: str = ""
    where: Where = field(default_factory=dict)
    columns: list[str]


@dataclass(frozen=True, kw_only=True)
class Picture:
    """A PNG file's bytes.

    Attributes:
        kind: a displayed "picture", a FLIP "error" map from 0 to 1, or a "map" of something else.
        ends: the values at the two ends of its heat scale, if it has one.
    """

    name: str
    kind: Literal["picture", "error", "map"]
    png: bytes = field(repr=False)
    caption: str = ""
    ends: list[str] | None = None

    @property
    def label(self) -> str:
        """Its name, told apart from that of the picture whose error it shows."""
        return f"{self.name}: FLIP error" if self.kind == "error" else self.name


@dataclass(frozen=True, kw_only=True)
class Gallery:
    """Pictures of one frame, and windows `[x, y, width, height]` in them that are worth a look."""

    title: str
    caption: str = ""
    pictures: list[Picture]
    crops: list[list[int]] = field(default_factory=list)


@dataclass(kw_only=True, repr=False)
class Results:
    """All that a study found. The first table is its summary.

    Attributes:
        facts: the run's sizes, in a few words each.
        notes: sentences on what was found or left out.
        cautions: sentences on why a figure may mislead.
        settings: YAML.
    """

    study: str
    rows: list[Row] = field(default_factory=list)
    metrics: dict[str, Metric] = field(default_factory=dict)
    tables: list[Table] = field(default_factory=list)
    charts: list[Chart] = field(default_factory=list)
    galleries: list[Gallery] = field(default_factory=list)
    facts: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    cautions: list[str] = field(default_factory=list)
    settings: str = ""

    def select(self, **labels: Value) -> list[Row]:
        """The rows with these labels, as in `select(denoiser="relax", bin="umbra", spp=1)`."""
        return [row for row in self.rows if labels.items() <= row.labels.items()]

    def matching(self, where: Where) -> list[Row]:
        """The rows that a chart's or a table's `where` selects."""
        return [row for row in self.rows if row.matches(where)]

    def metric(self, name: str) -> Metric:
        """How to show a metric, described or not."""
        return self.metrics.get(name, Metric(name))

    def check(self) -> None:
        """Raise if a report would have to drop or guess something."""
        seen = set()
        for row in self.rows:
            if not row.values:
                raise ArgumentError(f"the row {row.labels} has no values")
            if (labels := frozenset(row.labels.items())) in seen:
                raise ArgumentError(f"two rows have the labels {row.labels}")
            seen.add(labels)
        for name, metric in self.metrics.items():
            if not re.fullmatch(r"[+ ]?z?#?,?(\.\d\d?)?[eEfFgG%]?", metric.digits):
                raise ArgumentError(f"metric {name} needs digits such as .3g, not {metric.digits}")
        for crop in (crop for gallery in self.galleries for crop in gallery.crops):
            if len(crop) != 4 or min(crop[2:]) < 1:
                raise ArgumentError(f"a crop must be [x, y, width, height], not {crop}")

    def save(self, out: str | os.PathLike[str]) -> None:
        """Write the report and all other files into the folder `out`, as the command does."""
        from stillray.experiments.reporting.write import FILES, write_results

        with output_folder(as_folder(out), "evaluate", FILES) as folder:
            write_results(self, folder)

    @staticmethod
    def load(folder: str | os.PathLike[str]) -> Results:
        """Read what `save` or a command wrote into a folder."""
        from stillray.experiments.reporting.store import read_store

        return read_store(Path(folder))

    def __repr__(self) -> str:
        return f"Results({self.study}: {len(self.rows)} rows)"
