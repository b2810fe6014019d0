"""The study `shadow_edges`."""

from collections.abc import Iterator, Sequence
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor

from stillray.datasets.study_scenes import shadow_stage
from stillray.errors import ArgumentError, warn
from stillray.experiments.instruments.catalogue import Reading
from stillray.experiments.instruments.edges import LIT, NEAR_PIXELS, UMBRA, Profile, Shadows
from stillray.experiments.instruments.errors import Bin, errors_in, everything
from stillray.experiments.instruments.key_light import Light, key_light, lit_by
from stillray.experiments.lab.cache import SampleCache
from stillray.experiments.lab.cases import Images, Instrument, run_cases
from stillray.experiments.lab.galleries import gallery
from stillray.experiments.lab.plan import Denoisers, Plan, Preset, Subject, as_values, one_at_a_time
from stillray.experiments.lab.references import reference_light
from stillray.experiments.lab.sweeps import at_base, sweep_charts
from stillray.experiments.lab.trial import Case, Trial
from stillray.experiments.reporting.pictures import map_picture
from stillray.experiments.results import Chart, Results, Table, Value
from stillray.experiments.settings import is_auto
from stillray.render.checks import as_count
from stillray.render.integrators.tracer import MOST_SPP

_CPU, _GPU = Preset(128, 72, 12, 4, 512), Preset(640, 360, 32, 8, 4096)
_REGIONS: list[Value] = ["umbra", "penumbra", "lit", "near_edge"]
_KINDS: list[Value] = ["still", "arriving", "leaving"]
_AXES = {
    "light_size": "The sun's width, degrees",
    "occluder_height": "The occluder's height, m",
    "spp": "Samples a pixel",
}


def shadow_edges(
    denoisers: Denoisers,
    *,
    light_size: float | Sequence[float] = (4.0, 0.5, 8.0),
    occluder_height: float | Sequence[float] = (1.4, 0.7, 2.8),
    light: Light = "auto",
    reach: int | str = "auto",
    visibility_spp: int = 128,
    **shared: Any,
) -> Results:
    """Error in and across one light's shadows, the width of their edges, and their lag.

    Args:
        light_size, occluder_height: the sun's width in degrees and the plates' height in metres,
            in the study's own scene. With `spp`, each is swept alone from its first value.
        light: an index into `scene.lights`, a glowing material's name, or "sky". "auto" takes the
            one that casts the strongest shadows in view.
        reach: pixels each way from an edge; "auto" is an eighth of the height.
        visibility_spp: light samples a pixel, for finding the edges.
    """
    plan = Plan.of(denoisers, shared, cpu=_CPU, gpu=_GPU, spp=(1, 2, 8), least_frames=2)
    swept = {
        "light_size": as_values("light_size", light_size),
        "occluder_height": as_values("occluder_height", occluder_height),
    }
    if isinstance(light, bool) or not isinstance(light, int | str):
        raise ArgumentError(f"light must be auto, sky, an index or a material's name, not {light}")
    pixels = None if is_auto(reach) else as_count("reach", reach, 2, 1024)
    samples = as_count("visibility_spp", visibility_spp, 1, MOST_SPP)
    swept = {} if plan.has_scene else swept
    stage = cache(shadow_stage)
    for condition in one_at_a_time(**swept):
        stage(**condition)  # which checks them

    @cache
    def subjects(**condition: Any) -> list[Subject]:
        return plan.subjects({"shadow_stage": partial(stage, **condition)}, path="still")

    cases = [
        Case(subject=subject, condition=condition, scored=[plan.frames - 2, plan.frames - 1])
        for condition in one_at_a_time(**swept, spp=plan.spp)
        for subject in subjects(**{key: condition[key] for key in swept})
    ]
    if light != "auto":
        for case in cases:
            lit_by(case.subject.scene, light)  # which checks it, before any tracing
    instrument = partial(_instrument, plan, cases[0].condition, light, pixels, samples)
    results = run_cases("shadow_edges", plan, cases, instrument)
    if plan.has_scene:
        results.notes.append("Light size and occluder height are swept in the built-in scene only.")
    _present(results, swept | {"spp": plan.spp})
    return results


def _instrument(
    plan: Plan,
    base: dict[str, Value],
    light: Light,
    reach: int | None,
    samples: int,
    trial: Trial,
    store: SampleCache,
) -> Instrument:
    subject, (before, now) = trial.case.subject, trial.moments.values()
    reach = reach or max(subject.height // 8, 4)
    aspect = subject.width / subject.height
    key = key_light(plan.tracer, now.scene, now.camera, aspect) if light == "auto" else light

    def light_of(index: int, centred: bool) -> Tensor:
        if key is None:
            return torch.zeros_like(now.halves)
        return reference_light(plan, trial.case, index, key, samples, store, centred=centred)

    earlier, later = trial.moments
    shadows = Shadows.find(light_of(later, False), now.guides, light_of(later, True))
    past = Shadows.find(light_of(earlier, False), before.guides)
    speed = shadows.speed(past, (before.guides, now.guides))
    kinds, visibility = shadows.kinds(speed), shadows.visibility
    near = shadows.distance.abs() < NEAR_PIXELS
    regions = [
        everything(visibility),
        Bin("umbra", visibility <= UMBRA),
        Bin("penumbra", (visibility > UMBRA) & (visibility < LIT)),
        Bin("lit", visibility >= LIT),
        Bin("near_edge", near),
    ]

    def read(images: Images) -> Iterator[Reading]:
        last, reference = images[trial.case.scored[-1]], now.reference
        yield from errors_in(regions, last, reference, trial.exposure, own=plan.metrics)
        for kind, mask in kinds.items():
            profile = Profile.of(shadows, mask, reach, last - reference)
            if profile.has_both_sides:
                yield from _edge(kind, profile, speed[mask & near].mean())
                if kind == "still" or trial.case.condition == base:
                    yield from _across(kind, profile, shadows, mask, last, trial)

    notes = [f"The shadows in {subject.name} are those of light {key!r}."]
    if not near.any():
        notes = [
            f"No shadow's edge is in view in {subject.name}; `light` or `camera` may find one."
        ]
        warn(f"no shadow's edge is in view in {subject.name}, so only regions are scored")
    elif not (near & (kinds["arriving"] | kinds["leaving"])).any():
        notes.append(f"No shadow moves in {subject.name}, so there is no lag to measure.")
    distance = shadows.distance.where(shadows.distance.abs() < reach, torch.nan)
    maps = [
        map_picture("visibility", visibility, 0, 1, "The share of the light that arrives."),
        map_picture("distance", distance, -reach, reach, "Pixels to the edge; lit is positive."),
    ]
    return Instrument(read, [gallery(plan, trial, maps, focus=near)], notes)


def _edge(kind: str, profile: Profile, speed: Tensor) -> Iterator[Reading]:
    widths, truth = profile.widths()
    values = {"edge_width": widths, "widening": widths - truth}
    values["reference_width"] = torch.full_like(widths, truth)
    if kind != "still":
        values["lag"] = profile.shifts() * (-1 if kind == "arriving" else 1)
        values["lag_frames"] = values["lag"] / abs(float(speed))
    for metric, own in values.items():
        yield Reading(kind, metric, own, int(profile.pixels.sum()))


def _across(
    kind: str, profile: Profile, shadows: Shadows, mask: Tensor, images: Tensor, trial: Trial
) -> Iterator[Reading]:
    """The profile, with a bin for each pixel of distance."""
    floors = shadows.distance.floor() + 0.5
    bins = [Bin(f"distance_{at}", mask & (floors == at), at) for at in profile.centres.tolist()]
    errors = errors_in(bins, images, trial.last.reference, trial.exposure, ["rmse"])
    for error, signed in zip(errors, profile.error.T):
        for metric, values in (("rmse", error.values), ("visibility_error", signed)):
            yield Reading(error.bin, metric, values, error.pixels, error.at, {"edge": kind})


def _present(results: Results, swept: dict[str, list[Value]]) -> None:
    base, distance = at_base(swept), "Pixels from the edge; lit is positive"
    results.tables = [
        Table(
            name="regions",
            title="Error by region",
            caption=f"near_edge is within {NEAR_PIXELS} pixels of half visibility.",
            where=base | {"metric": ["psnr"], "bin": _REGIONS},
            columns=["bin"],
        ),
        Table(
            name="edges",
            title="Width and lag",
            caption="Ahead of a moving shadow its edge is arriving, and behind it leaving.",
            where=base | {"metric": ["edge_width", "reference_width", "lag", "lag_frames"]},
            columns=["metric"],
        ),
        Table(
            name="all_metrics",
            title="Every metric",
            where=base | {"bin": ["all", *_REGIONS]},
            columns=["metric"],
        ),
    ]
    results.charts = [
        Chart(
            name=name,
            title=title,
            caption=caption,
            metric=metric,
            where=base | {"edge": _KINDS},
            x="at",
            x_label=distance,
            log_y=metric == "rmse",
        )
        for name, metric, title, caption in (
            ("profile", "rmse", "Error across the edge", ""),
            (
                "signed_profile",
                "visibility_error",
                "Signed error across the edge",
                "Blur is light on the dark side and dark on the lit one. Lag is of one sign.",
            ),
        )
    ]
    for metric, title, bins in (
        ("widening", "Widening of still edges", ["still"]),
        ("lag_frames", "Lag", _KINDS[1:]),
        ("psnr", "Error by region", _REGIONS[:3]),
    ):
        results.charts += sweep_charts(metric, title, {"bin": list(bins)}, swept, _AXES)
