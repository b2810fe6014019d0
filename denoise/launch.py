"""Starting a kernel that includes `pixels.cuh`, with a thread for each pixel."""

from collections.abc import Mapping, Sequence
from types import ModuleType
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from stillray.denoise.inputs import LARGEST
from stillray.denoise.pixels import LEAST_SCALE
from stillray.render.kernels import Kernel, Macro, defines
from stillray.render.records import wants_gradient

_TILE_X, _TILE_Y = 32, 8
_HEADER = defines(TILE_X=_TILE_X, TILE_Y=_TILE_Y, LARGEST=LARGEST, LEAST_SCALE=LEAST_SCALE)


def may_launch(device: torch.device, inputs: Any) -> bool:
    """Whether kernels run there, and no derivative of these tensors is wanted, in either mode."""
    return Kernel.runs_on(device) and forward_ad._current_level < 0 and not wants_gradient(inputs)


def shared_numbers(names: Mapping[ModuleType, str]) -> str:
    """A header that defines each module's constants of these names, which spaces separate."""
    return defines(**{name: getattr(file, name) for file in names for name in names[file].split()})


def for_each_pixel(
    path: str,
    shape: Sequence[int],
    device: torch.device,
    *arguments: Tensor | int,
    header: str = "",
    row_step: int = 1,
    **macros: Macro,
) -> None:
    """Run it over pictures `[B, C, H, W]`. Its last two arguments are their width and height.

    Args:
        row_step: what the kernel passes to `own_pixel`.
    """
    views, _, height, width = shape
    if tiles := views * -(-width // _TILE_X) * -(-height // (_TILE_Y * row_step)) * row_step:
        kernel = Kernel(path, device, _HEADER + header, **macros)
        kernel(tiles, _TILE_X * _TILE_Y, *arguments, width, height)
