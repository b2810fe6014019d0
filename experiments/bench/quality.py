"""Denoisers side by side, on one noisy clip in which the camera and an object move."""

from typing import Any

import torch
from omegaconf import DictConfig
from torch import Tensor

from stillray.datasets.clips import half_of
from stillray.errors import ArgumentError
from stillray.experiments import metrics
from stillray.experiments.bench.edge_error import edge_errors, near_edges, strongest_light
from stillray.experiments.bench.lineup import moving_stage
from stillray.experiments.bench.result import Result
from stillray.experiments.denoisers import named_denoisers
from stillray.experiments.exposure import warn_if_badly_exposed
from stillray.experiments.instruments.key_light import Light, lit_by
from stillray.experiments.lab.cache import opened_cache
from stillray.experiments.lab.plan import Plan, Preset, Subject
from stillray.experiments.lab.references import reference_halves
from stillray.experiments.lab.trial import Case, Trial, run_trial
from stillray.experiments.reporting.contact_sheet import contact_sheet
from stillray.experiments.settings import Settings, is_auto, or_auto
from stillray.render.checks import as_count
from stillray.render.integrators.tracer import MOST_SPP

_COLUMNS = ["flip", "flicker", "net flicker", "psnr", "net psnr", "energy"]
_FIRST_COLUMNS = ["first flip", "first psnr"]
_EDGE_COLUMNS = ["edge error", "net edge error"]
_MOST_FRAMES = 10_000
_ONE_CLIP = Preset(width=1, height=1, frames=2, repeats=1, reference_budget=2)  # the rest is given
FLOOR = "reference's noise"


@torch.no_grad()
def measure(config: DictConfig, settings: Settings) -> Result:
    """Each denoiser's errors, between those of the noisy frames and of the references' noise."""
    chosen = _counts(config, settings)
    scored = _scored_frames(config.scored_pairs, config.scored_from, chosen["frames"])
    plan, case = _staged(config, settings, chosen, scored)
    light = _light(config.light, plan, case)
    trial = run_trial(plan, case)
    with opened_cache(plan.cache) as cache:
        for index, moment in trial.moments.items():
            is_paired = index in scored or index + 1 in scored
            spp = chosen["reference_spp" if is_paired else "first_reference_spp"]
            moment.halves = reference_halves(plan, case, index, spp // 2, cache)
        masks = {
            index: near_edges(plan, trial, index, light, chosen["visibility_spp"], cache)
            for index in scored
            if light is not None
        }
    warn_if_badly_exposed(trial.last.reference, trial.exposure)
    moments = trial.moments.items()
    images = {one.name: {i: moment.images[one] for i, moment in moments} for one in trial.methods}
    captioned = [(name, own[scored[-1]]) for name, own in images.items()]
    captioned.append(("reference", trial.last.reference))
    images[FLOOR] = {index: moment.halves[:1] for index, moment in moments}
    near = sum(int(mask.sum()) for mask in masks.values())
    rows = [
        (name, *_scores(trial, own, scored), *(edge_errors(trial, own, masks) if near else ()))
        for name, own in images.items()
    ]
    return Result(
        f"{settings.scene.name}, {settings.width}x{settings.height}, {chosen['spp']} spp",
        _COLUMNS + _FIRST_COLUMNS + _EDGE_COLUMNS * bool(near),
        rows,
        remarks=[
            f"Scored at frames {scored}, from 0, against {chosen['reference_spp']} spp.",
            "Net figures are free of the reference's noise; the rest are not.",
            f"{near:,} pixels lie near the shadow edges of light {light!r}."
            if near
            else "No shadow's edge was found, so there is no edge error.",
        ],
        picture=contact_sheet(
            [(name, settings.display(one[0], trial.exposure)) for name, one in captioned]
        ),
        chosen={
            **chosen,
            "scored_pairs": len(scored),
            "light": light,
        },
    )


def _counts(config: DictConfig, settings: Settings) -> dict[str, int]:
    """The keys that count frames and samples, checked, with each `auto` settled."""
    counts = {"frames": as_count("frames", config.frames, 2, _MOST_FRAMES)}
    for key in ("spp", "visibility_spp"):
        counts[key] = as_count(key, or_auto(config, key, settings.device), 1, MOST_SPP)
    counts["reference_spp"] = 2 * half_of(or_auto(config, "reference_spp", settings.device))
    first = config.first_reference_spp
    first = counts["reference_spp"] if is_auto(first) else first
    if as_count("first_reference_spp", first, 2, MOST_SPP) % 2:
        raise ArgumentError(f"first_reference_spp must be even, for its two halves, not {first}")
    return counts | {"first_reference_spp": first}


def _scored_frames(pairs: Any, start: Any, frames: int) -> list[int]:
    """The later frame of each pair, of as many as fit between `start` and the clip's end."""
    start, last = min(as_count("scored_from", start, 0), frames - 2), frames - 1
    gaps = min(as_count("scored_pairs", pairs, 1), (frames - start) // 2) - 1
    return [start + 1 + gap * (last - start - 1) // gaps for gap in range(gaps)] + [last]


def _staged(
    config: DictConfig, settings: Settings, counts: dict[str, int], scored: list[int]
) -> tuple[Plan, Case]:
    """The denoisers and the clip, in which frame 0 and the pairs get references."""
    denoisers = named_denoisers(config.denoisers, settings.device)
    if FLOOR in denoisers:
        raise ArgumentError(f"denoisers would give two rows the name {FLOOR}")
    if not isinstance(config.pinned, str | None):
        raise ArgumentError(f"pinned must be a name or null, not {config.pinned}")
    keys = {key: getattr(settings, key) for key in ("seed", "fps", "tracer", "device")}
    keys |= {"frames": counts["frames"], "cache": config.cache}
    plan = Plan.of(denoisers, keys, cpu=_ONE_CLIP, gpu=_ONE_CLIP)
    scene, cameras = moving_stage(config, settings, plan.frames)
    return plan, Case(
        subject=Subject(settings.scene.name, scene, cameras, settings.width, settings.height),
        condition={"spp": counts["spp"]},
        scored=sorted({0, *scored, *(index - 1 for index in scored)}),
        pinned=config.pinned,
        edits=settings.scene.game.edits(),
    )


def _light(given: Any, plan: Plan, case: Case) -> Light | None:
    if given == "auto":
        return strongest_light(plan, case)
    if isinstance(given, bool):
        raise ArgumentError(f"light must be auto, null, sky, an index or a name, not {given}")
    if given is not None:
        lit_by(case.subject.scene, given)  # which checks it, before any tracing
    return given


def _scores(trial: Trial, images: dict[int, Tensor], scored: list[int]) -> list[float]:
    """A row of the table: means over the scored frames, and then frame 0's figures."""
    scores, exposure = [], trial.exposure
    for index in scored:
        both, references, frames = trial.pairs(images, index)
        halves = [trial.moments[one].halves for one in (index - 1, index)]
        figures = (
            metrics.flip(both[1], references[1], exposure),
            metrics.flicker(both, references, frames, exposure),
            metrics.net_flicker(both, halves, frames, exposure),
            metrics.psnr(both[1], references[1], exposure),
            metrics.net_psnr(both[1], halves[1], exposure),
            metrics.energy(both[1], references[1]),
        )
        scores.append([float(figure) for figure in figures])
    first = images[0], trial.moments[0].reference, exposure
    means = torch.tensor(scores).mean(dim=0).tolist()
    return [*means, float(metrics.flip(*first)), float(metrics.psnr(*first))]
