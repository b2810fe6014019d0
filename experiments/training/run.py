"""`stillray train`: train a denoiser on stored clips, or on clips rendered meanwhile."""

import shlex
import time
from contextlib import ExitStack

import torch
from omegaconf import DictConfig
from rich.progress import Progress as Bars

from stillray.errors import FileError
from stillray.experiments.console import print_table, progress_bars
from stillray.experiments.denoisers import build_denoiser
from stillray.experiments.settings import is_auto
from stillray.experiments.training.checkpoint import CHECKPOINT, Progress, read_checkpoint
from stillray.experiments.training.learner import Learner
from stillray.experiments.training.loop import Loop
from stillray.experiments.training.plan import CONFIG, WEIGHTS, Plan, flat_keys
from stillray.experiments.training.records import Records, sole_use
from stillray.experiments.training.sources import Sources

_CLIPS = "stored clips"  # no key of the config has a space
_MOST_ROWS = 12


def check(config: DictConfig) -> None:
    """Raise what `run` would for a bad key, or for another run in `out`."""
    Sources.of(Plan.read(config))


def run(config: DictConfig) -> None:
    """Start, or resume from the checkpoint in `out`."""
    began, plan = time.monotonic(), Plan.read(config)
    sources, is_first = Sources.of(plan), plan.processes.rank == 0
    with ExitStack() as stack:
        stack.enter_context(torch.random.fork_rng(devices=[]))
        learner, progress = _start(plan, sources)
        stack.enter_context(plan.processes.joined(plan.device))
        records, bars = None, Bars(disable=True)
        if is_first:
            stack.enter_context(sole_use(plan))
            bars = stack.enter_context(progress_bars())
            indices = bars.track(range(sources.validation_clips), description="Validation clips")
            records = Records(plan, progress, [*map(sources.validation, indices)])
            stack.callback(records.writer.close)
            records.save(learner)
        if progress.step < plan.steps:
            filling = sources.pool.fill(progress.batches, 1 if sources.identity is None else 8)
            list(bars.track(filling, sources.pool.size, description="Filling the pool"))
        task = bars.add_task("Training", total=plan.steps, completed=progress.step)
        for loss in Loop(plan, progress, learner, sources.pool).run(records, began):
            bars.update(task, completed=progress.step, description=f"Training, loss {loss:.4f}")
    if is_first:
        _report(plan, progress)


def _start(plan: Plan, sources: Sources) -> tuple[Learner, Progress]:
    config, keys = plan.config, flat_keys(plan.config) | {_CLIPS: sources.identity}
    torch.manual_seed(plan.seed)
    denoiser = build_denoiser(config.denoiser, plan.device)[1]
    rate = None if is_auto(config.learning_rate) else config.learning_rate
    learner = Learner(denoiser, config.optimizer, rate, config.weight_decay, config.averaging)
    file = plan.out / CHECKPOINT
    progress, tensors = read_checkpoint(file) if file.is_file() else (Progress(keys=keys), {})
    if progress.step == 0:
        return learner, Progress(keys=keys)
    if progress.keys.get(_CLIPS) != sources.identity:
        raise FileError(
            f"{plan.out} was trained on other clips, with dataset={progress.keys.get('dataset')}; "
            "give those, or choose another out"
        )
    try:
        learner.restore(tensors)
    except (RuntimeError, ValueError) as error:
        raise FileError(f"{file} does not fit the denoiser as it now is: {error}") from error
    progress.keys = keys
    return learner, progress


def _report(plan: Plan, progress: Progress) -> None:
    if scores := progress.scores:
        stride = -(-len(scores) // _MOST_ROWS)
        names = [name for name in scores[-1] if name != "step"]
        rows = [
            [str(row["step"]), *(f"{row.get(name, float('nan')):.4g}" for name in names)]
            for row in (*scores[:-1:stride], scores[-1])
        ]
        print_table(["step", *(name.replace("_", " ") for name in names)], rows)
    else:
        print("There are no validation clips, and so no scores or pictures.")
    if progress.step < plan.steps:
        print(f"Stopped at step {progress.step} of {plan.steps}; the same command goes on.")
    print(f"Wrote {plan.out / WEIGHTS} and {plan.out / CONFIG}.")
    print(f"Use them with --config-dir {shlex.quote(str(plan.out))} and denoiser=trained.")
