"""Checking a frame, and making its buffers safe to filter."""

from collections.abc import Collection

import torch
from torch import Tensor
from torch.nn.functional import pad

from stillray.denoise.pixels import box_sum
from stillray.errors import ArgumentError
from stillray.render.display.luminance import luminance
from stillray.render.frame import Frame

LARGEST = 1e12
"""A value past this is damage. Below it, sums of squares stay inside float32."""

ABSURD_RATIO = 1e5
"""How far a lone sample may outshine both its neighbours and the picture's typical light."""


def require(name: str, frame: Frame, buffers: Collection[str]) -> None:
    """Require a frame that has these buffers."""
    if not isinstance(frame, Frame):
        raise ArgumentError(f"{name} must be a Frame, not {type(frame).__name__}")
    if lacking := [buffer for buffer in buffers if getattr(frame, buffer) is None]:
        raise ArgumentError(f"{name} lacks buffers that are needed here: {', '.join(lacking)}")


def read(frame: Frame, name: str) -> Tensor:
    """A buffer in float32, with 0 for each value that is not finite or is past `LARGEST`."""
    buffer = getattr(frame, name).float()
    return buffer.where(buffer.abs() <= LARGEST, 0.0)


def clean_lighting(lighting: Tensor) -> tuple[Tensor, Tensor]:
    """Both lobes' samples `[B, 2, 3, H, W]` made safe, and which are present `[B, 2, 1, H, W]`.

    A sample with a negative or damaged channel is missing. Its present neighbours' mean stands in.
    """
    darkest, brightest = lighting.amin(dim=2, keepdim=True), lighting.amax(dim=2, keepdim=True)
    present = (darkest >= 0) & (brightest <= LARGEST)
    lighting = _cap_absurd(lighting.where(present, 0.0))
    stand_in = box_sum(lighting, 1) / box_sum(present.float(), 1).clamp(min=1)
    return lighting.where(present, stand_in), present


def _cap_absurd(lighting: Tensor) -> Tensor:
    """Absurd samples brought down to the light around them.

    Ordinary fireflies stay, since they carry real energy. An absurd one is not left at the
    threshold, where it would still glow in the history for hundreds of frames.
    """
    brightness = luminance(lighting.detach())
    level = _neighbors_mean(brightness).maximum(_typical(brightness))
    absurd = brightness > ABSURD_RATIO * level
    return lighting * (level / brightness).where(absurd, 1.0)


def _neighbors_mean(image: Tensor) -> Tensor:
    """The mean of the eight pixels around each. A box sum less its centre would cancel badly."""
    wide = pad(image, (1, 1, 1, 1))
    beside = wide[..., :-2] + wide[..., 2:]
    rows = beside + wide[..., 1:-1]
    return (beside[..., 1:-1, :] + rows[..., :-2, :] + rows[..., 2:, :]) / 8


def _typical(brightness: Tensor) -> Tensor:
    """`[B, 1, 1, 1, 1]`, the geometric mean over lit pixels, which a few outliers hardly move."""
    both = brightness.sum(dim=1, keepdim=True)
    lit, pixels = both > 0, (3, 4)
    logs = torch.log(both.where(lit, 1.0)).sum(dim=pixels, keepdim=True)
    return torch.exp(logs / lit.sum(dim=pixels, keepdim=True).clamp(min=1))
