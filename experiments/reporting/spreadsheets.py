"""`metrics.csv` and `seeds.csv`."""

import csv
from collections.abc import Iterable, Sequence
from pathlib import Path

from stillray.experiments.reporting.names import OWN_LABELS
from stillray.experiments.results import Row

METRICS_FILE, SEEDS_FILE = "metrics.csv", "seeds.csv"
_ESTIMATE = ["value", "low", "high", "pixels", "floor", "near_floor", "at"]
_REPEAT = ["repeat", "value"]


def write_spreadsheets(rows: Sequence[Row], folder: Path) -> None:
    """Each row's estimate in one file, and each of its repeats in the other."""
    keys = list(dict.fromkeys(key for row in rows for key in row.labels if key not in OWN_LABELS))
    headers = [f"condition.{key}" if key in _ESTIMATE + _REPEAT else key for key in keys]
    means: list[list[object]] = [[*OWN_LABELS, *_ESTIMATE, *headers]]
    repeats: list[list[object]] = [[*OWN_LABELS, *_REPEAT, *headers]]
    for row in rows:
        labels = [getattr(row, key) for key in OWN_LABELS]
        condition = [row.condition.get(key) for key in keys]
        means.append([*labels, *(getattr(row, key) for key in _ESTIMATE), *condition])
        repeats += [[*labels, *repeat, *condition] for repeat in enumerate(row.values)]
    write_csv(folder / METRICS_FILE, means)
    write_csv(folder / SEEDS_FILE, repeats)


def write_csv(path: Path, lines: Iterable[Sequence[object]]) -> None:
    """Lines of cells, which may hold users' names."""
    with path.open("w", encoding="utf-8", errors="replace", newline="") as stream:
        csv.writer(stream).writerows(map(_inert, line) for line in lines)


def _inert(cell: object) -> object:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    is_formula = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if is_formula else cell
