"""Starting a kernel that includes `pixels.cuh`, with a thread for each pixel."""

from collections.abc import Mapping, Sequence
from types import ModuleType
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from stillray.denoise import cleaning, reflections, reprojection
from stillray.denoise.inputs import LARGEST
from stillray.denoise.lobes import LOBES
from stillray.denoise.pixels import LEAST_SCALE
from stillray.render import frame as frames
from stillray.render.frame import Frame
from stillray.render.kernels import Kernel, Macro, defines
from stillray.render.records import wants_gradient

_TILE_X, _TILE_Y = 32, 8
_HEADER = defines(TILE_X=_TILE_X, TILE_Y=_TILE_Y, LARGEST=LARGEST, LEAST_SCALE=LEAST_SCALE)


def may_launch(device: torch.device, inputs: Any) -> bool:
    """Whether kernels run there, and no derivative of these tensors is wanted, in either mode."""
    if torch.compiler.is_compiling():  # it follows the tensor code instead
        return False
    return Kernel.runs_on(device) and forward_ad._current_level < 0 and not wants_gradient(inputs)


def shared_numbers(names: Mapping[ModuleType, str]) -> str:
    """A header that defines each module's constants of these names, which spaces separate."""
    return defines(**{name: getattr(file, name) for file in names for name in names[file].split()})


COMMON_NUMBERS = shared_numbers(
    {
        frames: "LEAST_ALBEDO",
        cleaning: "ABSURD_RATIO",
        reflections: "FARTHEST_IMAGE LEAST_LOBE LEAST_TURN",
        reprojection: "PLANE_TOLERANCE SLOPE_TOLERANCE NORMAL_TOLERANCE"
        " LEAST_COVERAGE FULL_COVERAGE",
    }
)
"""The header that the `.cuh` files beside this one need."""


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


def light_tallies(frame: Frame) -> Tensor:
    """`[B, 2]`, for `typical_light` in `cleaning.cuh`."""
    shape, lobes = frame.color.shape, [getattr(frame, name).float() for name in LOBES]
    sums = lobes[0].new_zeros(shape[0], 2)
    for_each_pixel("denoise/tally.cu", shape, sums.device, *lobes, sums, header=COMMON_NUMBERS)
    return sums


def lenses_of(frame: Frame) -> list[Tensor]:
    """The `LENS_ARGUMENTS` of `reflections.cuh` for the camera, then for the previous one."""
    names = "to_world", "fov_y", "pixel_aspect", "ortho_height"
    return [getattr(one, name) for one in (frame.camera, frame.previous_camera) for name in names]
