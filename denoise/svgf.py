"""Spatiotemporal variance-guided filtering (Schied et al. 2017), with the paper's constants.

Lighting is `[B, 2 lobes, 3, H, W]`, with the surface's colour divided out.
"""

from dataclasses import dataclass
from itertools import product

import torch
from torch import Tensor, nn

from stillray.denoise.fog.apart import with_fog_apart
from stillray.denoise.fog.temporal import HistoryWithFog
from stillray.denoise.history import as_history
from stillray.denoise.inputs import admitted, read
from stillray.denoise.lobes import lighting_of, shaded
from stillray.denoise.pixels import CENTER_TAP, LEAST_SCALE, Region, dot, neighbor_pairs, pair
from stillray.denoise.reprojection import LEAST_COVERAGE, Lookup, Surfaces, jitter_of
from stillray.render.display.luminance import luminance
from stillray.render.frame import Frame
from stillray.render.planes import shorter_step

ALPHA = 0.2
SIGMA_Z, SIGMA_N, SIGMA_L = 1.0, 128, 4.0
PASSES = 5
TEMPORAL_VARIANCE_FRAMES = 4
SPLINE = {-2: 1 / 16, -1: 1 / 4, 0: 3 / 8, 1: 1 / 4, 2: 1 / 16}

# The paper gives its epsilons no value. As shares of the pixel's own, they have no unit.
DEPTH_EPSILON = 1e-2
LUMINANCE_EPSILON = 1e-3


@dataclass(eq=False, kw_only=True)
class SvgfHistory(HistoryWithFog):
    """What `Svgf` carries from frame to frame.

    Attributes:
        lighting: `[B, 2, 3, H, W]`, both lobes after the first à-trous pass.
        moments: `[B, 2, 2, H, W]`, the running means of the samples' luminance and its square.
        frames: `[B, 1, H, W]`, for how long each surface has been seen.
    """

    lighting: Tensor
    moments: Tensor
    frames: Tensor
    surfaces: Surfaces


class Svgf(nn.Module):
    """SVGF as published, without its final anti-aliasing. Gradients reach the frame.

    It filters the diffuse and specular lobes apart, as the paper does direct and indirect light.
    """

    _without: str | None = None

    def ablations(self) -> dict[str, "Svgf"]:
        """Copies of this filter, each without one of its stages, by stage."""
        copies = {
            stage: Svgf() for stage in ("accumulate", "spatial_variance", "feedback", "passes")
        }
        for stage, other in copies.items():
            other._without = stage
        return copies

    def forward(
        self, frame: Frame, history: SvgfHistory | None = None
    ) -> tuple[Tensor, SvgfHistory]:
        """The linear float32 image `[B, 3, H, W]`, and the history to pass with the next frame."""
        frame = admitted(frame)
        past = None if self._without == "accumulate" else as_history(history, SvgfHistory)
        return with_fog_apart(self._filter, frame, past)

    def _filter(self, frame: Frame, past: SvgfHistory | None) -> tuple[Tensor, SvgfHistory]:
        now, geometry = _integrate(frame, past), _Geometry(frame)
        young = 0 if self._without == "spatial_variance" else TEMPORAL_VARIANCE_FRAMES
        lighting, variance = now.lighting, _variance(now, geometry, young)
        for level in range(0 if self._without == "passes" else PASSES):
            lighting, variance = _atrous(lighting, variance, geometry, 2**level)
            if level == 0 and self._without != "feedback":
                now.lighting = lighting
        return shaded(lighting, frame), now


class _Geometry:
    """The edge-stopping functions on depth and normal."""

    def __init__(self, frame: Frame) -> None:
        self._depth, self._normal = (read(frame, name)[:, None] for name in ("depth", "normal"))
        # On the gentler side, since a rasteriser's slope never spans an edge.
        self._slope_x, self._slope_y = (shorter_step(self._depth, dim) for dim in (-1, -2))
        self._epsilon = DEPTH_EPSILON * self._depth.abs() + LEAST_SCALE

    def tap(self, x: int, y: int) -> tuple[Region, Region, Tensor]:
        """The pixels p, the pixels q this far from them, and `w_z * w_n`: 0 for the sky."""
        p, q = pair(x, y)
        expected = (self._slope_x[p] * x).add(self._slope_y[p], alpha=y).abs()
        gap = (self._depth[p] - self._depth[q]).abs() / (SIGMA_Z * expected + self._epsilon[p])
        return p, q, (-gap).exp() * dot(self._normal[p], self._normal[q]).clamp(0, 1) ** SIGMA_N


def _integrate(frame: Frame, history: SvgfHistory | None) -> SvgfHistory:
    """The frame's samples and their moments, blended into the reprojected history."""
    samples = lighting_of(frame)
    brightness = luminance(samples)
    values = torch.cat([samples, brightness, brightness.square()], dim=2)
    frames = torch.ones_like(brightness[:, 0])
    if history is not None:
        history.surfaces.check_fits("history", frame)
        kept = torch.cat([history.lighting, history.moments], dim=2).flatten(1, 2)
        past = _reproject(torch.cat([kept, history.frames], dim=1), history.surfaces, frame)
        frames = past[:, -1:] + 1
        share = (1 / frames).clamp(min=ALPHA)[:, None]
        values = past[:, :-1].view_as(values).lerp(values, share)
    return SvgfHistory(
        lighting=values[:, :, :3],
        moments=values[:, :, 3:],
        frames=frames,
        surfaces=Surfaces.of(frame),
    )


def _reproject(image: Tensor, previous: Surfaces, frame: Frame) -> Tensor:
    """`[B, C, H, W]` from the consistent texels of the nearest 2x2, else of the 3x3, else 0."""
    motion, shift = read(frame, "motion"), (jitter_of(frame) - previous.jitter)[..., None, None]
    near, nearest = Lookup(previous, frame, motion), (motion + shift).round() - shift
    total, coverage = torch.zeros_like(image), torch.zeros_like(near.coverage)
    # Bilinear taps at the nearest texel's four corners make a 3x3 binomial filter.
    for x, y in product((-0.5, 0.5), repeat=2):
        corner = Lookup(previous, frame, torch.stack([nearest[:, 0] + x, nearest[:, 1] + y], 1))
        total = total.addcmul(corner.bilinear(image), corner.coverage)
        coverage = coverage + corner.coverage
    return near.bilinear(image).where(near.coverage > 0, total / coverage.clamp(min=LEAST_COVERAGE))


def _variance(now: SvgfHistory, geometry: _Geometry, young: int) -> Tensor:
    """`[B, 2, 1, H, W]` of luminance: over time, and under `young` frames over the 7x7 too."""
    total, weights = now.moments.clone(), torch.ones_like(now.frames[:, None])
    for x, y in product(range(-3, 4), repeat=2):
        if x or y:
            p, q, weight = geometry.tap(x, y)
            total[p].addcmul_(weight, now.moments[q])
            weights[p].add_(weight)
    is_young = now.frames[:, None].round() < young
    mean, mean_square = (total / weights).where(is_young, now.moments).split(1, dim=2)
    return (mean_square - mean.square()).relu()


def _atrous(
    lighting: Tensor, variance: Tensor, geometry: _Geometry, step: int
) -> tuple[Tensor, Tensor]:
    """One 5x5 pass with taps `step` apart, over the lighting and its variance."""
    brightness = luminance(lighting)
    deviation = _gaussian(variance).clamp(min=LEAST_SCALE**2).sqrt()
    rate = -1 / (SIGMA_L * deviation + LUMINANCE_EPSILON * brightness)
    center = SPLINE[0] ** 2
    total, spread, weights = lighting * center, variance * center**2, torch.full_like(rate, center)
    for x, y in product(SPLINE, repeat=2):
        if x or y:
            p, q, weight = geometry.tap(x * step, y * step)
            alike = ((brightness[p] - brightness[q]).abs() * rate[p]).exp()
            weight = SPLINE[x] * SPLINE[y] * weight * alike
            total[p].addcmul_(weight, lighting[q])
            spread[p].addcmul_(weight.square(), variance[q])
            weights[p].add_(weight)
    return total / weights, spread / weights.square()


def _gaussian(image: Tensor) -> Tensor:
    """The 3x3 binomial mean, over the taps that are inside the picture."""
    total, weights = image * CENTER_TAP, image.new_full(image.shape[-2:], CENTER_TAP)
    for a, b, tap in neighbor_pairs(1):
        for here, there in ((a, b), (b, a)):
            total[here].add_(image[there], alpha=tap)
            weights[here].add_(tap)
    return total / weights
