"""The study `mip_levels`."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from torch import Tensor

from stillray.datasets.study_scenes import texture_field
from stillray.denoise.resolve.sampling import RATIOS
from stillray.errors import ArgumentError, warn
from stillray.experiments.instruments import detail
from stillray.experiments.instruments.catalogue import Reading
from stillray.experiments.instruments.errors import LEVELS, Bin, errors_in, everything
from stillray.experiments.lab.cache import SampleCache
from stillray.experiments.lab.cases import Images, Instrument, run_cases
from stillray.experiments.lab.galleries import gallery
from stillray.experiments.lab.plan import Denoisers, Plan, Preset, as_values, one_at_a_time
from stillray.experiments.lab.sweeps import at_base, sweep_charts
from stillray.experiments.lab.trial import Case, Trial
from stillray.experiments.metrics import displayed
from stillray.experiments.reporting.pictures import map_picture
from stillray.experiments.results import Chart, Results, Table, Value
from stillray.render import PathTracer
from stillray.render.checks import check_choice
from stillray.render.integrators.inspection import mip_level
from stillray.render.shading.mipmaps import LEVELS as MIP_LEVELS

_CPU, _GPU = Preset(128, 72, 12, 3, 512), Preset(640, 360, 32, 6, 4096)
_TAPS = {"trilinear": 1, **{f"{taps}x": taps for taps in range(2, 17)}}
_MODES = {ratio: mode for mode, ratio in RATIOS.items()}
_PARTS: list[Value] = ["blur", "sparkle", "steady"]
_AXES = {
    "filter": "Texture filter",
    "mip_bias": "Level bias",
    "upscale": "Upscale ratio",
    "spp": "Samples a pixel",
}


def mip_levels(
    denoisers: Denoisers,
    *,
    filter: str | Sequence[str] = ("16x", "8x", "4x", "2x", "trilinear", "none"),
    mip_bias: float | Sequence[float] = (0.0, -1.0, 1.0),
    upscale: float | Sequence[float] = (1.0, 1.5, 2.0, 3.0),
    resolve: bool = True,
    **shared: Any,
) -> Results:
    """Error by mip level against a supersampled reference, split into blur and sparkle.

    The first three keys and `spp` are each swept alone, from their first values.

    Args:
        filter: "none" for no mips, "trilinear", or the most anisotropic taps, "2x" to "16x".
        mip_bias: levels, on top of the tracer's own and of what upscaling asks for.
        upscale: 1, 1.5, 1.7, 2 or 3.
        resolve: every method is followed by the temporal resolve. Without it, frames are sampled
            at their pixels' centres, and none is upscaled.
    """
    plan = Plan.of(denoisers, shared, cpu=_CPU, gpu=_GPU, least_frames=2)
    check_choice("resolve", resolve, (True, False))
    swept = {
        "filter": as_values("filter", filter),
        "mip_bias": as_values("mip_bias", mip_bias),
        "upscale": as_values("upscale", upscale),
        "spp": plan.spp,
    }
    for ratio in swept["upscale"]:
        check_choice("upscale", ratio, _MODES)
    if not resolve:
        if swept["upscale"][0] != 1:
            raise ArgumentError("upscale is the resolve's work, but resolve is false")
        del swept["upscale"]
    conditions = one_at_a_time(**swept)
    tracers = [_tracer(plan.tracer, condition) for condition in conditions]
    cases = [
        Case(
            subject=subject,
            condition=condition,
            scored=[plan.frames - 2, plan.frames - 1],
            tracer=tracer,
            resolve=_MODES[float(condition["upscale"])] if resolve else None,
            supersampled=True,
        )
        for subject in plan.subjects({"texture_field": texture_field})
        for condition, tracer in zip(conditions, tracers)
    ]
    results = run_cases("mip_levels", plan, cases, partial(_instrument, plan))
    if resolve:
        results.notes.append("Every method, none too, is followed by the same temporal resolve.")
    _present(results, swept)
    return results


def _tracer(tracer: PathTracer, condition: dict[str, Any]) -> PathTracer:
    name, bias = condition["filter"], condition["mip_bias"]
    if name != "none" and name not in _TAPS:
        raise ArgumentError(f"filter must be none, trilinear, or 2x to 16x, not {name!r}")
    replace(tracer, mip_bias=bias)  # which checks it
    taps = _TAPS.get(name, 1)
    return replace(tracer, mips=name in _TAPS, anisotropy=taps, mip_bias=tracer.mip_bias + bias)


def _instrument(plan: Plan, trial: Trial, _: SampleCache) -> Instrument:
    case, (before, now), exposure = trial.case, trial.moments.values(), trial.exposure
    # At the output's size, where the resolve's own bias leaves the cone just as wide.
    view = now.scene, now.camera, case.subject.width, case.subject.height
    chosen = mip_level(case.tracer or plan.tracer, *view)
    footprint = mip_level(replace(plan.tracer, mips=True, anisotropy=1, mip_bias=0.0), *view)
    bins = [everything(chosen), Bin("textured", ~chosen.isnan()), Bin("untextured", chosen.isnan())]
    bins += [*level_bins("level", chosen), *level_bins("footprint", footprint)]
    large = [one for one in bins if one.mask.sum() >= detail.LEAST_PIXELS]
    blurs = detail.Blurs.of(before.reference, exposure), detail.Blurs.of(now.reference, exposure)

    def fine(images: Tensor) -> Tensor:
        return detail.finest_detail(displayed(images, now.reference, exposure)[0])

    true_detail = fine(now.halves)

    def read(images: Images) -> Iterator[Reading]:
        past, last = (images[index] for index in case.scored)
        names = "rmse", "psnr", "relmse", "flip", "energy"
        yield from errors_in(bins, last, now.reference, exposure, names, plan.metrics)
        errors, frames = (blurs[0].errors(past), blurs[1].errors(last)), (before.guides, now.guides)
        parts = detail.split_error(errors, blurs, frames, [one.mask for one in large])
        details = fine(last), true_detail
        for one, squares in zip(large, parts):
            values = {name: LEVELS * square.sqrt() for name, square in squares.items()}
            if one.name not in ("all", "untextured"):
                values["detail"] = detail.detail_kept(*details, one.mask)
            for metric, own in values.items():
                yield Reading(one.name, metric, own, int(one.mask.sum()), one.at)

    notes = []
    if chosen.isnan().all():
        notes.append(f"No texture is in view in {case.subject.name}, so there are no levels.")
        warn(f"no texture is in view in {case.subject.name}, so there are no levels")
    top = max(float(footprint.nan_to_num().max().ceil()), 1.0)
    levels = map_picture("level", chosen.round(), 0, top, "The mip level that the cone chose.")
    return Instrument(read, [gallery(plan, trial, [levels], focus=~chosen.isnan())], notes)


def level_bins(name: str, levels: Tensor) -> list[Bin]:
    """A bin for each whole level, of the pixels `[H, W]` that read mostly from it."""
    nearest = levels.round()
    wholes = map(int, nearest[~nearest.isnan()].unique().tolist())
    return [Bin(f"{name}_{level}", nearest == level, level) for level in wholes]


def _present(results: Results, swept: dict[str, list[Value]]) -> None:
    base, overall = at_base(swept), "textured" if results.select(bin="textured") else "all"
    levels, footprints = (
        [f"{name}_{level}" for level in range(MIP_LEVELS)] for name in ("level", "footprint")
    )
    results.tables = [
        Table(
            name="parts",
            title="Blur and sparkle on textured surfaces",
            caption="The squares of blur, sparkle and steady error add up to that of the whole.",
            where=base | {"bin": [overall], "metric": ["rmse", *_PARTS, "detail"]},
            columns=["metric"],
        ),
        Table(
            name="levels",
            title="Error by the level that the cone chose",
            where=base | {"bin": [*levels], "metric": ["psnr"]},
            columns=["denoiser"],
        ),
        Table(
            name="sweep",
            title="The whole picture, in every case",
            where={"bin": ["all"]},
            columns=["metric"],
        ),
    ]
    results.charts = [
        Chart(
            name="rmse_by_level",
            title="Error by the level that the cone chose",
            metric="rmse",
            where=base | {"bin": [*levels]},
            x="at",
            x_label="Mip level",
            log_y=True,
        )
    ]
    results.charts += [
        Chart(
            name=f"{metric}_by_footprint",
            title=f"{title}, by the pixel's footprint",
            caption="A footprint is the trilinear level, so every filter has the same pixels.",
            metric=metric,
            where=at_base(swept, but="filter") | {"bin": [*footprints]},
            x="at",
            x_label="log₂ of the texels that a pixel spans",
            lines="filter",
        )
        for metric, title in (("blur", "Blur"), ("sparkle", "Sparkle"), ("detail", "Detail"))
    ]
    for metric, title in (("blur", "Blur"), ("sparkle", "Sparkle"), ("psnr", "Error")):
        results.charts += sweep_charts(metric, title, {"bin": [overall]}, swept, _AXES)
