"""The part of an error that more repeats would not average away."""

from torch import Tensor

from stillray.experiments.metrics import RELMSE_FLOOR


def squared_bias(images: Tensor, halves: Tensor) -> Tensor:
    """mean((E[x] - r)² / (r² + 0.01)), from 2 or more repeats `[R, 3, H, W]` and halves `[2, ...]`.

    Only products of one repeat's error against one half with another's against the other count, so
    neither noise adds to it, and chance may leave it below 0. The result `[R]` is the jackknife's
    pseudo-values, whose mean and interval are the estimate's. Two repeats give just `[1]`.
    """
    scale = (halves.double().mean(dim=0).square() + RELMSE_FLOOR).rsqrt()
    first, second = (((images - half) * scale).flatten(1) for half in halves)
    products = (first @ second.T / first.shape[1]).fill_diagonal_(0)
    count, total = len(images), products.sum()
    if count == 2:
        return total[None] / 2
    without = (total - products.sum(dim=0) - products.sum(dim=1)) / ((count - 1) * (count - 2))
    return total / (count - 1) - (count - 1) * without
