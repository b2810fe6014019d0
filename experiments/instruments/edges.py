"""Shadow edges, found in a light's visibility, and what a picture makes of them.

Distances are pixels, positive on the lit side. A picture's error is measured in units of the
light's unshadowed radiance, so that texture, falloff and other light drop out of the profile.
"""

from __future__ import annotations

from dataclasses import dataclass

import contourpy
import numpy as np
import torch
from scipy.ndimage import gaussian_filter1d
from scipy.spatial import KDTree
from torch import Tensor

from stillray.denoise.reprojection import reproject, same_surface
from stillray.render import Frame
from stillray.render.display.luminance import luminance

UMBRA, LIT = 0.02, 0.98
"""The visibilities below and above which a pixel is out of the penumbra."""

NEAR_PIXELS = 4
"""How far from half visibility a pixel counts as beside an edge."""

_LEAST_CONTRAST = 0.05  # of the median; at a terminator the light is too faint to cast a shadow
_LEAST_LENGTH = 6.0  # pixels; a shorter outline is a speck of noise
_STEP = 0.2  # pixels between the points of an outline
_SMOOTHING = 2.0  # pixels along it
_LEAST_BINS = 2  # on each side
_STILL, _MOVING = 0.15, 0.25  # pixels a frame


@dataclass(eq=False)
class Shadows:
    """One light's shadows in one view. All are `[H, W]`.

    Attributes:
        contrast: the luminance that the light would add if nothing were in its way.
        visibility: the share of it that arrives; NaN where the light has next to nothing to add.
        distance: to the nearest place of half visibility; NaN if that lies on another surface.
        nearest, outline: the flat index of the pixel at that place, and the number of its line.
    """

    contrast: Tensor
    visibility: Tensor
    distance: Tensor
    nearest: Tensor
    outline: Tensor

    @staticmethod
    def find(spread: Tensor, guides: Frame, centred: Tensor | None = None) -> Shadows:
        """From `direct_light` `[2, 3, H, W]`, and the guides of the same view.

        `spread` is over each pixel's area, which places even a hard edge within a pixel. The
        visibility and the contrast are of `centred`, if it is given, since references are.
        """
        contrast, visibility = _visibility(spread if centred is None else centred)
        smooth = _visibility(spread)[1]
        points = _outlines(smooth.where(~_creases(guides), torch.nan))
        index = torch.arange(visibility.numel(), device=visibility.device).view_as(visibility)
        if not len(points):
            return Shadows(
                contrast, visibility, torch.full_like(contrast, torch.nan), index, 0 * index
            )
        width = visibility.shape[1]
        places = torch.stack([index % width, index // width], dim=-1).cpu().numpy()
        gaps, chosen = KDTree(points[:, :2]).query(places)
        x, y, outline = torch.from_numpy(points[chosen].round()).to(index).unbind(-1)
        distance = torch.from_numpy(gaps).to(visibility) * (smooth - 0.5).sign()
        belongs = same_surface(guides, (y * width + x)[None, None])[0, 0] & ~visibility.isnan()
        distance = distance.where(belongs, torch.nan)
        return Shadows(contrast, visibility, distance, y * width + x, outline)

    def speed(self, past: Shadows, frames: tuple[Frame, Frame]) -> Tensor:
        """`[H, W]`, pixels by which the nearest edge has moved over its surface, to its lit side.

        `past` is of the first of two consecutive frames, and this of the second. NaN means unknown.
        """
        before, coverage = reproject(past.distance[None, None], *frames)
        change = before.where(coverage > 0, torch.nan)[0, 0] - self.distance
        return change.flatten()[self.nearest]

    def kinds(self, speed: Tensor) -> dict[str, Tensor]:
        """Masks `[H, W]` of the pixels by "still", "arriving" and "leaving" edges.

        An edge is still only if its whole outline is known to be, since one that slides along
        itself has not always been there. The other two take the edges that move at least half as
        fast as most do.
        """
        known = speed.isfinite() & (self.distance.abs() < 1)
        paces, lines = speed[known].abs(), self.outline[known]
        means = paces.new_full([int(self.outline.max()) + 1], torch.nan)
        is_still = means.scatter_reduce(0, lines, paces, "mean", include_self=False) < _STILL
        still, paces = is_still[self.outline], paces[(paces > _MOVING) & ~is_still[lines]]
        least = max(float(paces.quantile(0.75)) / 2, _MOVING) if len(paces) else torch.inf
        moving = {"arriving": ~still & (speed > least), "leaving": ~still & (speed < -least)}
        return {"still": still, **moving}


@dataclass(eq=False)
class Profile:
    """Means by signed distance, in K bins a pixel wide. Empty bins are left out.

    Attributes:
        centres, pixels: `[K]`, each bin's middle and size.
        distance, truth: `[K]`, its mean distance and visibility.
        error: `[R, K]`, what each repeat adds to that visibility.
    """

    centres: Tensor
    pixels: Tensor
    distance: Tensor
    truth: Tensor
    error: Tensor

    @staticmethod
    def of(shadows: Shadows, chosen: Tensor, reach: int, errors: Tensor) -> Profile:
        """Of linear errors `[R, 3, H, W]` in the chosen pixels `[H, W]` within `reach`."""
        chosen = chosen & (shadows.distance.abs() < reach)
        distance, weight = shadows.distance[chosen], shadows.contrast[chosen]
        floors, bins, pixels = distance.floor().unique(return_inverse=True, return_counts=True)
        own = [weight, weight * distance, weight * shadows.visibility[chosen]]
        terms = torch.stack([*own, *luminance(errors)[:, 0, chosen]]).double()
        sums = terms.new_zeros(len(terms), len(floors)).index_add_(1, bins, terms).cpu()
        means = sums[1:] / sums[0]
        return Profile(floors.cpu() + 0.5, pixels.cpu(), means[0], means[1], means[2:])

    @property
    def has_both_sides(self) -> bool:
        return min(int((self.centres < 0).sum()), int((self.centres > 0).sum())) >= _LEAST_BINS

    def widths(self) -> tuple[Tensor, float]:
        """Each repeat's 10-90% width `[R]`, and the truth's, between each one's own two ends."""
        widths = [self._width(one) for one in (self.truth, *(self.truth + self.error))]
        return torch.tensor(widths[1:]), widths[0]

    def shifts(self) -> Tensor:
        """`[R]`, how far to the lit side of the truth each repeat shows half the light."""
        places = [self._place(one, 0.5) for one in (self.truth, *(self.truth + self.error))]
        return torch.tensor(places[1:]) - places[0]

    def _width(self, curve: Tensor) -> float:
        end = max(len(curve) // 8, 1)
        dark, bright = (float(np.average(curve[s], weights=self.pixels[s])) for s in _ends(end))
        if not bright > dark:
            return np.nan
        low, high = (self._place(curve, dark + (bright - dark) * share) for share in (0.1, 0.9))
        return high - low

    def _place(self, curve: Tensor, level: float) -> float:
        """Where a rising curve passes a level. Sorting keeps noise from making that ambiguous."""
        if curve.isnan().any():
            return np.nan
        return float(np.interp(level, curve.sort().values, self.distance))


def _ends(count: int) -> tuple[slice, slice]:
    return slice(count), slice(-count, None)


def _visibility(direct_light: Tensor) -> tuple[Tensor, Tensor]:
    """The contrast and the visibility."""
    arrives, contrast = luminance(direct_light)[:, 0]
    counts = contrast > _LEAST_CONTRAST * contrast[contrast > 0].median().nan_to_num()
    return contrast, (arrives / contrast).where(counts, torch.nan)


def _creases(guides: Frame) -> Tensor:
    """`[H, W]`, the pixels beside one that shows another surface."""
    height, width = guides.color.shape[2:]
    rows, columns = (torch.arange(size, device=guides.color.device) for size in (height, width))
    sides = [
        (rows + down).clamp(0, height - 1)[:, None] * width + (columns + across).clamp(0, width - 1)
        for across, down in ((-1, 0), (1, 0), (0, -1), (0, 1))
    ]
    return ~torch.cat([same_surface(guides, side[None, None]) for side in sides]).all(dim=0)[0]


def _outlines(visibility: Tensor) -> np.ndarray:
    """`[N, 3]`, points (x, y, line) along the lines of half visibility, which NaN interrupts."""
    points = [np.empty((0, 3))]
    if min(visibility.shape) > 1:
        values = np.ma.masked_invalid(visibility.cpu().numpy())
        for line in contourpy.contour_generator(z=values, corner_mask=False).lines(0.5):
            line = np.asarray(line)
            along = np.concatenate([[0], np.linalg.norm(np.diff(line, axis=0), axis=1).cumsum()])
            if along[-1] >= _LEAST_LENGTH:
                steps = np.arange(0, along[-1], _STEP)
                x, y = (_smoothed(np.interp(steps, along, axis)) for axis in line.T)
                points.append(np.stack([x, y, np.full_like(x, len(points))], axis=1))
    return np.concatenate(points)


def _smoothed(coordinates: np.ndarray) -> np.ndarray:
    """A line without its wiggles, whose corners would shorten every distance."""
    margin = round(4 * _SMOOTHING / _STEP)
    longer = np.pad(coordinates, margin, "reflect", reflect_type="odd")
    return gaussian_filter1d(longer, _SMOOTHING / _STEP)[margin:-margin]
