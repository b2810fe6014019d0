"""Taking a frame's light apart, and putting it together again, for the baselines."""

import torch
from torch import Tensor

from stillray.denoise.inputs import read
from stillray.denoise.relax.samples import clean_lighting
from stillray.denoise.relax.stages import ALBEDOS, LOBES
from stillray.render.frame import Frame


def lighting_of(frame: Frame) -> Tensor:
    """`[B, 2 lobes, 3, H, W]`, without the surface's colour. Neighbours stand in for damage."""
    return clean_lighting(torch.stack([getattr(frame, name).float() for name in LOBES], dim=1))[0]


def albedos_of(frame: Frame) -> Tensor:
    """`[B, 2 lobes, 3, H, W]`, the colours that were divided out."""
    return torch.stack([read(frame, name) for name in ALBEDOS], dim=1).relu()


def shaded(lighting: Tensor, frame: Frame) -> Tensor:
    """`[B, 3, H, W]`, the frame's surfaces and emission under a lighting `[B, 2, 3, H, W]`."""
    return read(frame, "emission").relu() + (albedos_of(frame) * lighting).sum(dim=1)
