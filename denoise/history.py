"""What the ReLAX-like filter carries from one frame to the next."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from stillray.denoise.reprojection import Surfaces
from stillray.errors import ArgumentError
from stillray.render.checks import as_tensor, check_shape
from stillray.render.records import map_tensors


@dataclass(eq=False, kw_only=True)
class Accumulation:
    """Running means of lighting, each `[B, 2, C, H, W]`: the diffuse lobe, then the specular.

    Attributes:
        slow, fast: RGB, over many frames and over the last few.
        variance: the second moment of the samples' luminance about the slow mean.
        length: the frames that the slow mean stands for; 0 where it knows nothing.
    """

    slow: Tensor
    fast: Tensor
    variance: Tensor
    length: Tensor


@dataclass(eq=False, kw_only=True)
class RelaxHistory:
    """The lighting so far, and the surfaces that it lies on. No method changes it in place."""

    lighting: Accumulation
    surfaces: Surfaces

    def detach(self) -> RelaxHistory:
        """The same history without its graph."""
        return map_tensors(Tensor.detach, self)

    def to(self, device: str | torch.device) -> RelaxHistory:
        """The same history on a device."""
        return map_tensors(lambda tensor: tensor.to(device), self)

    def reset(self, views: int | Sequence[int] | Tensor) -> RelaxHistory:
        """A history in which some views start afresh, as at a cut: indices, or a `[B]` mask."""
        slow = self.lighting.slow
        cut = _view_mask(views, len(slow)).to(slow.device).view(-1, 1, 1, 1, 1)
        return replace(self, lighting=map_tensors(lambda t: t.masked_fill(cut, 0), self.lighting))


def _view_mask(views: int | Sequence[int] | Tensor, count: int) -> Tensor:
    chosen = as_tensor("views", views)
    if chosen.dtype == torch.bool:
        check_shape("views", chosen, (count,))
        return chosen
    indices = chosen.flatten().tolist()
    if not all(isinstance(index, int) and -count <= index < count for index in indices):
        raise ArgumentError(f"views must be a mask or indices below {count}, not {indices}")
    mask = torch.zeros(count, dtype=torch.bool)
    mask[indices] = True
    return mask
