"""The error beside the edges of one light's shadows, as the study `shadow_edges` finds them."""

from collections.abc import Mapping
from functools import partial

import torch
from torch import Tensor

from stillray.experiments.instruments.edges import NEAR_PIXELS, Shadows
from stillray.experiments.instruments.errors import LEVELS
from stillray.experiments.instruments.key_light import Light, key_light
from stillray.experiments.lab.cache import SampleCache
from stillray.experiments.lab.plan import Plan
from stillray.experiments.lab.references import reference_light
from stillray.experiments.lab.trial import Case, Trial
from stillray.experiments.metrics import displayed


def strongest_light(plan: Plan, case: Case) -> Light | None:
    """The light that casts the strongest shadows in the clip's last frame; None in the dark."""
    subject, last = case.subject, case.scored[-1]
    scene, camera = subject.scene.at(last / plan.fps), subject.cameras[last]
    return key_light(plan.tracer, scene, camera, subject.width / subject.height)


def near_edges(
    plan: Plan, trial: Trial, index: int, light: Light, samples: int, cache: SampleCache
) -> Tensor:
    """A bool `[H, W]`, the pixels of a scored frame within `NEAR_PIXELS` of half visibility."""
    direct = partial(reference_light, plan, trial.case, index, light, samples, cache)
    shadows = Shadows.find(direct(centred=False), trial.moments[index].guides, direct(centred=True))
    return shadows.distance.abs() < NEAR_PIXELS


def edge_errors(
    trial: Trial, images: Mapping[int, Tensor], masks: Mapping[int, Tensor]
) -> list[float]:
    """The RMS error in 8-bit levels over all the frames' masks, with and without reference noise.

    The noises of the reference's halves cancel in the mean of (x - r₁)(x - r₂), which chance may
    leave below 0: that counts as 0.
    """
    squares = []
    for index, mask in masks.items():
        moment = trial.moments[index]
        whole, first, second = (
            torch.sub(*displayed(images[index], one, trial.exposure))[0, :, mask].flatten()
            for one in (moment.reference, *moment.halves)
        )
        squares.append(torch.stack([whole.square(), first * second]))
    return (LEVELS * torch.cat(squares, dim=1).mean(dim=1).relu().sqrt()).tolist()
