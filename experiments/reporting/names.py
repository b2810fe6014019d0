"""Labels as text for people, as names of files, and in order."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from stillray.experiments.results import NOISY, Metric, Row, Value

FLOOR = "reference’s noise"
"""What tables and legends call the floor."""

_LONGEST_STEM = 60
_DEVICES = re.compile(r"con|prn|aux|nul|com\d|lpt\d", re.IGNORECASE)  # no file's name on Windows


def stems(names: Iterable[str]) -> list[str]:
    """A stem for each name that is safe on any file system and in LaTeX, and no other's."""
    taken: dict[str, str] = {}
    for name in names:
        base = re.sub(r"[^A-Za-z0-9_-]+", "_", name)[:_LONGEST_STEM].strip("_-") or "unnamed"
        stem, count = base, 1
        while stem.lower() in taken or _DEVICES.fullmatch(stem):
            count += 1
            stem = f"{base}-{count}"
        taken[stem.lower()] = stem
    return list(taken.values())


def as_value(setting: Any) -> Value:
    """A config's value as a label: lists and nulls become text."""
    return setting if isinstance(setting, Value) else "null" if setting is None else str(setting)


def is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def text(value: Value | None) -> str:
    """A label's value on one line. None stands for a row that lacks the label."""
    if value is None:
        return "–"
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return f"{value:g}" if float(f"{value:g}") == value else f"{value:.8g}"
    return re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]", " ", str(value))


def shown(key: str, value: Value | None, metrics: Mapping[str, Metric]) -> str:
    """A label's value under a heading that names its key."""
    if key == "metric" and value in metrics:
        return text(metrics[str(value)].label)
    return f"{NOISY} (noisy input)" if (key, value) == ("denoiser", NOISY) else text(value)


def described(labels: Mapping[str, Value | None], metrics: Mapping[str, Metric]) -> str:
    """Labels that stand alone, as in `interior, umbra, spp 4`."""
    return ", ".join(
        shown(key, value, metrics)
        if key in ("scene", "denoiser", "metric") or (key == "bin" and value != "all")
        else ("all" if key == "bin" else f"{text(key)} {text(value)}")
        for key, value in labels.items()
        if value is not None
    )


def label_values(rows: Sequence[Row]) -> dict[str, list[Value | None]]:
    """Each label's values as they first appear, or sorted if all are numbers. None comes first."""
    labels = [row.labels for row in rows]
    found: dict[str, list[Value | None]] = {}
    for key in dict.fromkeys(key for one in labels for key in one):
        values: list[Any] = list(dict.fromkeys(one[key] for one in labels if key in one))
        lacking = [None] if any(key not in one for one in labels) else []
        found[key] = [*lacking, *(sorted(values) if all(map(is_number, values)) else values)]
    return found


def in_order(
    places: Iterable[tuple[Any, ...]], keys: Sequence[str], values: Mapping[str, Sequence[Any]]
) -> list[tuple[Any, ...]]:
    """The distinct tuples of values for `keys`, in the order of `label_values`."""
    ranks = [{value: rank for rank, value in enumerate(values[key])} for key in keys]
    return sorted(set(places), key=lambda place: [rank[one] for rank, one in zip(ranks, place)])
