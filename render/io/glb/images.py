"""A scene's textures as PNGs, with the channels where glTF wants them."""

import tempfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import OpenImageIO as oiio
import torch
from torch import Tensor
from torch.nn.functional import interpolate

from stillray.render.checks import check_finite
from stillray.render.display.srgb import linear_to_srgb
from stillray.render.io.glb.document import Document
from stillray.render.io.images import encode_png, levels_of, write_pixels
from stillray.render.scene.textures import Encoded, Textures, as_rgb, color_channels

_ROUNDING = 0.01  # of an 8-bit step; decoding and encoding sRGB stay within it


@dataclass(frozen=True)
class Plane:
    """One channel of an image to write: a channel of the texture `name`, times `gain`.

    `channel` is 0 to 2 for red, green and blue, which a grey texture has too, or -1 for the last.
    """

    name: str
    channel: int
    gain: float = 1.0


Planes = tuple[Plane | None, ...]
"""RGB or RGBA, with None for a channel of ones."""


class Images:
    """Adds images to a document as they are asked for, each once."""

    def __init__(self, document: Document, textures: Textures) -> None:
        self._document, self._textures = document, textures
        self._indices: dict[tuple[Planes, bool], int] = {}
        self._peaks: dict[Plane, float] = {}

    def peak(self, plane: Plane) -> float:
        """The plane's largest value; 1 stands for that of any 8-bit image."""
        if plane not in self._peaks:
            is_bytes = self._is_bytes(plane.name)
            self._peaks[plane] = 1.0 if is_bytes else float(self._read(plane).max())
        return self._peaks[plane]

    def add(self, planes: Planes, srgb: bool) -> int:
        """The index of the image of these planes, which is named after the first."""
        if (planes, srgb) not in self._indices:
            names = list(dict.fromkeys(plane.name for plane in planes if plane))
            image = self._stack(planes, names)
            if srgb:
                image[:3] = linear_to_srgb(image[:3])
            if (image[:3] == image[0]).all():
                image = image[2:]
            steps = image * 255
            is_exact = (steps - steps.round()).abs().max() < _ROUNDING
            encode = encode_png if is_exact and all(map(self._is_bytes, names)) else _encode_16_bit
            self._indices[planes, srgb] = self._embed(str(names[0]), encode(image))
        return self._indices[planes, srgb]

    @cached_property
    def flat_normals(self) -> int:
        """The index of a normal map of one texel that points straight out."""
        return self._embed("flat", encode_png(torch.tensor([0.5, 0.5, 1]).view(3, 1, 1)))

    def _embed(self, name: str, png: bytes) -> int:
        item = {"name": name, "mimeType": "image/png", "bufferView": self._document.view(png)}
        return self._document.add("images", item)

    def _stack(self, planes: Planes, names: list[str]) -> Tensor:
        """Linear `[C, H, W]` in 0..1, as large as the largest plane."""
        read = {plane: self._read(plane).clamp(0, 1) for plane in planes if plane}
        sizes = {values.shape for values in read.values()}
        size = tuple(map(max, zip(*sizes)))
        if len(sizes - {(1, 1)}) > 1:
            both = " and ".join(map(repr, names))
            self._document.note(
                f"textures {both} share an image, so they are resampled to one size"
            )
        for plane, values in read.items():
            if values.shape != size:
                read[plane] = interpolate(values[None, None], size, mode="bilinear")[0, 0]
        return torch.stack([read[plane] if plane else torch.ones(size) for plane in planes])

    def _is_bytes(self, name: str) -> bool:
        return not levels_of(self._textures.smallest(name))[0].is_floating_point()

    def _read(self, plane: Plane) -> Tensor:
        """Linear `[H, W]` on the CPU."""
        texture = self._textures.smallest(plane.name)
        texels, *mips = levels_of(texture)
        if mips:
            self._document.note(f"texture {plane.name!r}: its stored mips are dropped")
        values = (texels if plane.channel < 0 else as_rgb(texels))[plane.channel][None].cpu()
        if isinstance(texture, Encoded):
            is_alpha = plane.channel < 0 and len(texels) > color_channels(texels)
            values = Encoded(values, texture.srgb and not is_alpha).decode()
        check_finite(f"texture {plane.name!r}", values)
        return values[0].float() * plane.gain


def _encode_16_bit(image: Tensor) -> bytes:
    """A PNG of `[C, H, W]` in 0..1, which Pillow cannot write in colour."""
    spec = oiio.ImageSpec(image.shape[2], image.shape[1], len(image), "uint16")
    spec.alpha_channel = len(image) - 1 if len(image) > color_channels(image) else -1
    spec.attribute("oiio:UnassociatedAlpha", 1)
    with tempfile.TemporaryDirectory() as folder:  # OpenImageIO's Python API writes only files
        path = Path(folder, "image.png")
        write_pixels(path, "png", spec, image)
        return path.read_bytes()
