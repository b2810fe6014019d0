"""Applying the predicted filters, in float32. Every result is a weighted mean of linear light.

Light is `[B, 2 lobes, 3, H, W]`, and a level's logits are `[B, 2, K, H, W]`. The K are: one for the
pixel's share of its 2x2 block; 9 for the 3x3 around it; 9 for the 3x3 of the filtered level above;
and, at full size, 9 for the 3x3 of the last output and one for the last output's reflection.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

LEVELS = 5
"""The levels that have filters. Level l has pixels 2**l wide, and one more lies above the last."""

COARSE_LOGITS, FINE_LOGITS = 19, 29

OFFSETS = tuple((x, y) for y in (-1, 0, 1) for x in (-1, 0, 1))


def filtered(light: Tensor, history: Sequence[Tensor], logits: Sequence[Tensor]) -> Tensor:
    """The light filtered, with `history`: the last output, and the same moved as a reflection.

    Sides are multiples of `2**LEVELS`.
    """
    levels = [light]
    for level in logits:
        levels.append(_halved(levels[-1], level[:, :, :1]))
    result = levels.pop()
    for index in reversed(range(LEVELS)):
        taps = _around(levels[index], 1) + _around(_doubled(result), 2)
        if index == 0:
            taps += [*_around(history[0], 1), history[1]]
        weights = logits[index][:, :, 1:].softmax(dim=2).split(1, dim=2)
        result = taps[0] * weights[0]
        for tap, weight in zip(taps[1:], weights[1:], strict=True):
            result = result.addcmul(tap, weight)
    return result


def starting_logits(level: int) -> Tensor:
    """`[2, 2, K]`, by a pixel's row and column in its block: a smooth blur, wide but not flat."""
    binomial, spline = torch.tensor([0.25, 0.5, 0.25]), torch.tensor([9 / 32, 22 / 32, 1 / 32])
    parents = torch.stack([spline, spline.flip(0)])
    own = binomial.outer(binomial).flatten().expand(2, 2, 9)
    above = (parents[:, None, :, None] * parents[None, :, None, :]).flatten(2)
    one, share = torch.ones(2, 2, 1), (0.1, 0.3, 0.5, 0.7, 0.7)[level]
    weights = [one, share * own, (1 - share) * above]
    if level == 0:
        weights += [own**3 * 64, 0.2 * one]
    return torch.cat(weights, dim=2).log()


def padded(image: Tensor) -> Tensor:
    """`[..., H, W]`, with its last row and column repeated until every level has whole pixels."""
    height, width = image.shape[-2:]
    return _extended(image, 0, -width % 2**LEVELS, 0, -height % 2**LEVELS)


def shifted(image: Tensor, x: int, y: int) -> Tensor:
    """Each pixel's neighbour so far to the right and below, or the nearest inside the picture."""
    return _extended(image, 0, x, 0, y)[..., y:, x:]


def _halved(light: Tensor, logits: Tensor) -> Tensor:
    def blocks(image: Tensor) -> Tensor:
        return image.unflatten(-1, (-1, 2)).unflatten(-3, (-1, 2)).transpose(-3, -2).flatten(-2)

    return (blocks(light) * blocks(logits).softmax(dim=-1)).sum(dim=-1)


def _doubled(light: Tensor) -> Tensor:
    *rest, height, width = light.shape
    return light[..., None, :, None].expand(*rest, height, 2, width, 2).flatten(-4, -3).flatten(-2)


def _around(light: Tensor, step: int) -> list[Tensor]:
    """The 3x3 taps `step` apart, row by row. Past the border they repeat it."""
    (height, width), wide = light.shape[-2:], _extended(light, step, step, step, step)
    corners = (((x + 1) * step, (y + 1) * step) for x, y in OFFSETS)
    return [wide[..., y : y + height, x : x + width] for x, y in corners]


def _extended(image: Tensor, left: int, right: int, top: int, bottom: int) -> Tensor:
    if not any((left, right, top, bottom)):
        return image
    planes = torch.nn.functional.pad(image.flatten(0, -3), (left, right, top, bottom), "replicate")
    return planes.unflatten(0, image.shape[:-2])
