"""How much of the last frame a picture still shows, where the two differ."""

import torch
from torch import Tensor
from torch.nn.functional import grid_sample

from stillray.denoise.inputs import read
from stillray.experiments.instruments.detail import gaussian
from stillray.experiments.metrics import RELMSE_FLOOR
from stillray.render import Frame
from stillray.render.display.luminance import luminance

_LEAST_CHANGE = 0.15  # of the two frames' mean luminance


def carried(image: Tensor, frame: Frame) -> tuple[Tensor, Tensor]:
    """The last frame's `[B, 3, H, W]` along the motion, whatever surface it showed there.

    The second result `[H, W]` is where that place lay inside the picture.
    """
    height, width = image.shape[2:]
    x, y = read(frame, "motion")[0]
    rows, columns = (torch.arange(size, device=x.device) + 0.5 for size in (height, width))
    grid = torch.stack([(x + columns) / width, (y + rows[:, None]) / height], dim=-1) * 2 - 1
    moved = grid_sample(image, grid.expand(len(image), -1, -1, -1), "bilinear", "border", False)
    return moved, (grid.abs() <= 1).all(dim=-1)


def changed(past: Tensor, now: Tensor) -> Tensor:
    """`[H, W]`, where the `carried` reference and this one, `[1, 3, H, W]`, differ in the large."""
    before, after = (luminance(gaussian(one, 1.0, 1.0))[0, 0] for one in (past, now))
    return (before - after).abs() > _LEAST_CHANGE * (before + after) / 2


def ghosting(images: Tensor, halves: Tensor, past_halves: Tensor, mask: Tensor) -> Tensor:
    """`[R]`: g, if the repeats were (1 - g) times this frame and g times the `carried` last one.

    It is a slope of relative linear light, in the mask `[H, W]`. The error from one half is
    weighed by the other's change, since noise that the two shared would look like a ghost.
    """
    now, change = halves[..., mask].double(), (past_halves - halves)[..., mask].double()
    level = gaussian((halves + past_halves).mean(0, keepdim=True) / 2, 2.0, 2.0)[0][..., mask]
    weights = change.flip(0) / (level.square() + RELMSE_FLOOR)
    errors = images[:, None][..., mask] - now
    return (errors * weights).sum(dim=(1, 2, 3)) / (change * weights).sum()
