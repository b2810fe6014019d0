"""The mean of the frames, for as long as a pixel shows the same thing."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import max_pool2d

from stillray.denoise.history import History, as_history
from stillray.denoise.inputs import admitted, is_present, read
from stillray.denoise.pixels import box_sum, dot
from stillray.denoise.reprojection import PLANE_TOLERANCE, Surfaces, jitter_of
from stillray.render.checks import as_count
from stillray.render.frame import Frame

STILL_PIXELS = 0.05
"""How far a surface may creep across the picture, in all, and still count as still."""


@dataclass(eq=False, kw_only=True)
class AccumulateHistory(History):
    """What `Accumulate` carries from frame to frame.

    Attributes:
        mean: `[B, 3, H, W]`, over `frames` `[B, 1, H, W]` frames.
        drift: `[B, 2, H, W]`, the sum of the motion since the first of them, in pixels.
        moved: `[B, 1, H, W]`, whether the pixel started afresh for its own motion.
        has_jitter: `[B]`, whether the frame's samples all took one place in their pixels.
    """

    mean: Tensor
    frames: Tensor
    drift: Tensor
    moved: Tensor
    has_jitter: Tensor
    surfaces: Surfaces


class Accumulate(nn.Module):
    """Plain accumulation: each pixel's mean since it last moved or showed another surface.

    It does not notice a change of light. Gradients reach the frames' colour.

    Args:
        frames: the longest mean. From then on a new frame has the weight 1 / `frames`.
    """

    def __init__(self, *, frames: int = 256) -> None:
        super().__init__()
        self.frames = as_count("frames", frames, 1, 1 << 16)

    def forward(
        self, frame: Frame, history: AccumulateHistory | None = None
    ) -> tuple[Tensor, AccumulateHistory]:
        """The linear float32 image `[B, 3, H, W]`, and the history to pass with the next frame."""
        frame, history = admitted(frame), as_history(history, AccumulateHistory)
        color, drift = frame.color.float(), read(frame, "motion").detach()
        present = is_present(color)
        if history is not None:
            history.surfaces.check_fits("history", frame)
            drift = drift + history.drift
        moved = dot(drift, drift) > STILL_PIXELS**2
        if history is None:
            mean, frames, still = torch.zeros_like(color), present.float(), torch.zeros_like(moved)
        else:
            still = (history.frames > 0) & ~_disturbed(frame, history, moved)
            mean = history.mean.where(still, 0.0)
            frames = (history.frames * still + present).clamp(max=self.frames)
        mean = mean.lerp(color.where(present, 0.0), present / frames.clamp(min=1))
        return mean.clone(), AccumulateHistory(
            mean=mean,
            frames=frames,
            drift=drift * still,
            moved=moved,
            has_jitter=moved.new_full((len(color),), frame.jitter is not None),
            surfaces=Surfaces.of(frame),
        )


@torch.no_grad()
def _disturbed(frame: Frame, history: AccumulateHistory, moved: Tensor) -> Tensor:
    """`[B, 1, H, W]`, the pixels whose mean no longer holds.

    Under a changing jitter a still pixel on an edge shows each side by turns, and the mean needs
    both. So then 3x3 surroundings are compared, and a change spreads to its neighbours.
    """
    assert frame.object_id is not None
    previous = history.surfaces
    now = torch.cat([read(frame, "previous_position"), frame.object_id.float()], dim=1)
    before = torch.cat([previous.position, previous.object_id.float()], dim=1)
    slack = (PLANE_TOLERANCE * read(frame, "depth").abs()).repeat(1, 4, 1, 1)
    slack[:, 3] = 0

    def apart(radius: int) -> Tensor:
        (low, high), (old_low, old_high) = _range(now, radius), _range(before, radius)
        return ((low - old_high).maximum(old_low - high) > slack).any(dim=1, keepdim=True)

    other = apart(0)
    around = (box_sum((moved | apart(1)).float(), 1) > 0) | (history.moved & other)
    same_places = history.has_jitter & (jitter_of(frame) == previous.jitter).all(dim=1)
    if frame.jitter is None:
        return around
    return (moved | other).where(same_places[:, None, None, None], around)


def _range(image: Tensor, radius: int) -> tuple[Tensor, Tensor]:
    """The least and the greatest value of each channel in the square around each pixel."""
    size = 2 * radius + 1
    return -max_pool2d(-image, size, 1, radius), max_pool2d(image, size, 1, radius)
