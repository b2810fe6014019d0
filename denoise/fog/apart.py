"""Taking fog's light out of a frame before a denoiser, and laying it over the result."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

from torch import Tensor

from stillray.denoise.fog.spatial import smooth
from stillray.denoise.fog.temporal import FogHistory, HistoryWithFog, accumulate
from stillray.denoise.inputs import read
from stillray.render.frame import Frame

Kind = TypeVar("Kind", bound=HistoryWithFog)


def with_fog_apart(
    denoise: Callable[[Frame, Kind | None], tuple[Tensor, Kind]], frame: Frame, history: Kind | None
) -> tuple[Tensor, Kind]:
    """What `denoise` makes of a whole frame's surfaces, under the filtered fog.

    It must pass `emission` around its filter, and not read `color`.
    """
    if frame.clear_air:
        return denoise(frame, history)
    fog, fog_history = filter_fog(frame, history)
    glow = read(frame, "emission") - read(frame, "inscatter").relu()
    image, kept = denoise(replace(frame, emission=glow), history)
    return image + fog, replace(kept, fog=fog_history)


def filter_fog(frame: Frame, history: HistoryWithFog | None) -> tuple[Tensor, FogHistory]:
    """A whole frame's `inscatter` `[B, 3, H, W]`, filtered, and what to remember of it."""
    now = accumulate(frame, None if history is None else history.fog)
    return smooth(now.mean, now.variance / now.length, read(frame, "depth").abs()), now
