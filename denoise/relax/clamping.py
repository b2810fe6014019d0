"""Letting go of a history when the light changes."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, interpolate, pad

from stillray.denoise.pixels import LEAST_SCALE, box_mean, dot
from stillray.denoise.relax.constants import Constants
from stillray.denoise.relax.temporal import Accumulation
from stillray.render.display.luminance import luminance
from stillray.render.vector import Scalar, safe_sqrt

CLAMP_RADIUS = 2
"""Pixels each way over which the two histories are compared closely."""

CLAMP_BLOCK = 12
"""The side of the blocks over which they are compared widely, from the picture's corner on."""

LEAST_GAP = 1e-3
"""A gap below this share of the light is no change: where there is no noise, it is rounding."""

LEAST_KEPT = 1e-6
"""A floor on the share of a gap that is kept, under which its power has no finite gradient."""


def clamp_to_fast(lighting: Accumulation, constants: Constants) -> tuple[Accumulation, Tensor]:
    """The slow mean pulled to within a few deviations of the fast one, and both shortened there.

    The test is on the local mean of their gap. A lone bright sample widens the gap's spread more
    than it moves its mean, so it survives; clamping each pixel alone would darken sparse light.
    Luma and chroma are tested apart, so that a change of colour shows through grey noise. Luma is
    tested widely too, which finds a switched lamp under noise that hides it from a few pixels.

    Returns:
        The lighting, and the share of the gap `[B, 2, 1, H, W]` that was kept.
    """
    red, green, blue = (lighting.slow - lighting.fast).split(1, dim=2)
    luma = (red + 2 * green + blue) / 4
    chroma = torch.cat([(red - blue) / 2, green - luma], dim=2)
    test = partial(_kept, rounding=LEAST_GAP * luminance(lighting.slow) + LEAST_SCALE)
    close = partial(test, partial(box_mean, radius=CLAMP_RADIUS), constants.clamp_deviations)
    wide = test(_wide_mean, constants.wide_clamp_deviations, luma)
    kept = close(luma).minimum(close(chroma)).minimum(wide)
    # Down to nothing, since even one stale frame would be an eighth of the mean seven frames on.
    length = lighting.length * kept**constants.shortening
    return replace(lighting, slow=lighting.fast.lerp(lighting.slow, kept), length=length), kept


def _kept(
    mean_of: Callable[[Tensor], Tensor], deviations: Scalar, gap: Tensor, rounding: Tensor
) -> Tensor:
    mean = mean_of(gap)
    squared_mean = dot(mean, mean)
    allowed = deviations * safe_sqrt(mean_of(dot(gap, gap)) - squared_mean) + rounding
    return (allowed / safe_sqrt(squared_mean).maximum(allowed)).clamp(min=LEAST_KEPT)


def _wide_mean(image: Tensor) -> Tensor:
    """The mean of `[B, 2, 1, H, W]` over the four nearest blocks, weighted bilinearly."""
    height, width = image.shape[-2:]
    counted = torch.cat([image[:, :, 0], torch.ones_like(image[:, 0])], dim=1)
    whole = pad(counted, (0, -width % CLAMP_BLOCK, 0, -height % CLAMP_BLOCK))
    spread = interpolate(avg_pool2d(whole, CLAMP_BLOCK), whole.shape[2:], mode="bilinear")
    sums, counts = spread[:, :, None, :height, :width].split(2, dim=1)
    return sums / counts
