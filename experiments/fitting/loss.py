"""The loss, and the exposures that it is taken under.

A render x is noisy, and backward draws its own samples. The gradient of w (x - g t)² is then
unbiased, because it is linear in x. That holds only while the weight w comes from the target t
alone, no curve is applied to x, and the learned gain g multiplies t: on x, its gradient would
hold x², whose mean grows with the noise.
"""

import torch
from torch import Tensor, nn

from stillray.experiments.fitting.problem import Target
from stillray.experiments.fitting.unknown import BETAS, EPSILON

_LEAST = 1e-12


def loss_of(render: Tensor, target: Target, gain: Tensor | float, kind: str) -> Tensor:
    """`[]` from a linear `[3, H, W]`: the mean over usable pixels, in units of their mean level.

    A "relative" loss takes each pixel in units halfway between that level and its own.
    """
    level = _usable_mean(target.image.abs(), target)
    level = level.where(level > _LEAST, 1.0)
    unit = (target.image.abs() + level) / 2 if kind == "relative" else level
    return _usable_mean(((render - gain * target.image) / unit).square(), target)


def metered_gain(render: Tensor, target: Target) -> Tensor:
    """`[]`, the factor that gives the target the render's mean; 1 if either is black."""
    ours, theirs = _usable_mean(render, target), _usable_mean(target.image, target)
    return (ours / theirs).where((ours > _LEAST) & (theirs > _LEAST), 1.0)


def _usable_mean(values: Tensor, target: Target) -> Tensor:
    return values.where(target.usable, 0).sum() / target.usable.sum()


class Exposures(nn.Module):
    """Each fitted picture's exposure, in stops over the scene's.

    Brighter paint or light would do as well as a longer exposure of all, so "relative" ones keep
    a mean of 0. "absolute" ones are free, and "fixed" ones are 0.
    """

    def __init__(self, kind: str, gains: Tensor) -> None:
        """`gains` `[B]` are where to start."""
        super().__init__()
        self._kind = kind
        self.free = nn.Parameter(-gains.log2(), requires_grad=kind != "fixed")

    def stops(self) -> Tensor:
        """`[B]`."""
        if self._kind == "fixed":
            return torch.zeros_like(self.free)
        return self.free - self.free.mean() if self._kind == "relative" else self.free

    def gains(self) -> Tensor:
        """`[B]`, the factors that take each picture to the scene's light."""
        return (-self.stops()).exp2()

    def optimizer(self, learning_rate: float) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), learning_rate, BETAS, EPSILON)
