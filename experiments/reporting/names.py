"""Labels as text for people, as names of files, and in order."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from stillray.experiments.results import NOISY, Metric, Row, Value

OWN_LABELS = ["scene", "denoiser", "bin", "metric"]
"""The labels that every row has."""

FLOOR = "reference’s noise"
"""What tables and legends call the floor."""

RUN = "run"
"""The label that tells merged runs apart where nothing else does."""

Item = TypeVar("Item")

_LONGEST_STEM = 100  # bytes
_DEVICES = re.compile(r"con|prn|aux|nul|com\d|lpt\d", re.IGNORECASE)  # no file's name on Windows


def stems(names: Iterable[str], allowed: str = "A-Za-z0-9_-") -> list[str]:
    """A stem for each name that is safe on any file system and in LaTeX, and no other's."""
    taken: dict[str, str] = {}
    for name in names:
        safe = re.sub(f"[^{allowed}]+", "_", name).encode()[:_LONGEST_STEM]
        base = safe.decode(errors="ignore").strip("_-. ") or "unnamed"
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
        if key in OWN_LABELS and (key, value) != ("bin", "all")
        else f"{text(key)} {text(value)}"
        for key, value in labels.items()
        if value is not None
    )


def is_of_denoiser(key: str) -> bool:
    """Whether a condition's key makes a variant of a denoiser, and leaves its task the same."""
    return key.startswith("denoiser.") or key == RUN


def variant_keys(rows: Sequence[Row]) -> list[str]:
    """The keys that tell one denoiser's variants apart."""
    variants = grouped(rows, lambda row: row.denoiser).values()
    keys = (key for some in variants for key, values in label_values(some).items() if values[1:])
    return [key for key in dict.fromkeys(keys) if is_of_denoiser(key)]


def as_shown(rows: Iterable[Row], variants: Collection[str]) -> list[Row]:
    """The keys `variants` move into the denoiser's name, so that its variants are rivals.

    A swept `study.key` goes where it only repeats the study's own `key`.
    """
    shown = []
    for row in rows:
        own = {key: value for key, value in row.condition.items() if key in variants}
        rest = {k: v for k, v in row.condition.items() if k not in own and twin(row, k) == k}
        shown.append(replace(row, denoiser=qualified(row.denoiser, own), condition=rest))
    return shown


def twin(row: Row, key: str) -> str:
    """The study's own name for a swept key, if the row has both with one value; else the key."""
    own = key.removeprefix("study.")
    return own if row.condition.get(own) == row.condition[key] else key


def qualified(name: str, labels: Mapping[str, Value]) -> str:
    """As in `relax (passes=3)`."""
    pairs = [f"{key.removeprefix('denoiser.')}={text(value)}" for key, value in labels.items()]
    return f"{name} ({', '.join(pairs)})" if pairs else name


def grouped(items: Iterable[Item], key: Callable[[Item], Any]) -> dict[Any, list[Item]]:
    """The items by key, each in the order in which it first appears."""
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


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
