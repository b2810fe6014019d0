"""A capture's pictures and masks: read, turned and made smaller."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from stillray.datasets.captures.lens import Size, is_scaled
from stillray.errors import FileError, warn
from stillray.render.display.srgb import srgb_to_linear
from stillray.render.io.files import blaming
from stillray.render.io.limits import check_image_size
from stillray.render.io.pixels import opened, read_levels
from stillray.render.scene.textures import as_rgb, color_channels

UPRIGHT = 1
# EXIF's orientations that swap the sides, and the axes of `[C, H, W]` to flip after that swap.
SIDEWAYS = {5: (), 6: (2,), 7: (1, 2), 8: (1,)}
_OPAQUE = 0.99  # below this alpha, a pixel is partly background


def read_header(path: Path) -> tuple[Size, int]:
    """A picture's size as it is stored, and its EXIF orientation."""
    with blaming(path), opened(path) as file:
        spec = file.spec()
        check_image_size(spec.full_width, spec.full_height)
        is_turned_on_reading = file.format_name() == "hdr"
        orientation = UPRIGHT if is_turned_on_reading else spec.get_int_attribute("Orientation")
        return (spec.full_width, spec.full_height), orientation or UPRIGHT


def read_picture(path: Path, orientation: int) -> tuple[Tensor, Tensor, Tensor]:
    """Linear colour `[3, H, W]`, where it is usable `[1, H, W]`, and where clipped `[3, H, W]`."""
    values, is_float = _read_values(path)
    values = turned(values, orientation)
    color, usable = as_rgb(values), _opaque(values)
    if not is_float:
        return srgb_to_linear(color), usable, color == 1
    finite = color.isfinite().all(dim=0, keepdim=True)
    if not finite.all():
        warn(f"{path}: pixels that hold a NaN or an infinity are masked out")
    return color.where(finite, 0), usable & finite, torch.zeros_like(color, dtype=torch.bool)


def read_mask(path: Path, orientation: int, picture: Size) -> Tensor:
    """`[1, H, W]` at the mask's own size, true where it is bright. It turns with its picture."""
    values, _ = _read_values(path)
    if not is_scaled(size_of(values), picture):
        stored, values = size_of(values), turned(values, orientation)
        if not is_scaled(size_of(values), picture):
            sizes = "{}x{}, but its picture is {}x{}".format(*stored, *picture)
            raise FileError(f"{path}: the mask is {sizes}")
    # Half of the brightest suits masks of 0 and 1, of 0 and 255, and with JPEG's ringing.
    level = as_rgb(values).amax(dim=0, keepdim=True).nan_to_num(0)
    return (level > level.max() / 2) & _opaque(values)


def size_of(image: Tensor) -> Size:
    return image.shape[2], image.shape[1]


def turned(image: Tensor, orientation: int) -> Tensor:
    """`[C, H, W]` as a viewer shows it, if its EXIF orientation swaps the sides."""
    return image.mT.flip(SIDEWAYS[orientation]) if orientation in SIDEWAYS else image


def box_resized(image: Tensor, size: Size) -> Tensor:
    """`[C, H, W]` at another size, each pixel the mean over the area that it covers."""
    return _resized_rows(_resized_rows(image, size[1]).mT, size[0]).mT.contiguous()


def any_within(flags: Tensor, size: Size) -> Tensor:
    """Bool `[C, H, W]` at another size: whether a pixel covers any part of one that is true."""
    return box_resized(flags.float(), size) > 0


def _resized_rows(image: Tensor, count: int) -> Tensor:
    rows = image.shape[1]
    if rows == count:
        return image
    # In units of 1 / count of an old row, every border is a whole number.
    start = torch.arange(count) * rows
    resized = image.new_zeros(len(image), count, image.shape[2])
    for step in range(rows // count + 2):
        row = start // count + step
        overlap = torch.minimum(start + rows, (row + 1) * count) - torch.maximum(start, row * count)
        resized += image[:, row.clamp(max=rows - 1)] * (overlap.clamp(min=0) / rows)[:, None]
    return resized


def _read_values(path: Path) -> tuple[Tensor, bool]:
    """The stored values `[C, H, W]`, with an integer's top as 1, and whether they are floats."""
    with blaming(path):
        pixels = read_levels(path, mips=False)[0]
        if len(pixels) > 4:
            raise FileError(f"it has {len(pixels)} channels, and none named R, G and B")
    values, is_float = torch.from_numpy(pixels.astype(np.float32)), pixels.dtype.kind == "f"
    return values if is_float else values.div_(np.iinfo(pixels.dtype).max), is_float


def _opaque(values: Tensor) -> Tensor:
    if len(values) == color_channels(values):
        return torch.ones_like(values[:1], dtype=torch.bool)
    return values[-1:] >= _OPAQUE
