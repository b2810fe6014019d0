"""A fit's trials as `Results`."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from stillray.experiments.fitting.descent import Score
from stillray.experiments.fitting.images import SEEN, Image
from stillray.experiments.fitting.problem import Problem
from stillray.experiments.fitting.trials import Trial
from stillray.experiments.metrics import displayed
from stillray.experiments.reporting.pictures import map_picture, picture
from stillray.experiments.results import Chart, Gallery, Metric, Results, Row, Table
from stillray.render.display.srgb import linear_to_srgb

_METRICS = {
    "loss": Metric("loss of a step", "low"),
    "seconds": Metric("seconds"),
    "stops": Metric("exposure (stops)", digits="+.3f"),
    "left": Metric("share of the error left", "low"),
}
_ENDS = ("start", "end")
_VIEWS_SHOWN = 2


@dataclass(frozen=True)
class Arm:
    """One method's repeats, at the best rate factor of those `tried`, if several were."""

    name: str
    rate_factor: float
    tried: dict[float, float]
    trials: list[Trial]


def fit_results(problem: Problem, arms: Sequence[Arm], swept: dict[str, Any]) -> Results:
    """Tables and charts of all the trials, and pictures of each arm's first."""
    plan, first = problem.plan, arms[0].trials[0]
    errors = {_slug(*key): f"{key[0]}: {key[1]}" for key in first.checkpoints[0].errors}
    psnrs = {_slug("psnr", kind): f"PSNR of {kind} (dB)" for kind in first.scores["end"]}
    rows = [
        Row(
            scene=plan.settings.scene.name,
            denoiser=arm.name,
            bin=name,
            metric=metric,
            condition=swept,
            values=values,
            at=at,
        )
        for arm in arms
        for name, metric, values, at in _entries(problem, arm)
    ]
    return Results(
        study="fit " + ", ".join(recipe.name for recipe in plan.recipes),
        rows=rows,
        metrics=_METRICS
        | {key: Metric(label, "low") for key, label in errors.items()}
        | {key: Metric(label, "high", ".1f") for key, label in psnrs.items()},
        tables=_tables([*errors, *psnrs], len(arms) > 1),
        charts=list(_charts(errors, len(arms) > 1)),
        galleries=[*_view_galleries(problem, arms), *_texel_galleries(problem, arms)],
        facts=[
            f"views: {len(problem.fitted)} fitted, {len(problem.held_out)} held out",
            "{2} × {1} pixels".format(*problem.fitted[0].image.shape),
            f"steps: {plan.steps}, each on {min(plan.views_per_step, len(problem.fitted))} of them",
            f"{plan.spp} spp, and {plan.gradient_spp} for the gradient",
            str(plan.settings.device),
        ],
        notes=list(_notes(problem, arms)),
        cautions=list(_cautions(problem, arms)),
        settings=plan.described,
    )


def psnr(score: Score, exposure: float) -> float:
    """The mean over views, of the usable pixels, each view displayed as its picture was exposed."""
    total = 0.0
    for render, target, gain in zip(score.renders, score.targets, score.gains):
        error = torch.sub(*displayed(render[None] / gain, target.image[None], exposure))[0]
        total -= 10 * float(error[target.usable].square().mean().clamp(min=1e-12).log10())
    return total / len(score.targets)


def _slug(*words: str) -> str:
    return re.sub(r"\W+", "_", " ".join(words)).strip("_")


def _entries(problem: Problem, arm: Arm) -> Iterator[tuple[str, str, list[float], float | None]]:
    """Each row's bin, metric, repeats and place on the axis of steps."""
    moments = list(zip(*(trial.checkpoints for trial in arm.trials)))
    for end, same in zip(_ENDS, (moments[0], moments[-1])):
        for key in same[0].errors:
            yield end, _slug(*key), [one.errors[key] for one in same], None
        for kind in arm.trials[0].scores[end]:
            scores = [trial.scores[end][kind] for trial in arm.trials]
            values = [psnr(score, problem.scene.exposure) for score in scores]
            yield end, _slug("psnr", kind), values, None
    yield "end", "seconds", [one.seconds for one in moments[-1]], None
    for same in moments:
        name, step = f"step_{same[0].step}", same[0].step
        for key in same[0].errors:
            yield name, _slug(*key), [one.errors[key] for one in same], step
        yield name, "seconds", [one.seconds for one in same], step
        if step:
            yield name, "loss", [one.loss for one in same], step
    for factor, share in arm.tried.items():
        yield f"rate × {factor}", "left", [share], None
    if problem.plan.exposures != "fixed":
        for kind, score in arm.trials[0].scores["end"].items():
            for index, target in enumerate(score.targets):
                gains = [float(trial.scores["end"][kind].gains[index]) for trial in arm.trials]
                yield target.name, "stops", [-math.log2(gain) for gain in gains], None


def _tables(summary: list[Any], has_rivals: bool) -> list[Table]:
    ends: list[Any] = list(_ENDS)
    return [
        Table(
            name="summary",
            title="Errors at the start and the end",
            where={"bin": ends, "metric": summary + ["seconds"] * has_rivals},
            columns=["bin"],
        ),
        Table(
            name="rates",
            title="Learning rates tried",
            caption="On a start and noise that no repeat has. Each method goes on with its best.",
            where={"metric": ["left"]},
            columns=["denoiser"],
        ),
        Table(
            name="exposures",
            title="Each picture’s exposure",
            caption="Over the scene’s own. A held-out picture’s is metered against its render.",
            where={"metric": ["stops"]},
            columns=["denoiser"],
        ),
    ]


def _charts(errors: dict[str, str], has_rivals: bool) -> Iterator[Chart]:
    by_step: dict[str, Any] = {"x": "at", "x_label": "step", "log_y": True}
    by_time: dict[str, Any] = {"x": "seconds", "x_label": "seconds", "along": "bin", "log_y": True}
    for key, label in errors.items():
        yield Chart(name=f"{key}_by_step", title=f"{label} by step", metric=key, **by_step)
        if has_rivals:
            yield Chart(name=f"{key}_by_time", title=f"{label} by time", metric=key, **by_time)
    caption = "It holds the variance of the step’s own render, so it levels off above 0."
    yield Chart(
        name="loss_by_step", title="Loss by step", caption=caption, metric="loss", **by_step
    )


def _results_by_name(arms: Sequence[Arm]) -> dict[str, Trial]:
    return {f"result ({arm.name})" if arms[1:] else "result": arm.trials[0] for arm in arms}


def _view_galleries(problem: Problem, arms: Sequence[Arm]) -> Iterator[Gallery]:
    def shown(image: Tensor) -> Tensor:
        return problem.plan.settings.display(image, problem.scene.exposure)

    for kind, start in arms[0].trials[0].scores["start"].items():
        scores = {"start": start}
        scores |= {name: one.scores["end"][kind] for name, one in _results_by_name(arms).items()}
        count = len(start.targets)
        for index in range(0, count, math.ceil(count / _VIEWS_SHOWN)):
            target = start.targets[index]
            pictures = [
                picture(name, shown(score.renders[index] / score.gains[index]))
                for name, score in scores.items()
            ]
            pictures.append(picture("target", shown(target.image)))
            if not target.usable.all():
                caption = "The share of each pixel’s channels that is neither masked nor clipped."
                pictures.append(map_picture("usable", target.usable.float().mean(0), 0, 1, caption))
            yield Gallery(title=f"{target.name}, of the {kind}", pictures=pictures)


def _texel_galleries(problem: Problem, arms: Sequence[Arm]) -> Iterator[Gallery]:
    for name, unknown in arms[0].trials[0].descent.unknowns.items():
        if isinstance(unknown, Image):
            results = _results_by_name(arms).items()
            texels: dict[str, Any] = {"start": unknown.start}
            texels |= {key: trial.descent.unknowns[name].texels for key, trial in results}
            texels |= {"truth": unknown.truth} if problem.plan.truth else {}
            pictures = [
                picture(key, linear_to_srgb(unknown.shown(one.detach()).clamp(0, 1)))
                for key, one in texels.items()
            ]
            pictures.append(map_picture("seen", unknown.seen, 0, 1, "The texels that views see."))
            yield Gallery(title=f"{name}: its texels", pictures=pictures)


def _notes(problem: Problem, arms: Sequence[Arm]) -> Iterator[str]:
    for name, unknown in arms[0].trials[0].descent.unknowns.items():
        if isinstance(unknown, Image) and problem.plan.truth:
            yield (
                f"The error of {name} is the root mean square over the texels that the views see, "
                f"{unknown.seen.float().mean():.0%} of all: those that sway the pictures at least "
                f"{SEEN:g} times as much as the mean texel."
            )
    for arm in arms:
        if arm.tried:
            is_at_end = arm.rate_factor in (min(arm.tried), max(arm.tried))
            remark = ", at an end of those tried" * is_at_end
            yield f"The best rate factor for {arm.name} was {arm.rate_factor:g}{remark}."


def _cautions(problem: Problem, arms: Sequence[Arm]) -> Iterator[str]:
    for arm in arms:
        ends = [[one.scores[end]["fitted views"] for end in _ENDS] for one in arm.trials]
        if any(end.loss(problem.plan.loss) > start.loss(problem.plan.loss) for start, end in ends):
            which = f" with denoiser {arm.name}" * (len(arms) > 1)
            yield (
                f"The fit{which} ended further from the pictures than it started: lower "
                "rate_factor, or raise spp and gradient_spp."
            )
