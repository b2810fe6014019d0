"""Hit distances, and the pre-blur that they guide. Lighting is `[B, 2 lobes, 3, H, W]`."""

import torch
from torch import Tensor

from stillray.denoise.pixels import (
    box_mean,
    dot,
    falloff,
    pair,
    share_of,
)
from stillray.denoise.relax.constants import Constants
from stillray.denoise.relax.edges import LEAST_WEIGHT, Edges, by_lobe
from stillray.render.display.luminance import luminance

BLUR_OFFSETS = ((2, 1), (-2, 4), (7, 7), (-21, 6))
"""The pre-blur's taps, each with its opposite: a spiral, so that any radius has a few."""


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
