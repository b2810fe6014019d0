"""Writing in bent tubes. A stroke is a list of (x, y) points in a square of side 1, y upwards."""

import math
import random
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import pad

from stillray.datasets.patterns import coordinates
from stillray.datasets.random_scenes.forms import tubes
from stillray.datasets.shapes import vector
from stillray.render import Material, Mesh

Stroke = Sequence[tuple[float, float]]
Glyph = Sequence[Stroke]

# An invented script: each glyph is one of these beside or above another.
_RADICALS: Sequence[Glyph] = (
    [[(0, 0), (0, 1), (1, 1), (1, 0), (0, 0)]],
    [[(0, 0.7), (1, 0.7)], [(0.5, 1), (0.5, 0)]],
    [[(0, 1), (1, 1), (0.2, 0)], [(0.55, 0.45), (1, 0)]],
    [[(0, 1), (0, 0), (1, 0)], [(0.45, 0.6), (1, 0.6)]],
    [[(0, 0), (0.5, 1), (1, 0)]],
    [[(0, 1), (1, 1)], [(0.25, 1), (0.15, 0)], [(0.75, 1), (0.75, 0), (1, 0)]],
    [[(1, 1), (0, 1), (0, 0.5), (1, 0.5), (1, 0), (0, 0)]],
    [[(0, 0.9), (1, 0.9)], [(0, 0.1), (1, 0.1)], [(0.5, 0.9), (0.5, 0.1)]],
)


def fitted(glyph: Glyph, x: float, y: float, width: float, height: float) -> Glyph:
    """The glyph in a rectangle whose bottom left corner is (x, y)."""
    return [[(x + a * width, y + b * height) for a, b in stroke] for stroke in glyph]


def invented_glyph(draw: random.Random) -> Glyph:
    """A character of no script."""
    first, second = draw.sample(_RADICALS, 2)
    if draw.random() < 0.5:
        return [*fitted(first, 0, 0, 0.35, 1), *fitted(second, 0.55, 0.05, 0.45, 0.9)]
    return [*fitted(first, 0.1, 0.65, 0.8, 0.35), *fitted(second, 0, 0, 1, 0.45)]


def written(glyphs: Sequence[Glyph], size: float, *, downwards: bool = False) -> Glyph:
    """Glyphs `size` high in a row or a column, about the origin."""
    steps = [1.35 * size * (index - (len(glyphs) - 1) / 2) for index in range(len(glyphs))]
    corners = [(-size / 2 + step * (not downwards), -size / 2 - step * downwards) for step in steps]
    return [line for glyph, at in zip(glyphs, corners) for line in fitted(glyph, *at, size, size)]


def arc(x: float, y: float, radius: float, start: float = 0, end: float = 360) -> Stroke:
    """Part of a circle about (x, y), between angles in degrees."""
    angles = torch.linspace(start, end, math.ceil(abs(end - start) / 20) + 1).deg2rad().tolist()
    return [(x + radius * math.cos(angle), y + radius * math.sin(angle)) for angle in angles]


def bent(strokes: Glyph, radius: float, material: Material) -> Mesh:
    """Tubes along the strokes, in the plane z = 0."""
    return tubes(pad(_segments(strokes), (0, 1)), radius, material, sides=3)


def inked(strokes: Glyph, width: float, size: int = 64) -> Tensor:
    """`[size, size]`: 1 on strokes of this width, in a picture that spans -0.5 to 0.5."""
    u, v = coordinates(size)
    start, end = _segments(strokes)[:, :, None, None].unbind(1)
    offset, along = torch.stack([u - 0.5, 0.5 - v], dim=-1) - start, end - start
    share = ((offset * along).sum(-1) / along.square().sum(-1)).clamp(0, 1)
    distance = (offset - share[..., None] * along).square().sum(-1).amin(0).sqrt()
    return ((width / 2 - distance) * size + 0.5).clamp(0, 1)


def _segments(strokes: Glyph) -> Tensor:
    """`[N, 2, 2]`: each straight piece's two ends."""
    return torch.cat([vector(stroke).unfold(0, 2, 1).transpose(1, 2) for stroke in strokes])
