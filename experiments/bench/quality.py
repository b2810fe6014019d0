"""Denoisers side by side, on one noisy clip in which the camera and an object move."""

from typing import Any

import torch
from omegaconf import DictConfig
from torch import Tensor

from stillray.datasets.clips import half_of, last_of_parts
from stillray.errors import ArgumentError
from stillray.experiments import metrics
from stillray.experiments.bench.contact_sheet import contact_sheet
from stillray.experiments.bench.lineup import moving_stage
from stillray.experiments.bench.result import Result
from stillray.experiments.denoisers import named_denoisers
from stillray.experiments.exposure import warn_if_badly_exposed
from stillray.experiments.lab.cache import opened_cache
from stillray.experiments.lab.plan import Plan, Preset, Subject
from stillray.experiments.lab.references import add_references
from stillray.experiments.lab.trial import Case, Trial, run_trial
from stillray.experiments.settings import Settings, or_auto
from stillray.render.checks import as_count
from stillray.render.integrators.tracer import MOST_SPP

_COLUMNS = ["flip", "flicker", "net flicker", "psnr", "energy"]
_MOST_FRAMES = 10_000
_ONE_CLIP = Preset(width=1, height=1, frames=2, repeats=1, reference_budget=2)  # the rest is given
FLOOR = "reference's noise"


@torch.no_grad()
def measure(config: DictConfig, _: Settings) -> Result:
    """Each denoiser's errors, between those of the noisy frames and of the references' noise."""
    frames, config = as_count("frames", config.frames, 2, _MOST_FRAMES), config.copy()
    config.auto = config.auto.quality  # references would take too long at the timings' size
    settings = Settings.read(config)
    pairs = min(as_count("scored_pairs", config.scored_pairs, 1), frames // 2)
    scored = last_of_parts(pairs, frames)
    film: dict[str, Any] = {
        "width": settings.width,
        "height": settings.height,
        "spp": as_count("spp", or_auto(config, "spp", settings.device), 1, MOST_SPP),
        "reference_spp": 2 * half_of(or_auto(config, "reference_spp", settings.device)),
    }
    denoisers = named_denoisers(config.denoisers, settings.device)
    scene, cameras = moving_stage(config, settings, frames)
    if FLOOR in denoisers:
        raise ArgumentError(f"denoisers would give two rows the name {FLOOR}")
    keys = {key: getattr(settings, key) for key in ("seed", "fps", "tracer", "device")}
    plan = Plan.of(denoisers, film | keys | {"frames": frames}, cpu=_ONE_CLIP, gpu=_ONE_CLIP)
    case = Case(
        subject=Subject(settings.scene.name, scene, cameras, settings.width, settings.height),
        condition={"spp": film["spp"]},
        scored=[index - back for index in scored for back in (1, 0)],
    )
    trial = run_trial(plan, case)
    with opened_cache(None) as cache:
        add_references(plan, trial, cache)
    warn_if_badly_exposed(trial.last.reference, scene.exposure)
    moments = trial.moments.items()
    images = {one.name: {i: moment.images[one] for i, moment in moments} for one in trial.methods}
    captioned = [(name, own[scored[-1]]) for name, own in images.items()]
    captioned.append(("reference", trial.last.reference))
    images[FLOOR] = {index: moment.halves[:1] for index, moment in moments}
    rows = [(name, *_scores(trial, own, scored)) for name, own in images.items()]
    return Result(
        f"{settings.scene.name}, {settings.width}x{settings.height}, {film['spp']} spp",
        _COLUMNS,
        rows,
        remarks=[
            f"Scored at frames {scored}, from 0, against {film['reference_spp']} spp.",
            "Net flicker is a root mean square, free of the reference's noise; the rest are not.",
        ],
        picture=contact_sheet(
            [(name, settings.display(one[0], scene.exposure)) for name, one in captioned]
        ),
        chosen={**film, "frames": frames, "scored_pairs": pairs},
    )


def _scores(trial: Trial, images: dict[int, Tensor], scored: list[int]) -> list[float]:
    """A row of the table, as means over the scored frames."""
    scores, exposure = [], trial.exposure
    for index in scored:
        both, references, frames = trial.pairs(images, index)
        halves = [trial.moments[one].halves for one in (index - 1, index)]
        figures = (
            metrics.flip(both[1], references[1], exposure),
            metrics.flicker(both, references, frames, exposure),
            metrics.net_flicker(both, halves, frames, exposure),
            metrics.psnr(both[1], references[1], exposure),
            metrics.energy(both[1], references[1]),
        )
        scores.append([float(figure) for figure in figures])
    return torch.tensor(scores).mean(dim=0).tolist()
