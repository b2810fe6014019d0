"""What the temporal resolve keeps between frames."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from operator import methodcaller
from typing import Any, Self

import torch
from torch import Tensor

from stillray.denoise.history import History


@dataclass(eq=False, kw_only=True)
class Canvas(History):
    """The output's pixels, each `[B, C, H, W]`.

    Attributes:
        color: the mean of their samples, never sharpened.
        weight: the samples that it stands for; 0 where it knows nothing.
        depths: the nearest and the farthest of the surfaces that it follows.
        slack: how far it may lie outside the range of a frame's samples, which miss thin things.
        peak: the slack when a sample last raised it.
        level: the last frame's local brightness.
    """

    color: Tensor
    weight: Tensor
    depths: Tensor
    slack: Tensor
    peak: Tensor
    level: Tensor


@dataclass(eq=False, kw_only=True)
class ResolveHistory(History):
    """The picture so far, and the inner denoiser's history, whose own methods these call."""

    canvas: Canvas
    inner: Any = None

    def detach(self) -> Self:
        return self._with_both(methodcaller("detach"))

    def to(self, device: str | torch.device) -> Self:
        return self._with_both(methodcaller("to", device))

    def reset(self, views: int | Sequence[int] | Tensor) -> Self:
        return self._with_both(methodcaller("reset", views))

    def _with_both(self, change: Callable[[Any], Any]) -> Self:
        inner = None if self.inner is None else change(self.inner)
        return replace(self, canvas=change(self.canvas), inner=inner)
