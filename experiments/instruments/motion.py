"""Readings of two consecutive frames: flicker, disocclusions and ghosts."""

from collections.abc import Iterator

import torch
from torch import Tensor

from stillray.experiments import metrics
from stillray.experiments.instruments.catalogue import Reading
from stillray.experiments.instruments.errors import Bin
from stillray.experiments.instruments.ghosts import carried, changed, ghosting
from stillray.render import Frame

_YOUNG_FRAMES = 4


def age_bins(age: Tensor) -> list[Bin]:
    """Pixels whose surface came into view in this frame, in the three before, and earlier."""
    new, young = age < 0.5, age < _YOUNG_FRAMES - 0.5
    return [Bin("disoccluded", new), Bin("recent", young & ~new), Bin("settled", ~young)]


def flicker_of(
    images: tuple[Tensor, Tensor],
    references: tuple[Tensor, Tensor],
    frames: tuple[Frame, Frame],
    exposure: float,
) -> Reading:
    """The `flicker` of each repeat. Each pair is of two consecutive frames."""
    values = [metrics.flicker(both, references, frames, exposure) for both in zip(*images)]
    return Reading("all", "flicker", torch.stack(values), images[0][0, 0].numel())


def ghosts_of(
    images: Tensor, halves: tuple[Tensor, Tensor], frame: Frame, age: Tensor
) -> Iterator[Reading]:
    """`ghosting` where a surface was uncovered, and where the light on one changed."""
    past, inside = carried(halves[0], frame)
    differs = inside & changed(past.mean(0, keepdim=True), halves[1].mean(0, keepdim=True))
    for name, mask in (("disoccluded", differs & (age < 0.5)), ("relit", differs & (age >= 0.5))):
        if pixels := int(mask.sum()):
            yield Reading(name, "ghosting", ghosting(images, halves[1], past, mask), pixels)
