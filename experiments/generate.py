"""`stillray generate`: render clips of random scenes into a dataset."""

from collections import Counter
from contextlib import nullcontext
from pathlib import Path

import torch
from omegaconf import DictConfig

from stillray.datasets.random_clips import random_clip
from stillray.datasets.stored.clip_files import encode_clip, read_clip
from stillray.datasets.stored.manifest import SPLITS, Manifest, clip_file
from stillray.datasets.stored.writing import begin, check_folder, publish
from stillray.errors import FileError, StillrayError, warn
from stillray.experiments.console import progress_bars
from stillray.experiments.failures import cause_of, wants_traceback
from stillray.experiments.generate_plan import Plan

_MOST_FAILURES_IN_A_ROW = 3


def check(config: DictConfig) -> None:
    """Raise what `run` would for a bad key, or for another dataset in `out`."""
    plan = Plan.read(config)
    check_folder(plan.folder, plan.manifest)


def run(config: DictConfig) -> None:
    """Make the clips of this shard that are not there yet."""
    plan = Plan.read(config)
    check_folder(plan.folder, plan.manifest)
    begin(plan.folder, plan.manifest)
    with torch.cuda.device(plan.device) if plan.device.type == "cuda" else nullcontext():
        made, failed = _fill(plan)
    print(f"Made {made} clip{'s' * (made != 1)}. {summary(plan.folder)}")
    if failed:
        raise StillrayError(f"these clips could not be made: {', '.join(map(str, failed))}")


def summary(folder: Path) -> str:
    """A sentence on how many clips a dataset has in each split, and how many it lacks."""
    entries = Manifest.read(folder).clips
    counts = Counter(x.split for i, x in enumerate(entries) if (folder / clip_file(i)).is_file())
    splits = ", ".join(f"{counts[split]} {split}" for split in SPLITS)
    return f"{folder} has {counts.total()} of its {len(entries)} clips: {splits}"


def _fill(plan: Plan) -> tuple[int, list[int]]:
    """How many clips were made, and which failed: one odd scene must not hold up the rest."""
    made, failed, in_a_row = 0, [], 0
    with progress_bars() as bars:
        for index in bars.track(list(plan.seeds), description="Generating"):
            if _is_there(plan, index):
                continue
            name = plan.manifest.clips[index].name
            try:
                clip = random_clip(plan.seeds[index], plan.recipe, plan.device, plan.tracer)
            except Exception as error:
                in_a_row += 1
                if in_a_row == _MOST_FAILURES_IN_A_ROW or wants_traceback():
                    raise
                warn(f"clip {index}, of {name}, could not be made: {cause_of(error)}")
                failed.append(index)
            else:
                publish(plan.folder, clip_file(index), encode_clip(clip, name))
                made, in_a_row = made + 1, 0
    return made, failed


def _is_there(plan: Plan, index: int) -> bool:
    file = plan.folder / clip_file(index)
    if not (file.exists() and plan.verify):
        return file.exists()
    try:
        read_clip(file, plan.manifest.clips[index].name)
    except FileError as error:
        warn(f"{error}; it is made again")
        return False
    return True
