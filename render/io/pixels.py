"""Image files as arrays of the values that they store."""

import io
import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import OpenImageIO as oiio

from stillray.errors import FileError
from stillray.render.io.eight_bit import HEADER_BYTES, read_8_bit
from stillray.render.io.limits import check_image_size, check_limit

# Formats with mips or more than 8 bits, by their first bytes. Pillow would cut a PNG's 16 to 8,
# and lose the transparent shade of one with 2 or 4 bits of grey.
_DEEP_FORMATS = {
    ".dds": rb"DDS ",
    ".exr": rb"\x76\x2f\x31\x01",
    ".hdr": rb"#\?",
    ".pfm": rb"P[Ff]\s",
    ".png": rb"\x89PNG.{20}(\x10|[\x02\x04]\x00)",
    ".tif": rb"II\*\x00|MM\x00\*",
}
# How to bring a Radiance file's top left corner first, by the orientation that OpenImageIO reports.
_FLIPPED_AXES = {2: (1,), 3: (0, 1), 4: (0,)}


def read_levels(source: Path | bytes, mips: bool) -> list[np.ndarray]:
    """An image's values `[C, H, W]` as uint8, uint16 or float32, from a path or a file's bytes.

    With `mips`, the smaller levels that it stores follow, each half the last, rounded down.
    """
    with source.open("rb") if isinstance(source, Path) else io.BytesIO(source) as stream:
        header = stream.read(HEADER_BYTES)
        suffix = next((s for s, m in _DEEP_FORMATS.items() if re.match(m, header, re.S)), None)
        if suffix is None:
            return [_channels_first(read_8_bit(header + stream.read()))]
    if isinstance(source, Path):
        return _read_deep(source, mips)
    with tempfile.TemporaryDirectory() as folder:  # OpenImageIO's Python API reads only files
        path = Path(folder, f"image{suffix}")
        path.write_bytes(source)
        return _read_deep(path, mips)


def _channels_first(pixels: np.ndarray) -> np.ndarray:
    return np.atleast_3d(pixels).transpose(2, 0, 1).copy()


@contextmanager
def opened(path: Path) -> Iterator[Any]:
    """OpenImageIO's reader of a file, at its first part."""
    options = oiio.ImageSpec()
    options.attribute("oiio:UnassociatedAlpha", 1)
    file = oiio.ImageInput.open(str(path), options)
    if file is None:
        raise FileError(f"the image cannot be decoded: {_first_line(oiio.geterror())}")
    try:
        yield file
        file.geterror()  # or the library prints what no one has asked for
    finally:
        file.close()


def _read_deep(path: Path, mips: bool) -> list[np.ndarray]:
    """The levels of an image's first part."""
    with opened(path) as file:
        channels = _picture_channels(list(file.spec().channelnames))
        levels = [read_channels(file, channels)]
        while mips and file.seek_subimage(0, len(levels)) and _is_next_mip(file.spec(), levels[-1]):
            levels.append(read_channels(file, channels))
        return levels


def _is_next_mip(spec: Any, last: np.ndarray) -> bool:
    """Whether a level is the next of a renderer's chain. An EXR's may round up, or be cropped."""
    halved = tuple(max(size // 2, 1) for size in last.shape[1:])
    is_whole = spec.roi == spec.roi_full
    return is_whole and (spec.height, spec.width) == halved != last.shape[1:]


def read_channels(file: Any, channels: Sequence[int]) -> np.ndarray:
    """`[C, H, W]` of the part and level at which an open file stands, in its display window."""
    spec = file.spec()
    check_image_size(spec.width, spec.height)
    check_image_size(spec.full_width, spec.full_height)
    check_limit("channels", spec.nchannels)
    area = max(spec.roi.npixels, spec.roi_full.npixels)
    check_limit("values in an image", area * spec.nchannels)
    if spec.deep or spec.depth > 1 or "Cube" in spec.get_string_attribute("textureformat"):
        raise FileError("deep images, volumes and cube maps are not supported")
    first, place = min(channels), (file.current_subimage(), file.current_miplevel())
    kind = str(spec.format) if str(spec.format) in ("uint8", "uint16") else "float"
    pixels = file.read_image(*place, first, max(channels) + 1, kind)
    if pixels is None:
        raise FileError(f"the image cannot be decoded: {_first_line(file.geterror())}")
    pixels = pixels[..., [index - first for index in channels]]
    if spec.get_string_attribute("compression") == "BC5" and len(channels) == 2:
        pixels = _with_normal_z(pixels)
    if file.format_name() == "hdr":
        if (orientation := spec.get_int_attribute("Orientation", 1)) > 4:
            raise FileError("it is stored column by column, which is not supported")
        pixels = np.flip(pixels, _FLIPPED_AXES.get(orientation, ()))
    return _channels_first(_in_display_window(pixels, spec))


def _with_normal_z(pixels: np.ndarray) -> np.ndarray:
    """A normal map `[H, W, 3]` from the 8-bit x and y that BC5 keeps of it."""
    squares = (pixels / np.float32(127.5) - 1) ** 2
    z = np.sqrt((1 - squares.sum(axis=2)).clip(min=0))
    return np.dstack([pixels, (127.5 * (z + 1)).round().astype(np.uint8)])


def _first_line(message: str) -> str:
    return message.strip().partition("\n")[0]


def _picture_channels(names: list[str]) -> list[int]:
    """The RGB, XYZ or grey channels and their alpha, of the unnamed layer if it has any.

    An image with none of these gives all its channels.
    """
    if "RY" in names:
        raise FileError("its luminance and chroma channels cannot be read; save it as RGB")
    layers = dict.fromkeys(["", *(name[: name.rfind(".") + 1] for name in names)])
    places = {name.upper(): index for index, name in enumerate(names)}
    for letters in ("RGB", "XYZ", "XY", "Y"):
        for layer in map(str.upper, layers):
            if all(layer + letter in places for letter in letters):
                return [places[layer + c] for c in letters + "A" if layer + c in places]
    return list(range(len(names)))


def _in_display_window(pixels: np.ndarray, spec: Any) -> np.ndarray:
    """The data window's pixels `[H, W, C]`, cut or padded with zeros to the display window."""
    if spec.roi == spec.roi_full:
        return pixels
    picture = np.zeros((spec.full_height, spec.full_width, pixels.shape[2]), pixels.dtype)
    top, left = spec.y - spec.full_y, spec.x - spec.full_x
    shown = pixels[max(-top, 0) :, max(-left, 0) :]
    place = picture[max(top, 0) :, max(left, 0) :][: shown.shape[0], : shown.shape[1]]
    place[:] = shown[: place.shape[0], : place.shape[1]]
    return picture
