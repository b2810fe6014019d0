"""Several runs' rows as one study's, with labels added until no two can be confused."""

import math
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from typing import Any

from stillray.experiments.reporting.names import RUN, grouped, is_of_denoiser
from stillray.experiments.reporting.runs import Run
from stillray.experiments.results import NOISY, Row, Value

_PRECISION = ("reference_spp", "reference_budget", "repeats")
"""Settings that change how well a figure is known, not what it is a figure of."""

_ASIDE = ("denoisers", "rivals", "metrics", "stages", "settings")
"""Settings that choose which rows and pictures there are, and change none."""

_ROUNDING = 1e-6


def told_apart(runs: Sequence[Run]) -> list[Run]:
    """The runs, with each setting in which comparable rows differ added to their conditions."""
    runs = _with_swept_keys(runs)
    task = [
        key
        for key in _differing(runs, _meetings(runs, _task))
        if key.partition(".")[0] not in ("denoiser", *_PRECISION, *_ASIDE)
    ]
    runs = [_labelled(run, _settings(run, task)) for run in runs]
    names = dict.fromkeys(row.denoiser for run in runs for row in run.results.rows)
    for name in (name for name in names if name != NOISY):
        own = [key for key in _differing(runs, _clashes(runs, name)) if is_of_denoiser(key)]
        runs = [_labelled(run, _settings(run, own), name) for run in runs]
        if _clashes(runs, name):
            runs = [_labelled(run, {RUN: run.name}, name) for run in runs]
    return list(runs)


def merged_rows(runs: Sequence[Run]) -> tuple[list[Row], list[str]]:
    """Each row of `told_apart` runs once; and cautions on what that hides."""
    members = [(run, row) for run in runs for row in run.results.rows]
    groups = grouped(members, lambda member: _labels(member[1])).values()
    rows = [group[0][1] for group in groups]
    hidden = [(run, row) for group in groups for run, row in group if not _agree(group[0][1], row)]
    metrics = dict.fromkeys(row.metric for _, row in hidden)
    others = dict.fromkeys(run.name for run, _ in hidden)
    cautions = []
    if metrics:
        cautions.append(
            f"The runs disagree on the noisy input’s {', '.join(metrics)}, as they do if they "
            "time it or if their references differ. The first run’s figures are shown; those of "
            f"{', '.join(others)} are in their own folders."
        )
    if keys := [key for key in _differing(runs, _meetings(runs, _task)) if key in _PRECISION]:
        cautions.append(f"The runs differ in {', '.join(keys)}, so some figures are less precise.")
    return rows, cautions


def _labels(row: Row) -> frozenset[Any]:
    return frozenset(row.labels.items())


def _task(row: Row) -> frozenset[Any]:
    """What rivals have in common."""
    labels = row.labels.items()
    return frozenset((k, v) for k, v in labels if k != "denoiser" and not is_of_denoiser(k))


def _meetings(runs: Sequence[Run], key: Callable[[Row], Any]) -> set[frozenset[int]]:
    """The sets of runs whose rows share a key."""
    members = [(index, row) for index, run in enumerate(runs) for row in run.results.rows]
    groups = grouped(members, lambda member: key(member[1])).values()
    return {frozenset(index for index, _ in group) for group in groups}


def _clashes(runs: Sequence[Run], denoiser: str) -> set[frozenset[int]]:
    """The sets of runs in which a denoiser's rows have equal labels and other values."""
    members = [(i, row) for i, run in enumerate(runs) for row in run.results.rows]
    members = [(index, row) for index, row in members if row.denoiser == denoiser]
    return {
        frozenset(index for index, _ in group)
        for group in grouped(members, lambda member: _labels(member[1])).values()
        if not all(_agree(group[0][1], row) for _, row in group[1:])
    }


def _differing(runs: Sequence[Run], meetings: Collection[Iterable[int]]) -> list[str]:
    """The settings that differ within any of these sets of runs."""
    keys = dict.fromkeys(key for run in runs for key in run.settings)
    return [
        key
        for key in keys
        if any(len({runs[index].settings.get(key) for index in some}) > 1 for some in meetings)
    ]


def _agree(one: Row, other: Row) -> bool:
    return len(one.values) == len(other.values) and all(
        math.isclose(a, b, rel_tol=_ROUNDING) or (math.isnan(a) and math.isnan(b))
        for a, b in zip(one.values, other.values)
    )


def _settings(run: Run, keys: Iterable[str]) -> dict[str, Value]:
    return {key: run.settings.get(key, "unset") for key in keys}


def _labelled(run: Run, labels: dict[str, Value], denoiser: str | None = None) -> Run:
    """With more labels on one denoiser's rows, or on all."""
    rows = [
        replace(row, condition=labels | row.condition)
        if labels and denoiser in (None, row.denoiser)
        else row
        for row in run.results.rows
    ]
    return replace(run, results=replace(run.results, rows=rows))


def _with_swept_keys(runs: Sequence[Run]) -> list[Run]:
    """What one run swept labels the others too, unless it cannot bear on a row."""
    swept = {
        (key, row.denoiser if is_of_denoiser(key) else None): None
        for run in runs
        for row in run.results.rows
        for key in row.condition
    }
    completed = []
    for run in runs:
        own = {key for row in run.results.rows for key in row.condition}
        for key, denoiser in swept:
            if key in run.settings and key not in own:
                run = _labelled(run, _settings(run, [key]), denoiser)
        rows = [
            replace(row, condition={k: v for k, v in row.condition.items() if _bears_on(k, row)})
            for row in run.results.rows
        ]
        completed.append(replace(run, results=replace(run.results, rows=rows)))
    return completed


def _bears_on(key: str, row: Row) -> bool:
    """No key of a denoiser changes its input."""
    return key != "denoisers" and not (row.denoiser == NOISY and is_of_denoiser(key))
