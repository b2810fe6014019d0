"""How a picture's colours differ from its reference's on the display, in Oklab."""

import math

import torch
from torch import Tensor

from stillray.render.display.oklab import oklab

_LEAST_CHROMA = 1e-3  # below this mean a bin is grey, and has no hue or saturation to shift


def color_shifts(shown: Tensor, reference: Tensor) -> dict[str, Tensor]:
    """Shifts `[R]` of display-linear pixels `[R, 3, N, 1]` from `[1, 3, N, 1]`, by metric.

    "hue_shift" is the mean angle in degrees, either way, weighted by the lesser of the two chromas.
    The other two are signed changes in percent: of the mean lightness, and of the mean chroma over
    it.
    """
    (lightness, color), (true_lightness, true_color) = (
        (lab[:, 0], torch.complex(lab[:, 1], lab[:, 2]))
        for lab in (oklab(one)[..., 0] for one in (shown, reference))
    )
    brightening = lightness.mean(dim=1) / true_lightness.mean()
    shifts = {"lightness_shift": 100 * (brightening - 1)} if true_lightness.mean() > 0 else {}
    if true_color.abs().mean() > _LEAST_CHROMA:
        weight, turn = color.abs().minimum(true_color.abs()), (color * true_color.conj()).angle()
        shifts["hue_shift"] = (weight * turn.abs()).sum(dim=1) / weight.sum(dim=1) * 180 / math.pi
        gain = color.abs().mean(dim=1) / true_color.abs().mean()
        shifts["saturation_shift"] = 100 * (gain / brightening - 1)
    return shifts
