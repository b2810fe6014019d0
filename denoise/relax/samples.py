"""Making one frame's samples fit to accumulate. Lighting is `[B, 2 lobes, 3, H, W]`."""

import torch
from torch import Tensor

from stillray.denoise.inputs import LARGEST
from stillray.denoise.pixels import (
    LEAST_SCALE,
    box_mean,
    dot,
    falloff,
    neighbor_sum,
    pair,
    share_of,
)
from stillray.denoise.relax.constants import Constants
from stillray.denoise.relax.edges import LEAST_WEIGHT, Edges, by_lobe
from stillray.render.display.luminance import luminance

ABSURD_RATIO = 1e5
"""How far a lone sample may outshine both its neighbours and the picture's typical light."""

BLUR_OFFSETS = ((2, 1), (-2, 4), (7, 7), (-21, 6))
"""The pre-blur's taps, each with its opposite: a spiral, so that any radius has a few."""


def clean_lighting(lighting: Tensor) -> tuple[Tensor, Tensor]:
    """The samples made safe, and which are present `[B, 2, 1, H, W]`.

    A sample with a negative or damaged channel is missing. Its present neighbours' mean stands in.
    """
    darkest, brightest = lighting.amin(dim=2, keepdim=True), lighting.amax(dim=2, keepdim=True)
    present = (darkest >= 0) & (brightest <= LARGEST)
    lighting = lighting.where(present, 0.0)
    around = neighbor_sum(lighting) / neighbor_sum(present.float()).clamp(min=1)
    typical = _typical(luminance(lighting.detach()))
    level = luminance(around.detach()).maximum(typical).where(present, typical)
    return _cap_absurd(lighting.where(present, around), level), present


def _cap_absurd(lighting: Tensor, level: Tensor) -> Tensor:
    """Absurd samples brought down to the `level` of the light around them.

    Ordinary fireflies stay, since they carry real energy. An absurd one is not left at the
    threshold, where it would still glow in the history for hundreds of frames.
    """
    brightness = luminance(lighting.detach())
    return lighting * (level / brightness).where(brightness > ABSURD_RATIO * level, 1.0)


def _typical(brightness: Tensor) -> Tensor:
    """`[B, 1, 1, 1, 1]`, the geometric mean over lit pixels, which a few outliers hardly move."""
    both = brightness.sum(dim=1, keepdim=True)
    lit, pixels = both > 0, (3, 4)
    logs = torch.log(both.where(lit, 1.0)).sum(dim=pixels, keepdim=True)
    return torch.exp(logs / lit.sum(dim=pixels, keepdim=True).clamp(min=1))


def remoteness_of(distance: Tensor, edges: Edges) -> Tensor:
    """Hit distances `[B, 2, 1, H, W]` as shares of the whole way from the eye; 0 if unknown.

    Parallax and blur on the screen grow with this share, so it is what may be averaged.
    """
    return distance.relu() / (distance.relu() + edges.depth + LEAST_SCALE)


def fill_remoteness(remoteness: Tensor, edges: Edges) -> Tensor:
    """Where a pixel did not sample a lobe, the mean of the neighbours on its surface that did."""
    known = remoteness > 0
    total, weights = torch.zeros_like(remoteness), torch.zeros_like(remoteness)
    for a, b, weight in edges.pairs(1):
        for here, there in ((a, b), (b, a)):
            total[here].addcmul_(weight, remoteness[there])
            weights[here].addcmul_(weight, known[there])
    return remoteness.where(known, total / weights.clamp(min=LEAST_WEIGHT))


def pre_blur(
    lighting: Tensor, present: Tensor, remoteness: Tensor, edges: Edges, constants: Constants
) -> Tensor:
    """Samples shared over a few taps: far where the bounce went far, and not at all at a contact.

    Hit distances say nothing of a lamp's shadow, so pixels whose surroundings differ by more than
    their noise keep their own. Each pair trades equal shares, which keeps the energy.
    """
    reach = by_lobe(constants.diffuse_blur_reach, constants.specular_blur_reach)
    most_pixels = by_lobe(constants.diffuse_blur_pixels, constants.specular_blur_pixels)
    radius = reach * edges.roughness.square() * edges.depth * remoteness * present
    brightness = luminance(lighting)
    mean = box_mean(brightness, 1)
    noise = (box_mean(brightness.square(), 1) - mean.square()).relu()
    width = noise * constants.blur_contrast_width**2
    blurred = lighting.clone()
    for x, y in BLUR_OFFSETS:
        a, b = pair(x, y)
        span = edges.position[a] - edges.position[b]
        far = share_of(dot(span, span), radius[a].minimum(radius[b]).square())
        contrast = share_of((mean[a] - mean[b]).square(), width[a] + width[b])
        weight = edges.alike(a, b) * falloff((x * x + y * y) / most_pixels**2 + far + contrast)
        trade = (lighting[b] - lighting[a]) * (weight / (2 * len(BLUR_OFFSETS) + 1))
        blurred[a].add_(trade)
        blurred[b].sub_(trade)
    return blurred
