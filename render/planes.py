"""Measures of a picture `[..., C, H, W]` that stand-ins and denoisers share."""

import torch
from torch import Tensor


def geometric_mean(image: Tensor) -> Tensor:
    """`[..., C, 1, 1]` over the pixels above 0, or 1 if none is. A few outliers hardly move it."""
    counts, pixels = image > 0, (-2, -1)
    logs = image.where(counts, 1.0).log().sum(dim=pixels, keepdim=True)
    return (logs / counts.sum(dim=pixels, keepdim=True).clamp(min=1)).exp()


def shorter_step(image: Tensor, dim: int) -> Tensor:
    """The step to the next pixel or from the last, whichever is likelier to stay on the surface."""
    if image.shape[dim] == 1:
        return torch.zeros_like(image)
    steps = image.diff(dim=dim)
    back = torch.cat([steps.narrow(dim, 0, 1), steps], dim=dim)
    on = torch.cat([steps, steps.narrow(dim, -1, 1)], dim=dim)
    behind, ahead = (step.square().sum(dim=-3, keepdim=True) for step in (back, on))
    return back.where(behind <= ahead, on)
