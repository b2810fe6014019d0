"""Reading and writing images as `[C, H, W]` tensors."""

import io
from pathlib import Path

import numpy as np
import OpenImageIO as oiio
import torch
from PIL import Image
from torch import Tensor

from stillray.errors import ArgumentError
from stillray.render.checks import check_shape
from stillray.render.display.srgb import srgb_to_linear
from stillray.render.io.atomic import atomic_path
from stillray.render.io.files import PathLike, blaming, existing_file
from stillray.render.io.pixels import read_levels
from stillray.render.scene.textures import Encoded, color_channels

_LARGEST_EXACT_INTEGER = 2**24  # in float32


def read_image(path: PathLike, *, srgb: bool = True) -> Tensor:
    """An EXR, HDR, PFM, PNG, JPEG, WebP, TGA or DDS as linear float32 `[C, H, W]`, top row first.

    The channels are the file's: grey or RGB, then alpha if it has one. The colour of an 8-bit or
    16-bit image is decoded from sRGB; pass `srgb=False` for data, such as normals. Floats are
    returned as stored, NaNs and negatives too.
    """
    file = existing_file("path", path)
    with blaming(file):
        image = read_stored(file, srgb, mips=False)
    return image.decode() if isinstance(image, Encoded) else image


def read_stored(source: Path | bytes, srgb: bool, mips: bool = True) -> Tensor | Encoded:
    """An image from a path or a file's bytes: 8-bit as it is, any other as linear `[C, H, W]`."""
    return from_levels([_as_level(pixels, srgb) for pixels in read_levels(source, mips)], srgb)


def from_levels(levels: list[Tensor], srgb: bool) -> Tensor | Encoded:
    """The texture of an image and its mips, each 8-bit or linear. `srgb` concerns the former."""
    first, *mips = levels
    if first.is_floating_point():
        return Encoded(first, False, tuple(mips)) if mips else first
    return Encoded(first, srgb, tuple(mips))


def levels_of(texture: Tensor | Encoded) -> list[Tensor]:
    """The image and its stored mips, as they are held."""
    return [texture.texels, *texture.mips] if isinstance(texture, Encoded) else [texture]


def _as_level(pixels: np.ndarray, srgb: bool) -> Tensor:
    if pixels.dtype != np.uint16:
        return torch.from_numpy(pixels)
    values = torch.from_numpy(pixels.astype(np.float32)) / 65535
    if srgb:
        colors = color_channels(values)
        values[:colors] = srgb_to_linear(values[:colors])
    return values


def write_exr(path: PathLike, image: Tensor) -> None:
    """Write `[C, H, W]` as float32, without loss. Ids come back by `read_image(path).int()`."""
    _check_image(image)
    image = image.detach().cpu()
    if not image.is_floating_point() and image.double().abs().max() > _LARGEST_EXACT_INTEGER:
        raise ArgumentError(f"image holds integers past {_LARGEST_EXACT_INTEGER}, which round")
    channels, height, width = image.shape
    spec = oiio.ImageSpec(width, height, channels, "float")
    spec.channelnames = _channel_names(channels)
    spec.attribute("compression", "zip")
    write_pixels(path, "openexr", spec, image)


def write_pixels(path: PathLike, file_format: str, spec: oiio.ImageSpec, image: Tensor) -> None:
    """Write `[C, H, W]` in one of OpenImageIO's formats, as `spec` describes it."""
    pixels = image.detach().cpu().float().permute(1, 2, 0).contiguous().numpy()
    with atomic_path(path) as temporary:
        file = oiio.ImageOutput.create(file_format)
        written = file.open(str(temporary), spec) and file.write_image(pixels)
        if not (file.close() and written):
            raise OSError(file.geterror())


def encode_png(image: Tensor) -> bytes:
    """An 8-bit PNG of display-encoded `[C, H, W]` in 0..1, with C from 1 to 4. NaN shows black."""
    _check_image(image)
    if len(image) > 4:
        raise ArgumentError(f"image must have 1 to 4 channels for a PNG, not {len(image)}")
    texels = Encoded.encode(image.detach().float().nan_to_num(), srgb=False).texels
    stream = io.BytesIO()
    Image.fromarray(texels.permute(1, 2, 0).squeeze(2).cpu().numpy()).save(stream, "PNG")
    return stream.getvalue()


def write_png(path: PathLike, image: Tensor) -> None:
    """Write `encode_png(image)` to a file."""
    with atomic_path(path) as temporary:
        temporary.write_bytes(encode_png(image))


def _check_image(image: Tensor) -> None:
    check_shape("image", image, ("C", "H", "W"))
    if image.numel() == 0:
        raise ArgumentError(f"image has no pixels: its shape is {list(image.shape)}")


def _channel_names(count: int) -> tuple[str, ...]:
    """Names that viewers know, or else ones that survive EXR's sorting of channels by name."""
    if count > 4:
        return tuple(f"C{index:04}" for index in range(count))
    return ("Y",) if count == 1 else tuple("RGBA"[:count])
