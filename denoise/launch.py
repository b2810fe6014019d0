"""Starting a kernel that includes `pixels.cuh`, with a thread for each pixel."""

import torch
from torch import Tensor

from stillray.denoise.inputs import LARGEST
from stillray.denoise.pixels import LEAST_SCALE
from stillray.render.kernels import Kernel, Macro

_TILE_X, _TILE_Y = 32, 8
_MACROS = {"TILE_X": _TILE_X, "TILE_Y": _TILE_Y, "LARGEST": LARGEST, "LEAST_SCALE": LEAST_SCALE}


def for_each_pixel(
    path: str, shape: torch.Size, device: torch.device, *arguments: Tensor | int, **macros: Macro
) -> None:
    """Run it over pictures `[B, C, H, W]`. Its last two arguments are their width and height."""
    views, _, height, width = shape
    if tiles := views * -(-width // _TILE_X) * -(-height // _TILE_Y):
        kernel = Kernel(path, device, **_MACROS, **macros)
        kernel(tiles, _TILE_X * _TILE_Y, *arguments, width, height)
