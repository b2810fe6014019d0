"""Reinhard's curve, and the shoulder made of it. Each takes light of any shape, not negative."""

import torch
from torch import Tensor

NEUTRAL_KNEE = 0.8


def reinhard(light: Tensor) -> Tensor:
    return light / (1 + light)


def reinhard_inverse(display: Tensor) -> Tensor:
    display = below_one(display)
    return display / (1 - display)


def shoulder(light: Tensor, knee: float = NEUTRAL_KNEE, top: float = 1.0) -> Tensor:
    """The identity up to the knee, then Reinhard's curve, from slope 1 and tending to `top`."""
    headroom = top - knee
    bent = knee + headroom * reinhard((light - knee).clamp(min=0) / headroom)
    return light.where(light <= knee, bent)


def shoulder_inverse(display: Tensor, knee: float = NEUTRAL_KNEE, top: float = 1.0) -> Tensor:
    headroom = top - knee
    light = knee + headroom * reinhard_inverse((display - knee).clamp(min=0) / headroom)
    return display.where(display <= knee, light)


def below_one(display: Tensor) -> Tensor:
    """At most a rounding step under 1, where a curve that only tends to 1 has a finite inverse."""
    return display.clamp(max=1 - torch.finfo(display.dtype).eps)
