"""Tensors as a gallery's pictures."""

import io

import torch
from matplotlib import colormaps
from PIL import Image
from torch import Tensor

from stillray.experiments.results import Picture
from stillray.render.io import encode_png

NO_VALUE = 0.5
"""The grey of a map where it has no value. The heat scale has no grey."""


def picture(name: str, srgb: Tensor, caption: str = "") -> Picture:
    """From display-encoded `[3, H, W]` in 0..1."""
    return Picture(name=name, kind="picture", png=encode_png(srgb), caption=caption)


def error_picture(name: str, errors: Tensor) -> Picture:
    """From FLIP errors `[H, W]` in 0..1."""
    return Picture(name=name, kind="error", png=encode_png(heat_map(errors)), ends=["0", "1"])


def map_picture(name: str, values: Tensor, low: float, high: float, caption: str) -> Picture:
    """From `[H, W]`, on a linear scale that is held beyond its ends. NaN shows grey."""
    png = encode_png(heat_map((values.float() - low) / ((high - low) or 1)))
    return Picture(
        name=name, kind="map", png=png, caption=caption, ends=[f"{low:.3g}", f"{high:.3g}"]
    )


def heat_map(levels: Tensor) -> Tensor:
    """sRGB `[3, H, W]` from `[H, W]`: black at 0, through purple, to yellow at 1; grey for NaN."""
    levels = levels.detach().float().cpu().clamp(0, 1)
    colors = torch.from_numpy(colormaps["magma"](levels.numpy())).permute(2, 0, 1)[:3]
    return colors.float().masked_fill(levels.isnan(), NO_VALUE)


def png_size(png: bytes) -> tuple[int, int]:
    """Width and height."""
    return Image.open(io.BytesIO(png)).size
