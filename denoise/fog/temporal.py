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

LAG_SHARE = 0.3
"""A new frame's weight in `FogHistory.lag`."""

CLAMP_RADIUS = 2
CLAMP_ERRORS = 1.7
"""The lag that the pixels around one may have, in standard errors of their mean."""

_NOISE_SHARE = 0.5  # the least of four squared bumps is about this much of white noise's variance


@dataclass(eq=False, kw_only=True)
class FogHistory:
    """Fog's light so far, and the surfaces behind it.

    Attributes:
        mean: `[B, 3, H, W]`, over `length` `[B, 1, H, W]` frames, never filtered in space.
        lag: `[B, 3, H, W]`, how far the last few frames lay above that mean.
        variance: `[B, 1, H, W]`, of one frame's light, summed over the channels.
        surfaces: with ids in float32, as all of a history is that a kernel may be given.
    """

    mean: Tensor
    lag: Tensor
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
    surfaces = Surfaces.of(frame)
    now = FogHistory(
        mean=samples,
        lag=torch.zeros_like(samples),
        variance=_noise(samples),
        length=torch.ones_like(samples[:, :1]),
        surfaces=replace(surfaces, object_id=surfaces.object_id.float()),
    )
    if history is None:
        return now
    history.surfaces.check_fits("history", frame)
    check_floats(history, samples.device)
    past = _recall(history, frame)
    known = (past.length > 0).float()
    lag = past.lag.lerp((samples - past.mean) * known, LAG_SHARE)
    noise = now.variance.maximum(past.variance) * known * (1 + 1 / past.length.clamp(min=1))
    length = (past.length * _agreement(lag, noise) + 1).clamp(max=MOST_FRAMES)
    share = 1 / length
    mean, variance = past.mean.lerp(samples, share), past.variance.lerp(now.variance, share)
    return replace(now, mean=mean, lag=lag * (1 - share), variance=variance, length=length)


def _recall(history: FogHistory, frame: Frame) -> FogHistory:
    """The history on this frame's pixels; 0 where a surface is new."""
    lookup = Lookup(history.surfaces, frame, read(frame, "motion"))
    parts = history.mean, history.lag, history.variance, history.length
    mean, lag, variance, length = lookup.bilinear(torch.cat(parts, dim=1)).split([3, 3, 1, 1], 1)
    mean, length = lookup.sharpened(history.mean, mean), length * lookup.trust
    return replace(history, mean=mean, lag=lag, variance=variance, length=length)


def _agreement(lag: Tensor, noise: Tensor) -> Tensor:
    """`[B, 1, H, W]`, the share of its length that a history keeps: 1 if noise explains the lag.

    `noise` is the variance of one frame's difference from the history.
    """
    gap = box_sum(lag, CLAMP_RADIUS)
    spread = box_sum(noise, CLAMP_RADIUS) * (LAG_SHARE / (2 - LAG_SHARE))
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
