"""Many images in one flat tensor, so that a look-up is one gather whatever the material."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

import torch
from torch import Tensor

from stillray.errors import ArgumentError
from stillray.render.display.srgb import srgb_to_linear
from stillray.render.records import wants_gradient
from stillray.render.scene.mapping import WRAPS, TextureMapping
from stillray.render.scene.textures import Encoded
from stillray.render.vector import gather, pad_rows

NEAREST = 16


@dataclass(eq=False)
class Atlas:
    """Images, each stored row after row.

    Attributes:
        texels: float32 `[T, C]`; or int32 `[T]`, with 8-bit RGB in the low three bytes.
        images: int32 `[I, 4]`: first texel, width, height, and coding. That is the start in
            `byte_values`, 0 or 256, plus the `sampler_bits`.
        byte_values: for 8-bit texels, `[512]`: what each byte means as data, then as sRGB.
        plain: all images repeat and are interpolated, so that their bits need no look.
    """

    texels: Tensor
    images: Tensor
    byte_values: Tensor | None = None
    plain: bool = True

    def sampled(self, rows: list[int], bits: list[int]) -> "Atlas":
        """An atlas of the same texels, whose images are these `rows` with these `sampler_bits`."""
        images = self.images[rows]
        images[:, 3] += images.new_tensor(bits)
        return replace(self, images=pad_rows(images), plain=not any(bits))

    def bilinear(self, image: Tensor, u: Tensor, v: Tensor) -> list[Tensor]:
        """The C linear channels `[N]` of images `[N]`, with (0, 0) at the top left corner."""
        start, width, height, coding = gather(self.images, image)
        left, right, across = _neighbours(u, width, None if self.plain else coding & 3)
        top, bottom, down = _neighbours(v, height, None if self.plain else coding >> 2 & 3)
        if not self.plain:
            across, down = (
                t.where(coding & NEAREST == 0, (t >= 0.5).float()) for t in (across, down)
            )
            coding = coding & 256
        upper, lower = start + top * width, start + bottom * width
        corners = self._fetch([upper + left, upper + right, lower + left, lower + right], coding)
        return [blend(a, b, c, d, across, down) for a, b, c, d in zip(*corners)]

    def wrap_slopes(self, image: Tensor, u: Tensor, v: Tensor) -> list[Tensor]:
        """How the place read follows u and v: 1, or 0 where clamped and -1 where mirrored."""
        coding, slopes = gather(self.images, image)[3], []
        for tile, wrap in ((u.floor(), coding & 3), (v.floor(), coding >> 2 & 3)):
            turned = (1 - 2 * (tile % 2)).where(wrap == 2, 1.0)
            slopes.append((tile == 0).float().where(wrap == 1, turned))
        return slopes

    def _fetch(self, places: list[Tensor], coding: Tensor) -> list[Sequence[Tensor]]:
        if self.byte_values is None:
            return gather_each(self.texels, places)
        words = [self.texels.index_select(0, place) for place in places]
        values = self.byte_values
        return [
            [values.index_select(0, ((w >> by) & 255) + coding) for by in (0, 8, 16)] for w in words
        ]


def sampler_bits(mapping: TextureMapping) -> int:
    """Two bits for each axis's place in `WRAPS`, and `NEAREST`."""
    along_u, along_v = map(WRAPS.index, mapping.wrap)
    return along_u | along_v << 2 | NEAREST * mapping.nearest


def gather_each(table: Tensor, places: list[Tensor]) -> list[Sequence[Tensor]]:
    """`gather` at each of several places `[N]`."""
    if wants_gradient(table):
        # Backward fills a table of zeros for each gather, which is dear for a texture.
        stacked = gather(table, torch.cat(places))
        return list(zip(*(channel.view(len(places), -1).unbind() for channel in stacked)))
    return [gather(table, place) for place in places]


def blend(a: Tensor, b: Tensor, c: Tensor, d: Tensor, across: Tensor, down: Tensor) -> Tensor:
    """Bilinear interpolation between the upper values a, b and the lower ones c, d."""
    upper, lower = a + (b - a) * across, c + (d - c) * across
    return upper + (lower - upper) * down


def pack_images(images: Sequence[Tensor]) -> Atlas:
    """An atlas of float images `[C, H, W]` with the same C."""
    table = _table([image.shape for image in images], [0] * len(images), images[0].device)
    return Atlas(pad_rows(torch.cat([image.flatten(1).T for image in images])), table)


def pack_bytes(images: Sequence[Encoded]) -> Atlas:
    """An atlas of 8-bit RGB images."""
    device = images[0].texels.device
    table = _table([i.texels.shape for i in images], [256 * i.srgb for i in images], device)
    words = [r | g << 8 | b << 16 for r, g, b in (i.texels.flatten(1).int() for i in images)]
    as_data = torch.arange(256, device=device) / 255
    return Atlas(pad_rows(torch.cat(words)), table, torch.cat([as_data, srgb_to_linear(as_data)]))


def _table(shapes: list[torch.Size], codings: list[int], device: torch.device) -> Tensor:
    starts = list(accumulate((height * width for _, height, width in shapes), initial=0))
    if starts[-1] >= 2**31:
        raise ArgumentError(
            f"the textures have {starts[-1]:,} texels with their mips; the limit is 2**31"
        )
    rows = [(start, w, h, coding) for start, (_, h, w), coding in zip(starts, shapes, codings)]
    return pad_rows(torch.tensor(rows, dtype=torch.int32, device=device))


def _neighbours(
    coordinate: Tensor, size: Tensor, wrap: Tensor | None
) -> tuple[Tensor, Tensor, Tensor]:
    """The texels before and after a coordinate, and how far it is from the first."""
    inside, last = coordinate - coordinate.floor(), size - 1
    before_first, after_last = last, torch.zeros_like(last)
    if wrap is not None:
        mirrored = 1 - (coordinate - 2 * (coordinate / 2).floor() - 1).abs()
        inside = inside.where(wrap == 0, coordinate.clamp(0, 1).where(wrap == 1, mirrored))
        before_first, after_last = last.where(wrap == 0, 0), last.where(wrap != 0, 0)
    place = inside * size - 0.5
    floor = place.floor()
    before = floor.int().clamp(min=-1).minimum(last)  # in range even for a NaN
    return (
        before.where(before >= 0, before_first),
        (before + 1).where(before < last, after_last),
        place - floor,
    )
