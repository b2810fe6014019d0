"""The mean of fog's light over the last frames."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn.functional import pad

from stillray.denoise.cleaning import clean_lighting
from stillray.denoise.history import History, check_floats
from stillray.denoise.inputs import read
from stillray.denoise.pixels import box_mean, box_sum, dot, share_of
from stillray.denoise.reprojection import Lookup, Surfaces
from stillray.render.frame import Frame

MOST_FRAMES = 16.0

CLAMP_RADIUS = 2
CLAMP_ERRORS = 2.5
"""How far the samples around a pixel may lie from its history, in standard errors of their mean."""

_NOISE_SHARE = 0.5  # the least of four squared bumps is about this much of white noise's variance


@dataclass(eq=False, kw_only=True)
class FogHistory:
    """Fog's light so far, and the surfaces behind it.

    Attributes:
        mean: `[B, 3, H, W]`, over `length` `[B, 1, H, W]` frames, never filtered in space.
        variance: `[B, 1, H, W]`, of one frame's light, summed over the channels.
    """

    mean: Tensor
    variance: Tensor
    length: Tensor
    surfaces: Surfaces


@dataclass(eq=False, kw_only=True)
class HistoryWithFog(History):
    """The history of a denoiser that filters fog apart. `fog` is None after clear air."""

    fog: FogHistory | None = None


def accumulate(frame: Frame, history: FogHistory | None) -> FogHistory:
    """A whole frame's `inscatter`, blended into the history.

    Fog has no one depth, so its history moves as the surface behind it does. Where that is wrong,
    as for a beam that moves or flickers, the samples stray from it and it is forgotten.
    """
    assert frame.inscatter is not None
    samples = clean_lighting(frame.inscatter.float()[:, None])[0][:, 0]
    mean, variance, length = samples, _noise(samples), torch.ones_like(samples[:, :1])
    if history is not None:
        history.surfaces.check_fits("history", frame)
        check_floats(history, samples.device)
        past, past_variance, past_length = _recall(history, frame)
        kept = _agreement(samples - past, past_length, variance.maximum(past_variance))
        length = (past_length * kept + 1).clamp(max=MOST_FRAMES)
        mean, variance = past.lerp(samples, 1 / length), past_variance.lerp(variance, 1 / length)
    surfaces = Surfaces.of(frame)
    surfaces = replace(surfaces, object_id=surfaces.object_id.float())  # as kernels' histories are
    return FogHistory(mean=mean, variance=variance, length=length, surfaces=surfaces)


def _recall(history: FogHistory, frame: Frame) -> tuple[Tensor, Tensor, Tensor]:
    """The mean, variance and length on this frame's pixels; 0 where a surface is new."""
    lookup = Lookup(history.surfaces, frame, read(frame, "motion"))
    moved = lookup.bilinear(torch.cat([history.mean, history.variance, history.length], dim=1))
    mean, variance, length = moved.split([3, 1, 1], dim=1)
    return lookup.sharpened(history.mean, mean), variance, length * lookup.trust


def _agreement(change: Tensor, length: Tensor, variance: Tensor) -> Tensor:
    """`[B, 1, H, W]`, the share of its `length` that a history keeps: 1 if only noise changed."""
    known = (length > 0).float()
    gap = box_sum(change * known, CLAMP_RADIUS)
    spread = box_sum(variance * known * (1 + 1 / length.clamp(min=1)), CLAMP_RADIUS)
    # A high power, since a long history outweighs the samples until little of it is left.
    return share_of(CLAMP_ERRORS**2 * spread, dot(gap, gap)) ** 4


def _noise(samples: Tensor) -> Tensor:
    """`[B, 1, H, W]`, the variance around each pixel, summed over the channels.

    Noise stands out from its neighbours along every line, and a ramp or a shaft's edge does not.
    """
    height, width = samples.shape[2:]
    wide = pad(samples, (1, 1, 1, 1), "replicate")

    def beside(x: int, y: int) -> Tensor:
        return wide[..., 1 + y : 1 + y + height, 1 + x : 1 + x + width]

    lines = (1, 0), (0, 1), (1, 1), (1, -1)
    bumps = [samples - (beside(x, y) + beside(-x, -y)) / 2 for x, y in lines]
    least = torch.stack([dot(bump, bump) for bump in bumps]).amin(dim=0)
    return box_mean(least, CLAMP_RADIUS) / _NOISE_SHARE
