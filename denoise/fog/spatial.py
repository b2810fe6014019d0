"""Blurring fog's light as far as its noise calls for."""

import torch
from torch import Tensor

from stillray.denoise.pixels import LEAST_SCALE, dot, falloff, neighbor_pairs, share_of

PASSES = 4

DEPTH_WIDTH = 0.25
"""The difference of two depths, over their mean, at which their fog is not mixed at all."""

LIGHT_WIDTH = 5.5
"""The same for the difference of their light, in its standard deviations."""


def smooth(light: Tensor, variance: Tensor, depth: Tensor) -> Tensor:
    """Light `[B, 3, H, W]` of this variance, before surfaces at this depth, both `[B, 1, H, W]`."""
    for index in range(PASSES):
        light, variance = _exchange(light, variance, depth, 2**index)
    return light


def _exchange(light: Tensor, variance: Tensor, depth: Tensor, step: int) -> tuple[Tensor, Tensor]:
    """One à-trous pass. A pixel gives up only what another receives, so the sum stays."""
    mixed, received, kept = light.clone(), torch.zeros_like(variance), torch.ones_like(variance)
    for a, b, tap in neighbor_pairs(step):
        gap = light[b] - light[a]
        apart = 2 * (depth[a] - depth[b]) / (depth[a] + depth[b] + LEAST_SCALE)
        unlike = share_of(dot(gap, gap), LIGHT_WIDTH**2 * (variance[a] + variance[b]))
        weight = tap * falloff((apart / DEPTH_WIDTH).square()) * falloff(unlike)
        for here, there, sign in ((a, b, 1), (b, a, -1)):
            mixed[here].addcmul_(weight, gap, value=sign)
            received[here].addcmul_(weight.square(), variance[there])
            kept[here].sub_(weight)
    return mixed, kept.square() * variance + received
