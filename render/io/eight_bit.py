"""The 8-bit images that Pillow decodes."""

import io
import struct
from contextlib import suppress
from typing import IO

import numpy as np
from PIL import Image

from stillray.errors import FileError
from stillray.render.io.limits import check_image_size

HEADER_BYTES = 32
_FORMATS = ("PNG", "JPEG", "WEBP", "BMP", "GIF", "TGA")
_PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_PNG_METADATA = (b"iCCP", b"iTXt", b"tEXt", b"zTXt")
_TGA_HEADER = struct.Struct("<BBBHHB4xHHBB")


def read_8_bit(content: bytes) -> np.ndarray:
    """Grey, grey-alpha, RGB or RGBA pixels, whatever palette or ink they are stored in."""
    try:
        if content.startswith(_PNG_SIGNATURE):
            content = _without_metadata(content)
        image = _open(io.BytesIO(content))
        check_image_size(*image.size)
        return _read_tga(image, content) if image.format == "TGA" else _pixels(image)
    except (OSError, ValueError, SyntaxError, EOFError, Image.DecompressionBombError) as error:
        raise FileError(f"the image cannot be decoded: {error}") from error


def _open(stream: IO[bytes]) -> Image.Image:
    """As `Image.open`, whose limit is a global that is too small for a 16k texture."""
    Image.init()
    for name in _FORMATS:
        opener, accepts = Image.OPEN[name]
        stream.seek(0)
        if accepts is None or accepts(stream.read(HEADER_BYTES)):
            stream.seek(0)
            with suppress(SyntaxError):
                return opener(stream, "")
    raise FileError("it is no PNG, JPEG, WebP, TGA, DDS, EXR or HDR image")


def _pixels(image: Image.Image) -> np.ndarray:
    color = "L" if image.mode in ("1", "L", "LA") else "RGB"
    return np.asarray(image.convert(color + "A" if image.has_transparency_data else color))


def _without_metadata(png: bytes) -> bytes:
    """A PNG less its text and profile. Editors leave megabytes there, which Pillow refuses."""
    place, content = len(_PNG_SIGNATURE), memoryview(png)
    kept = [content[:place]]
    while place < len(png):
        end = place + 12 + int.from_bytes(png[place : place + 4])
        if png[place + 4 : place + 8] not in _PNG_METADATA:
            kept.append(content[place:end])
        place = end
    return b"".join(kept)


def _read_tga(image: Image.Image, content: bytes) -> np.ndarray:
    """A TGA's pixels, less a fourth channel that is only padding."""
    *_, depth, flags = _TGA_HEADER.unpack_from(content)
    try:
        pixels = _pixels(image)
    except OSError:
        if image.info.get("compression") != "tga_rle":
            raise
        pixels = _pixels(_open(io.BytesIO(_without_runs(content))))
    if image.mode != "RGBA":
        return pixels
    if depth == 16:  # Pillow takes the top bit to mean clear, and writers set it for opaque
        pixels = pixels ^ np.array([0, 0, 0, 255], np.uint8)
    has_alpha = flags & 0x0F and depth == 32
    return pixels if has_alpha or pixels[..., 3].any() else pixels[..., :3]


def _without_runs(tga: bytes) -> bytes:
    """A TGA uncompressed. Its first version lets a run cross rows, and Pillow does not."""
    name, has_map, kind, _, colors, bits, width, height, depth, _ = _TGA_HEADER.unpack_from(tga)
    place = _TGA_HEADER.size + name + has_map * colors * -(-bits // 8)
    plain, size = bytearray(tga[:place]), -(-depth // 8)
    plain[2], end = kind & 7, place + width * height * size
    while len(plain) < end and place < len(tga):
        count = (tga[place] & 0x7F) + 1
        stored, repeats = (size, count) if tga[place] & 0x80 else (size * count, 1)
        plain += tga[place + 1 : place + 1 + stored] * repeats
        place += 1 + stored
    return bytes(plain)
