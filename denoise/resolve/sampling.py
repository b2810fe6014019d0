"""Where the samples go: the render size, the jitter, and their places among the output's pixels."""

import math

import torch
from torch import Tensor

RATIOS = {
    "native": 1.0,
    "quality": 1.5,
    "balanced": 1.7,
    "performance": 2.0,
    "ultra_performance": 3.0,
}
"""Output pixels a rendered one, along each axis."""

PHASES_A_PIXEL = 16
"""Samples that one cycle of the jitter puts in each output pixel."""


def render_size(width: int, height: int, ratio: float) -> tuple[int, int]:
    """The size to render for an output of this size, with the same camera.

    `fov_y` holds, so both pictures have the same top and bottom. The width is rounded up, and shows
    under half a pixel more of the world on each side.
    """
    rows = max(round(height / ratio), 1)
    return -(-width * rows // height), rows


def halton_jitter(index: int, ratio: float) -> tuple[float, float]:
    """A frame's offset from the pixel's centre, in rendered pixels."""
    phase = index % math.ceil(PHASES_A_PIXEL * ratio**2) + 1
    return _radical_inverse(phase, 2) - 0.5, _radical_inverse(phase, 3) - 0.5


def output_places(
    jitter: Tensor, rendered: torch.Size, width: int, height: int
) -> tuple[Tensor, Tensor]:
    """The output pixels' centres, in a grid with this frame's samples at whole numbers.

    They are x `[B, 1, 1, W]` and y `[B, 1, H, 1]`, for a jitter `[B, 2]` and a rendered `(h, w)`.
    """
    rows, columns = rendered
    x, y = (
        (torch.arange(count, device=jitter.device) - (count - 1) / 2) * (rows / height)
        + ((samples - 1) / 2 - offset[:, None])
        for count, samples, offset in zip((width, height), (columns, rows), jitter.unbind(1))
    )
    return x[:, None, None, :], y[:, None, :, None]


def _radical_inverse(number: int, base: int) -> float:
    """The number's digits mirrored about the point."""
    return (number % base + _radical_inverse(number // base, base)) / base if number else 0.0
