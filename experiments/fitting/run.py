"""`stillray fit`: recover what is unknown in a scene from pictures of it."""

import copy
import shlex
import sys
import warnings
from functools import partial
from pathlib import Path

import torch
from omegaconf import DictConfig
from rich.progress import Progress
from torch.utils.tensorboard import SummaryWriter

from stillray.errors import warn
from stillray.experiments.console import progress_bars
from stillray.experiments.fitting.descent import Descent
from stillray.experiments.fitting.findings import Arm, fit_results
from stillray.experiments.fitting.plan import Method, Plan
from stillray.experiments.fitting.problem import Problem
from stillray.experiments.fitting.trials import Trial, run_trial, try_rates
from stillray.experiments.output import check_output, output_folder
from stillray.experiments.reporting import write
from stillray.experiments.reporting.names import OWN_LABELS, as_value, stems
from stillray.render import save_scene

_SCENE, _SKY, _SETTINGS = "fitted.glb", "fitted.sky.exr", "fit.yaml"
_FILES = [_SCENE, _SKY, _SETTINGS, *write.FILES]


def check(config: DictConfig) -> None:
    """Raise what `run` would for a bad key, a name that the scene lacks, or a clash in `out`."""
    plan = Plan.read(config)
    check_output(plan.settings.out, "fit", _FILES)
    _checked_problem(plan)


def run(config: DictConfig) -> None:
    """Do the fit and write it to `out`."""
    plan = Plan.read(config)
    out = plan.settings.out
    with output_folder(out, "fit", _FILES) as folder:
        problem = _checked_problem(plan)
        print(f"To watch: tensorboard --logdir {shlex.quote(str(out))}", file=sys.stderr)
        with progress_bars() as bars:
            if plan.pictures is None:
                task = bars.add_task("Targets", total=1)
                problem = problem.with_rendered_targets()
                bars.advance(task)
            logs = stems(method.name for method in plan.methods)
            arms = [
                _run_arm(problem, method, bars, folder / "tensorboard" / "live" / log)
                for method, log in zip(plan.methods, logs)
            ]
        _save(arms[0].trials[0].descent, folder, out)
        swept = {k: as_value(v) for k, v in config.get("swept", {}).items() if k not in OWN_LABELS}
        results = fit_results(problem, arms, swept)
        write.write_results(results, folder)
        (folder / _SETTINGS).write_text(plan.described, encoding="utf-8")
    write.print_summary(results)
    print(*results.notes, f"Wrote {out / _SCENE}", sep="\n")
    write.print_pointers(out)
    for caution in results.cautions:
        warn(caution)


@torch.no_grad()
def _checked_problem(plan: Plan) -> Problem:
    problem = Problem.read(plan)
    for recipe in plan.recipes:
        recipe.make(problem.scene, problem.cameras)
    return problem


def _run_arm(problem: Problem, method: Method, bars: Progress, logs: Path) -> Arm:
    plan = problem.plan
    tries = len(plan.rate_factors) if plan.rate_factors[1:] else 0
    title = "Fitting" if method.denoiser is None else "Fitting with a denoiser"
    task = bars.add_task(title, total=plan.steps * (tries + plan.repeats))
    advance = partial(bars.advance, task)
    tried = try_rates(problem, method, advance) if tries else {}
    factor = min(tried, key=lambda one: tried[one]) if tried else plan.rate_factors[0]
    trials = []
    for repeat in range(plan.repeats):
        descent = Descent(problem, method, factor, f"repeat {repeat}")
        start = descent.scores()
        with SummaryWriter(str(logs / f"repeat_{repeat}"), flush_secs=5) as writer:
            checkpoints = run_trial(descent, advance, writer)
        trials.append(Trial(descent, checkpoints, {"start": start, "end": descent.scores()}))
    return Arm(method.name, factor, tried, trials)


@torch.no_grad()
def _save(descent: Descent, folder: Path, out: Path) -> None:
    """With the fitted views' cameras, and then the held-out ones'. The file is bound for `out`."""
    scene, views = descent.posed()
    scene = copy.copy(scene)
    scene.cameras = [view.camera for view in (*views, *descent.problem.held_out)]
    with warnings.catch_warnings(record=True, action="always") as caught:
        save_scene(scene, folder / _SCENE)
    for one in caught:
        message = str(one.message).replace(str(folder / _SCENE), str(out / _SCENE))
        warnings.warn(message, one.category, stacklevel=1)
