"""The study `ablation`."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from torch import Tensor, nn

from stillray.datasets.study_scenes import colonnade
from stillray.errors import ArgumentError
from stillray.experiments.lab.cache import SampleCache
from stillray.experiments.lab.cases import Instrument, run_cases
from stillray.experiments.lab.galleries import gallery
from stillray.experiments.lab.plan import Denoisers, Plan, Preset
from stillray.experiments.lab.trial import Case, Method, Trial
from stillray.experiments.results import NOISY, Chart, Gallery, Results, Row, Table
from stillray.experiments.studies.cuts import read_last_frame
from stillray.render import Frame

_CPU, _GPU = Preset(128, 72, 16, 3, 512), Preset(640, 360, 32, 8, 4096)
_WHOLE = "nothing"
_COMPARED = ("psnr", "flip", "flicker")


class _Forgetful(nn.Module):
    """A denoiser that is never given its history."""

    def __init__(self, denoiser: nn.Module) -> None:
        super().__init__()
        self.denoiser = denoiser

    def forward(self, frame: Frame, history: Any = None) -> tuple[Tensor, Any]:
        return self.denoiser(frame, None)


def ablation(denoisers: Denoisers, **shared: Any) -> Results:
    """Each denoiser without each of its stages in turn, and what that costs on the same noise.

    A denoiser names its stages by a method `ablations()`, which returns a module for each. One
    that has no such method is tried without its history.
    """
    plan = Plan.of(denoisers, shared, cpu=_CPU, gpu=_GPU, least_frames=2)
    methods = [Method(NOISY, None, {"without": _WHOLE})]
    for name, module in plan.denoisers.items():
        variants = {_WHOLE: module, **_ablations(name, module)}
        methods += [Method(name, one, {"without": stage}) for stage, one in variants.items()]
    scored = [plan.frames - 2, plan.frames - 1]
    cases = [
        Case(subject=subject, condition={"spp": spp}, scored=scored, methods=methods)
        for subject in plan.subjects({"colonnade": colonnade})
        for spp in plan.spp
    ]
    results = run_cases("ablation", plan, cases, partial(_instrument, plan))
    results.rows += changes(results.rows)
    _present(results)
    return results


def _ablations(name: str, module: nn.Module) -> Mapping[str, nn.Module]:
    if not hasattr(module, "ablations"):
        return {"history": _Forgetful(module)}
    variants = module.ablations()  # type: ignore[operator]
    if not isinstance(variants, Mapping) or not all(
        isinstance(stage, str) and stage != _WHOLE and isinstance(one, nn.Module)
        for stage, one in variants.items()
    ):
        raise ArgumentError(f"ablations() of denoiser {name} must return modules by stage name")
    return variants


def _instrument(plan: Plan, trial: Trial, _: SampleCache) -> Instrument:
    def of_one(name: str) -> Gallery:
        images = {one: own for one, own in trial.last.images.items() if one.name == name}
        moments = {trial.case.scored[-1]: replace(trial.last, images=images)}
        return gallery(plan, replace(trial, moments=moments), remark=name)

    return Instrument(partial(read_last_frame, plan, trial), list(map(of_one, plan.denoisers)))


def changes(rows: list[Row]) -> list[Row]:
    """Each ablated row minus the whole denoiser's, repeat by repeat, so that noise cancels."""

    def partner(row: Row) -> tuple[Any, ...]:
        return tuple((row.labels | {"without": _WHOLE}).items())

    compared = [row for row in rows if row.metric in _COMPARED]
    whole = {partner(row): row for row in compared if row.condition["without"] == _WHOLE}
    return [
        replace(
            row,
            metric=f"{row.metric}_change",
            values=[own - other for own, other in zip(row.values, whole[partner(row)].values)],
            floor=None,
        )
        for row in compared
        if row.condition["without"] != _WHOLE
    ]


def _present(results: Results) -> None:
    results.tables = [
        Table(
            name="changes",
            title="What changes without each stage",
            caption="The intervals are of paired differences from the whole denoiser.",
            where={"bin": ["all"], "metric": [f"{metric}_change" for metric in _COMPARED]},
            columns=["metric"],
        ),
        Table(
            name="changes_by_age",
            title="The change in PSNR, by a surface's time in view",
            where={"bin": ["disoccluded", "recent", "settled"], "metric": ["psnr_change"]},
            columns=["bin"],
        ),
        Table(name="ghosting", title="Ghosting", where={"metric": ["ghosting"]}, columns=["bin"]),
        Table(name="all_metrics", title="Every metric", where={"bin": ["all"]}, columns=["metric"]),
    ]
    results.charts = [
        Chart(
            name=f"{metric}_change",
            title=f"{results.metrics[f'{metric}_change'].label} without each stage",
            metric=f"{metric}_change",
            where={"bin": ["all"]},
            x="without",
            x_label="Without",
        )
        for metric in _COMPARED
    ]
