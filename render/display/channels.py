"""What the colour transforms share: their working precision, and matrices over channels."""

import numpy as np
import torch
from torch import Tensor

from stillray.errors import ArgumentError


def widened(name: str, values: Tensor) -> Tensor:
    """A tensor in at least float32, since half precision overflows."""
    if not isinstance(values, Tensor):
        raise ArgumentError(f"{name} must be a tensor, not {type(values).__name__}")
    return values.to(torch.promote_types(values.dtype, torch.float32))


def check_rgb(name: str, values: Tensor, user: str) -> None:
    """Require `[..., 3, H, W]`, on behalf of the transform `user`."""
    if values.ndim < 3 or values.shape[-3] != 3:
        raise ArgumentError(
            f"{user} mixes red, green and blue, so {name} must have shape [..., 3, H, W], "
            f"not {list(values.shape)}"
        )


def mix(matrix: np.ndarray, color: Tensor) -> Tensor:
    """A 3x3 matrix times each pixel of `[..., 3, H, W]`.

    It is no matmul, which autocast and TF32 would round to three digits.
    """
    red, green, blue = color.unbind(-3)
    rows = [(red * r).add(green, alpha=g).add(blue, alpha=b) for r, g, b in matrix.tolist()]
    return torch.stack(rows, dim=-3)
