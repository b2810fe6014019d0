"""The sRGB transfer function, for any shape, with a finite gradient everywhere."""

import torch
from torch import Tensor


def linear_to_srgb(linear: Tensor) -> Tensor:
    """Encode linear values in 0..1."""
    curved = 1.055 * linear.clamp(min=0.0031308) ** (1 / 2.4) - 0.055
    return torch.where(linear > 0.0031308, curved, linear * 12.92)


def srgb_to_linear(encoded: Tensor) -> Tensor:
    """Decode values in 0..1."""
    curved = ((encoded.clamp(min=0.04045) + 0.055) / 1.055) ** 2.4
    return torch.where(encoded > 0.04045, curved, encoded / 12.92)
