"""Averaging lighting over frames, and letting go of it when the light changes."""

from dataclasses import replace

import torch
from torch import Tensor

from stillray.denoise.constants import Constants
from stillray.denoise.history import Accumulation, RelaxHistory
from stillray.denoise.pixels import box_sum, dot
from stillray.denoise.reprojection import reproject
from stillray.render.display.luminance import luminance
from stillray.render.frame import Frame
from stillray.render.records import tensors_of, with_tensors
from stillray.render.vector import safe_sqrt

FULL_COVERAGE = 0.25
"""Coverage from which a history keeps its length. Thin things seldom have much more."""

CLAMP_RADIUS = 2
"""Pixels each way over which the two histories are compared."""

SHORTENING = 8
"""The power of the kept gap by which a length shrinks. A mild clamp must already cut it below the
fast history's, which lags too."""

LEAST_GAP = 1e-3
"""A gap below this share of the light is no change: where there is no noise, it is rounding."""


def nothing_yet(samples: Tensor) -> Accumulation:
    """What is known before the first frame."""
    color, scalar = torch.zeros_like(samples), torch.zeros_like(samples[:, :, :1])
    return Accumulation(slow=color, fast=color, variance=scalar, length=scalar)


def carry_over(history: RelaxHistory, frame: Frame) -> Accumulation:
    """The history's lighting on this frame's pixels, with length 0 where a surface is new."""
    parts = tensors_of(history.lighting)
    moved, coverage = reproject(torch.cat(parts, dim=2).flatten(1, 2), history.surfaces, frame)
    moved_parts = moved.unflatten(1, (2, -1)).split([part.shape[2] for part in parts], dim=2)
    past = with_tensors(history.lighting, list(moved_parts))
    return replace(past, length=past.length * (coverage[:, None] / FULL_COVERAGE).clamp(max=1))


def accumulate(
    past: Accumulation, samples: Tensor, present: Tensor, constants: Constants
) -> Accumulation:
    """The means with this frame's samples `[B, 2, 3, H, W]` blended in.

    A sample that is not `present` adds no length, and shows only where nothing else is known.
    """
    length = (past.length + present).clamp(max=constants.slow_frames)
    counts = present | (past.length == 0)
    slow_share = counts / length.clamp(min=1)
    fast_share = counts / length.clamp(max=constants.fast_frames).clamp(min=1)
    # Kept about the mean, the second moment cannot cancel to noise or go negative.
    surprise = luminance(samples - past.slow).square()
    return Accumulation(
        slow=past.slow.lerp(samples, slow_share),
        fast=past.fast.lerp(samples, fast_share),
        variance=(1 - slow_share) * (past.variance + slow_share * surprise),
        length=length,
    )


def clamp_to_fast(lighting: Accumulation, constants: Constants) -> Accumulation:
    """The slow mean pulled to within a few deviations of the fast one, and both shortened there.

    The test is on the local mean of their gap. A lone bright sample widens the gap's spread more
    than it moves its mean, so it survives; clamping each pixel alone would darken sparse light.
    """
    gap = lighting.slow - lighting.fast
    count = box_sum(torch.ones_like(gap[:1, :1, :1]), CLAMP_RADIUS)
    mean = box_sum(gap, CLAMP_RADIUS) / count
    squared_mean = dot(mean, mean)
    spread = safe_sqrt(box_sum(dot(gap, gap), CLAMP_RADIUS) / count - squared_mean)
    allowed = constants.clamp_deviations * spread + LEAST_GAP * luminance(lighting.slow)
    kept = allowed / safe_sqrt(squared_mean).maximum(allowed)
    return replace(
        lighting,
        slow=lighting.fast.lerp(lighting.slow, kept),
        length=lighting.length.clamp(max=1).lerp(lighting.length, kept**SHORTENING),
    )
