"""Finished cases, kept by all that determines them, for a run that resumes."""

import inspect
import shutil
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from torch import nn

from stillray import datasets, denoise, experiments, render
from stillray.errors import FileError
from stillray.experiments.lab.digests import digest, scene_content, source_digest
from stillray.experiments.lab.plan import Plan
from stillray.experiments.lab.trial import Case
from stillray.experiments.reporting.store import read_store, write_store
from stillray.experiments.results import Results


def fingerprint(keys: Any, callables: Iterable[Any]) -> str:
    """Of a run's keys, our code, and the weights and files of its study, denoisers and metrics."""
    packages = datasets, denoise, experiments, render
    code = [source_digest(Path(package.__path__[0])) for package in packages]
    return digest(keys, code, [_state(getattr(one, "func", one)) for one in callables])


def _state(thing: Any) -> list[Any]:
    parts, weights = [thing], []
    if isinstance(thing, nn.Module):
        parts = list(thing.modules())
        weights = [one for one in thing.state_dict().values() if not nn.parameter.is_lazy(one)]
    files = {getattr(inspect.getmodule(part), "__file__", None) for part in parts}
    return [weights, [Path(file).read_bytes() for file in sorted(filter(None, files))]]


def entry_of(plan: Plan, case: Case, number: int) -> Path | None:
    """The journal is named by a `fingerprint`. This adds what `auto` and the keys' files gave."""
    if plan._hooks.journal is None:
        return None
    subject = case.subject
    scenes = [subject.scene.at(index / plan.fps) for index in (0, *case.scored)]
    more = number, case.condition, subject.cameras, subject.scene.exposure
    sizes = plan.preset, plan.device.type, subject.width, subject.height
    return plan._hooks.journal / digest(list(map(scene_content, scenes)), more, sizes)


def finished(entry: Path | None) -> Results | None:
    """What an earlier run recorded there, if it is whole."""
    if entry is not None and entry.is_dir():
        with suppress(FileError):
            return read_store(entry)
        shutil.rmtree(entry, ignore_errors=True)
    return None


def record(part: Results, entry: Path | None) -> None:
    """The entry appears whole or not at all."""
    if entry is not None:
        with suppress(OSError):  # a twin of this job got there first, or ended and cleared it
            entry.parent.mkdir(parents=True, exist_ok=True)
            written = Path(tempfile.mkdtemp(dir=entry.parent))
            write_store(part, written)
            written.rename(entry)
