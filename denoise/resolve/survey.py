"""What the 3x3 samples around each rendered pixel say of the history that may lie there."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import pad

from stillray.denoise.inputs import LARGEST, read
from stillray.denoise.pixels import dot
from stillray.render.frame import Frame

SLIP_PIXELS, SLIP_SHARE = 0.05, 0.1
"""Two samples move together if their motions differ by so many pixels and this share, or less."""


@dataclass(eq=False, kw_only=True)
class Survey:
    """Each is `[B, C, h, w]`. The kernels keep them as planes, in this order.

    Attributes:
        color: the sample, with 0 for what is damaged or negative.
        low, high: the range of the nine colours.
        present: 1, or 0 for a damaged sample.
        level: their brightness as the median of the rows' medians, which no point or line moves.
        thinness: how far the sample stands out from the neighbours on both its sides. That is 0 at
            an edge, and the contrast of a point or a line, which the next jitter may miss.
        motion: that of the nearest of the nine, so that a silhouette's pixels follow it.
        depths: the nearest and the farthest of those that move with that one.
        past_depths: the range of all nine's depths in the last frame.
        slipping: 1 if any of the nine moves otherwise.
    """

    color: Tensor
    low: Tensor
    high: Tensor
    present: Tensor
    level: Tensor
    thinness: Tensor
    motion: Tensor
    depths: Tensor
    past_depths: Tensor
    slipping: Tensor


def survey(image: Tensor, frame: Frame) -> Survey:
    """Of a frame's denoised float32 image."""
    sound = image.abs() <= LARGEST
    color = image.where(sound, 0.0).clamp(min=0)
    colors = _nine(color)
    rows = colors.detach().amax(dim=2, keepdim=True).unflatten(0, (3, 3))
    before, after = colors[:4], colors[5:].flip(0)
    thinness = (color - before.maximum(after)).maximum(before.minimum(after) - color)

    depths, past_depths = map(_nine, _depths(frame))
    motions, (nearest, index) = _nine(read(frame, "motion")), depths.min(dim=0)
    motion = motions.take_along_dim(index[None], dim=0)[0]
    slip = motions - motion
    together = dot(slip, slip) <= SLIP_PIXELS**2 + SLIP_SHARE**2 * dot(motion, motion)
    return Survey(
        color=color,
        low=colors.amin(dim=0),
        high=colors.amax(dim=0),
        present=sound.all(dim=1, keepdim=True).float(),
        level=rows.median(dim=1).values.median(dim=0).values,
        thinness=thinness.amax(dim=(0, 2))[:, None].relu(),
        motion=motion,
        depths=torch.cat([nearest, depths.where(together, 0.0).amax(dim=0)], dim=1),
        past_depths=torch.cat(past_depths.aminmax(dim=0), dim=1),
        slipping=(~together).any(dim=0).float(),
    )


def _nine(image: Tensor) -> Tensor:
    """`[9, B, C, h, w]`, the square around each pixel, row by row. The border repeats."""
    height, width = image.shape[2:]
    wide = pad(image, (1, 1, 1, 1), mode="replicate")
    return torch.stack(
        [wide[..., y : y + height, x : x + width] for y in range(3) for x in range(3)]
    )


@torch.no_grad()
def _depths(frame: Frame) -> tuple[Tensor, Tensor]:
    """`[B, 1, h, w]`, each sample's depth now and a frame ago. The sky's is `LARGEST`."""
    depth = past = read(frame, "depth").abs()
    if frame.camera is not None and frame.previous_camera is not None:
        now, before = (
            dot(read(frame, name) - one.eye[:, :, None, None], one.forward[:, :, None, None])
            for name, one in (
                ("position", frame.camera),
                ("previous_position", frame.previous_camera),
            )
        )
        past = depth + (before - now)
    return depth.where(depth > 0, LARGEST), past.where(depth > 0, LARGEST)
