"""Carrying images from the last frame to this one."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from stillray.denoise.inputs import read, require
from stillray.denoise.pixels import dot
from stillray.errors import ArgumentError
from stillray.render.checks import check_shape
from stillray.render.frame import Frame

REPROJECTION_BUFFERS = ("motion", "previous_position", "normal", "depth", "object_id")

PLANE_TOLERANCE = 0.01
"""How far a texel may lie from the surface's plane, as a share of depth."""

SLOPE_TOLERANCE = 0.1
"""And how much further, as a share of its distance from the point: texels spread at a glance."""

NORMAL_TOLERANCE = 0.75
"""The longest chord between two unit normals of one surface, about 44 degrees."""

LEAST_COVERAGE = 1e-3
"""Less than this is rounding in the motion, not a sight of the surface."""


@dataclass(eq=False, kw_only=True)
class Surfaces:
    """What `reproject` needs of a past frame, so that a history need not keep all of it.

    Attributes:
        position, normal: `[B, 3, H, W]`, world space.
        object_id: `[B, 1, H, W]`.
        jitter: `[B, 2]`, pixels.
    """

    position: Tensor
    normal: Tensor
    object_id: Tensor
    jitter: Tensor

    @classmethod
    def of(cls, frame: Frame, name: str = "frame") -> Surfaces:
        """The surfaces that a frame shows. An error calls the frame `name`."""
        require(name, frame, ("position", "normal", "object_id"))
        assert frame.object_id is not None
        return cls(
            position=read(frame, "position"),
            normal=read(frame, "normal"),
            object_id=frame.object_id.clone(),
            jitter=_jitter(frame),
        )

    def check_fits(self, name: str, frame: Frame) -> None:
        """Require the frame's views, size and device."""
        own, wanted = _describe(self.position), _describe(frame.color)
        if own != wanted:
            raise ArgumentError(f"{name} is {own}, but the frame is {wanted}")


def reproject(image: Tensor, previous: Frame | Surfaces, frame: Frame) -> tuple[Tensor, Tensor]:
    """An image `[B, C, H, W]` on the pixels of the `previous` frame, moved to those of `frame`.

    Each of the four texels around a pixel's previous place counts only if it showed the same
    object, facing the same way, in the plane of the surface at `previous_position`. The sky
    matches the sky.

    Returns:
        The float32 bilinear mean `[B, C, H, W]` of the texels that count, and the coverage
        `[B, 1, H, W]`: their share of the bilinear weight. Both are 0 where none counts.
    """
    require("frame", frame, REPROJECTION_BUFFERS)
    if not isinstance(previous, Surfaces):
        previous = Surfaces.of(previous, "previous")
    previous.check_fits("previous", frame)
    check_shape("image", image, (len(frame.color), "C", *frame.color.shape[2:]))
    if image.device != frame.color.device:
        raise ArgumentError(f"image is on {image.device}, but the frame is on {frame.color.device}")

    point, normal, depth = (read(frame, name) for name in ("previous_position", "normal", "depth"))
    total, coverage = torch.zeros_like(image, dtype=torch.float32), torch.zeros_like(depth)
    for texel, weight in _bilinear_taps(_previous_places(frame, previous.jitter)):
        counts = (
            (weight > 0)
            & (_fetch(previous.object_id, texel) == frame.object_id)
            & _in_plane(_fetch(previous.position, texel) - point, normal, depth)
            & _face_alike(_fetch(previous.normal, texel), normal)
        )
        # Selected, not multiplied by 0, so that a NaN in a dropped texel stays there.
        total = total.addcmul(_fetch(image, texel).where(counts, 0.0), weight)
        coverage = coverage + weight * counts
    found = coverage > LEAST_COVERAGE
    return total * (found / coverage.clamp(min=LEAST_COVERAGE)), coverage * found


def _jitter(frame: Frame) -> Tensor:
    """`[B, 2]`. Samples that drew their own places lie at the pixel's centre on average."""
    if frame.jitter is None:
        return frame.color.new_zeros(len(frame.color), 2, dtype=torch.float32)
    return read(frame, "jitter")


def _previous_places(frame: Frame, previous_jitter: Tensor) -> Tensor:
    """`[B, 2, H, W]`, where each sample was, in a grid with the last frame's at whole numbers."""
    x, y = (read(frame, "motion") + (_jitter(frame) - previous_jitter)[:, :, None, None]).unbind(1)
    rows, columns = (torch.arange(size, device=x.device) for size in x.shape[1:])
    return torch.stack([x + columns, y + rows[:, None]], dim=1)


def _bilinear_taps(places: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    """The flat index and the weight `[B, 1, H, W]` of four texels; 0 weight outside the picture."""
    height, width = places.shape[2:]
    columns = _linear_taps(places[:, :1], width)
    for row, row_weight in _linear_taps(places[:, 1:], height):
        for column, column_weight in columns:
            yield row * width + column, row_weight * column_weight


def _linear_taps(place: Tensor, size: int) -> list[tuple[Tensor, Tensor]]:
    below = place.detach().floor()
    taps = (below, 1 - (place - below)), (below + 1, place - below)
    return [
        (index.clamp(0, size - 1).long(), weight * ((index >= 0) & (index < size)))
        for index, weight in taps
    ]


def _fetch(image: Tensor, texel: Tensor) -> Tensor:
    index = texel.flatten(2).expand(-1, image.shape[1], -1)
    return image.flatten(2).gather(2, index).view(image.shape)


def _in_plane(offset: Tensor, normal: Tensor, depth: Tensor) -> Tensor:
    tolerance = PLANE_TOLERANCE * depth + SLOPE_TOLERANCE * dot(offset, offset).sqrt()
    return dot(offset, normal).abs() <= tolerance


def _face_alike(normal: Tensor, other: Tensor) -> Tensor:
    chord = normal - other
    return dot(chord, chord) <= NORMAL_TOLERANCE**2


def _describe(image: Tensor) -> str:
    views, _, height, width = image.shape
    return f"{views} x {width}x{height} on {image.device}"
