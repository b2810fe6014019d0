"""References: cached, in two halves, and refined until their noise no longer matters."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

import stillray.render
from stillray.datasets.clips import frame_seeds
from stillray.experiments.lab.cache import SampleCache
from stillray.experiments.lab.digests import digest, scene_content, source_digest
from stillray.experiments.lab.plan import Plan
from stillray.experiments.lab.trial import Moment, Trial
from stillray.experiments.metrics import displayed
from stillray.render import Camera, PathTracer, Scene

MARGIN_DECIBELS = 10.0
"""How far under the best method's error `reference_spp=auto` takes the floor."""

_FIRST_SPP, _MOST_GROWTH = 32, 8
_ONLY_SPEED = ("compile", "backend", "wavefront")


def render_key(tracer: PathTracer, scene: Scene, camera: Camera, *more: Any) -> str:
    """A digest of all that determines a render, the renderer's own code included."""
    settings = {key: value for key, value in vars(tracer).items() if key not in _ONLY_SPEED}
    code = source_digest(Path(stillray.render.__file__).parent)
    return digest(code, settings, scene_content(scene), camera, scene.device.type, more)


def add_references(
    plan: Plan, trial: Trial, cache: SampleCache, least: int = 0
) -> tuple[int, bool]:
    """Give each moment its halves. Returns their samples, and whether the budget cut them short.

    Refining starts from `least` samples.
    """
    most = plan.reference_budget // 2 * 2
    spp = plan.reference_spp or min(max(_FIRST_SPP, least), most)
    while True:
        plan._hooks.tell(f"  references at {spp} spp")
        for index, moment in trial.moments.items():
            moment.halves = _halves(plan, trial, index, spp // 2, cache)
        shortfall = 1.0 if plan.reference_spp else _shortfall(trial)
        if shortfall <= 1 or spp == most:
            return spp, shortfall > 1
        spp = min(spp * 2 ** math.ceil(math.log2(min(shortfall, _MOST_GROWTH))), most)


def _halves(plan: Plan, trial: Trial, index: int, samples: int, cache: SampleCache) -> Tensor:
    case, moment, tracer = trial.case, trial.moments[index], plan.tracer
    view: dict[str, Any] = {
        "width": case.subject.width,
        "height": case.subject.height,
        "seed": frame_seeds(plan.seed, index, 2),
        "jitter": None if case.supersampled else (0.0, 0.0),
    }
    if case.supersampled:
        tracer = replace(tracer, mips=False, anisotropy=1, mip_bias=0.0)

    def render(part: range) -> Tensor:
        both = Camera.cat([moment.camera] * 2)
        return tracer(moment.scene, both, spp=len(part), first_sample=part.start, **view).color

    key = render_key(tracer, moment.scene, moment.camera, "color", view)
    return cache.mean(key, samples, render).to(plan.device)


def _shortfall(trial: Trial) -> float:
    """The factor by which the floor must still fall, in squared error on the display."""

    def error(images: Tensor, moment: Moment) -> Tensor:
        return torch.sub(*displayed(images, moment.reference, trial.exposure)).square().mean()

    moments = trial.moments.values()
    floor = sum(float(error(moment.halves, moment)) for moment in moments)
    errors = [sum(float(error(m.images[one], m)) for m in moments) for one in trial.methods]
    # A measured error has the floor in it.
    best = min((one for one in errors if math.isfinite(one)), default=math.inf) - floor
    if floor <= torch.finfo().eps ** 2 * len(moments):  # mere rounding
        return 0.0
    return floor * 10 ** (MARGIN_DECIBELS / 10) / best if best > 0 else math.inf
