"""What every denoiser's history can do."""

from collections.abc import Sequence
from typing import Any, Self, TypeVar

import torch
from torch import Tensor

from stillray.errors import ArgumentError
from stillray.render.checks import as_device, as_tensor, check_shape
from stillray.render.records import map_tensors, tensors_of


class History:
    """The base of a dataclass of batch-first tensors, in which a view of all zeros knows nothing.

    No method changes it in place.
    """

    def detach(self) -> Self:
        """The same history without its graph."""
        return map_tensors(Tensor.detach, self)

    def to(self, device: str | torch.device) -> Self:
        """The same history on a device."""
        target = as_device(device)
        return map_tensors(lambda tensor: tensor.to(target), self)

    def reset(self, views: int | Sequence[int] | Tensor) -> Self:
        """A history in which some views start afresh, as at a cut: indices, or a `[B]` mask."""
        first = tensors_of(self)[0]
        cut = _view_mask(views, len(first)).to(first.device)
        return map_tensors(lambda t: t.masked_fill(cut.view(-1, *[1] * (t.ndim - 1)), 0), self)


Kind = TypeVar("Kind", bound=History)


def as_history(history: Any, kind: type[Kind]) -> Kind | None:
    """Require a history of this kind, or None."""
    if history is None or isinstance(history, kind):
        return history
    raise ArgumentError(f"history must be a {kind.__name__} or None, not {type(history).__name__}")


def check_floats(history: Any, device: torch.device) -> None:
    """Require float32 tensors on the frame's device, since a kernel takes any pointer on trust."""
    for tensor in tensors_of(history):
        if tensor.device != device:
            raise ArgumentError(f"history is on {tensor.device}, but the frame is on {device}")
        if tensor.dtype != torch.float32:
            raise ArgumentError(f"history must stay float32, not {tensor.dtype}")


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
