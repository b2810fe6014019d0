"""Finding the runs below some folders."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from stillray.errors import FileError, warn
from stillray.experiments.output import RECORDS
from stillray.experiments.reporting.names import as_value
from stillray.experiments.reporting.store import STORE, read_store
from stillray.experiments.results import Results, Value

MOST_RUNS = 1000
_JOB = re.compile(r"job-\d+")


@dataclass(frozen=True)
class Run:
    """A folder's results.

    Attributes:
        name: the folder's path from that which holds all the runs.
        settings: by dotted key.
    """

    name: str
    results: Results
    settings: dict[str, Value]

    @classmethod
    def of(cls, name: str, results: Results) -> Run:
        try:
            tree = yaml.safe_load(results.settings)
        except (yaml.YAMLError, RecursionError):
            tree = None  # from Python, settings may be any text
        tree = tree if isinstance(tree, dict) else {"settings": results.settings}
        return cls(name, results, {k: v for k, v in _flat(tree) if k not in ("out", "cache")})


def read_runs(folders: Sequence[Path]) -> list[Run]:
    """Each run once, with job-2 before job-10."""
    found: dict[Path, None] = {}
    for folder in folders:
        if not folder.is_dir():
            cause = "it is not a folder" if folder.exists() else "there is no such folder"
            raise FileError(f"input {folder}: {cause}")
        if not (runs := _search(folder)):
            raise FileError(f"input {folder}: no run of evaluate or demo has a {STORE} in it")
        found |= dict.fromkeys(runs)
    if len(found) > MOST_RUNS:
        raise FileError(f"input holds {len(found)} runs; a report takes {MOST_RUNS} at most")
    root = Path(os.path.commonpath([folder.parent for folder in found]))
    return [Run.of(folder.relative_to(root).as_posix(), read_store(folder)) for folder in found]


def _search(top: Path) -> list[Path]:
    """Hidden folders are passed over, since unfinished output lies in one."""
    runs, empty = [], []
    for path, names, files in os.walk(top):
        folder = Path(path)
        if STORE in files:
            runs.append(folder.resolve())
        names[:] = sorted((name for name in names if not name.startswith(".")), key=_natural)
        runs += [
            (folder / name).resolve()
            for name in names
            if (folder / name).is_symlink() and (folder / name / STORE).is_file()
        ]
        empty += [
            folder / job for job in _jobs(folder, names) if not (folder / job / STORE).exists()
        ]
    if empty:
        warn(f"left out, for want of a {STORE}: {', '.join(map(str, empty))}")
    return runs


def _jobs(folder: Path, names: list[str]) -> list[str]:
    """Those with a folder, and those that a sweep records as failed, which leave none."""
    failed = [file.stem for file in (folder / RECORDS).glob("*/job-*.failed")]
    return sorted({name for name in names + failed if _JOB.fullmatch(name)}, key=_natural)


def _natural(name: str) -> list[Any]:
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", name))]


def _flat(tree: dict[Any, Any], prefix: str = "") -> Iterator[tuple[str, Value]]:
    for key, value in tree.items():
        if isinstance(value, dict) and prefix.count(".") < 8:
            yield from _flat(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", as_value(value)
