"""Averaging lighting over neighbouring pixels of one surface."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from stillray.denoise.constants import Constants
from stillray.denoise.history import Accumulation
from stillray.denoise.inputs import read
from stillray.denoise.pixels import CENTER_TAP, Region, dot, falloff, neighbor_pairs
from stillray.denoise.reprojection import Surfaces
from stillray.render.display.luminance import luminance
from stillray.render.frame import Frame

LEAST_DEVIATION = 1e-3
"""The noise that every pixel is taken to have, as a share of its light."""

LEAST_WEIGHT = 1e-3
"""Neighbours that weigh less than this in all say little about a pixel's variance."""

LEAST_SCALE = 1e-15
"""A floor for divisors whose square, which their gradient divides by, is still a float32."""


@dataclass(eq=False, kw_only=True)
class Edges:
    """The guides that tell where a surface ends, each `[B, 1 or 2 lobes, C, H, W]`.

    Attributes:
        plane_width, normal_width: each pixel's half of a pair's width.
        roughness: over its width; 0 for the diffuse lobe, which ignores it.
        kind: only pixels of one kind are mixed.
    """

    position: Tensor
    normal: Tensor
    plane_width: Tensor
    normal_width: Tensor
    roughness: Tensor
    kind: Tensor

    @classmethod
    def of(cls, frame: Frame, surfaces: Surfaces, kind: Tensor, constants: Constants) -> Edges:
        roughness = read(frame, "roughness").clamp(0, 1)
        lobe_roughness = torch.stack([torch.ones_like(roughness), roughness], dim=1)
        rough, smooth = constants.normal_width, constants.smooth_normal_width
        return cls(
            position=surfaces.position[:, None],
            normal=surfaces.normal[:, None],
            plane_width=read(frame, "depth").abs()[:, None] * constants.plane_width / 2
            + LEAST_SCALE,
            normal_width=(lobe_roughness * rough + (1 - lobe_roughness) * smooth) / 2,
            roughness=lobe_roughness / constants.roughness_width,
            kind=kind,
        )

    def apart(self, a: Region, b: Region) -> Tensor:
        """`[B, 1, 1, h, w]`, the squared distance between the pixels' planes, in widths up to 1."""
        # Along the mean normal, two points of a sphere or a cylinder are not apart at all.
        distance = dot(self.position[a] - self.position[b], self.normal[a] + self.normal[b]) / 2
        return (distance / (self.plane_width[a] + self.plane_width[b])).clamp(-1, 1).square()

    def pairs(self, step: int) -> Iterator[tuple[Region, Region, Tensor]]:
        """`neighbor_pairs`, each tap weighted by how alike its ends are: `[B, 2, 1, h, w]`."""
        for a, b, tap in neighbor_pairs(step):
            chord = self.normal[a] - self.normal[b]
            turn = dot(chord, chord) / (self.normal_width[a] + self.normal_width[b]).square()
            finish = (self.roughness[a] - self.roughness[b]).square()
            alike = falloff(self.apart(a, b) + turn + finish) * (self.kind[a] == self.kind[b])
            yield a, b, alike * tap


def repair_young(lighting: Accumulation, edges: Edges, constants: Constants) -> Accumulation:
    """Young pixels helped by older neighbours near their plane, whichever way those face.

    A sliver of a moulding or a leaf shows for one frame at a time, and no neighbour shares its
    normal. Left to itself, it would be a black or a white speck.
    """
    length = lighting.length
    total, borrowed = torch.zeros_like(lighting.slow), torch.zeros_like(length)
    for a, b, tap in neighbor_pairs(1):
        near = tap * falloff(edges.apart(a, b)) * (edges.kind[a] == edges.kind[b])
        for here, there in ((a, b), (b, a)):
            weight = near * (length[there] - length[here]).relu()
            total[here].addcmul_(weight, lighting.slow[there])
            borrowed[here].add_(weight)
    trust = _youth(length, constants) * constants.repair_strength
    own = length.clamp(min=1)
    return replace(lighting, slow=(own * lighting.slow + trust * total) / (own + trust * borrowed))


def _youth(length: Tensor, constants: Constants) -> Tensor:
    """1 in a pixel's first frame, falling to 0 over `young_frames` more."""
    return falloff(((length - 1).relu() / constants.young_frames).square())


def estimate_variance(lighting: Accumulation, edges: Edges, constants: Constants) -> Tensor:
    """`[B, 2, 1, H, W]`, the variance of the slow mean's luminance.

    A young pixel has seen too few samples to know its own, and asks its neighbours.
    """
    own = lighting.variance / (lighting.length - 1).clamp(min=1)
    youth = _youth(lighting.length, constants)
    return own.lerp(_spatial_variance(luminance(lighting.slow), edges), youth)


def _spatial_variance(brightness: Tensor, edges: Edges) -> Tensor:
    """The mean squared difference from neighbours on the same surface.

    It is not halved, as it would be for even noise: a lone bright sample is all of its own error.
    """
    total, weights = torch.zeros_like(brightness), torch.full_like(brightness, LEAST_WEIGHT)
    for a, b, weight in edges.pairs(1):
        part = weight * (brightness[a] - brightness[b]).square()
        for end in (a, b):
            total[end].add_(part)
            weights[end].add_(weight)
    return total / weights


def atrous_pass(
    color: Tensor, variance: Tensor, edges: Edges, step: int, constants: Constants
) -> tuple[Tensor, Tensor]:
    """Lighting `[B, 2, 3, H, W]` and its variance after one 3x3 pass with taps `step` apart.

    The luminance weight is the same from both ends of a pair, and what it refuses stays with the
    centre rather than being normalised away. So a bright pixel gives what its neighbours take,
    and sparse light does not darken.
    """
    brightness = luminance(color)
    noise = variance + (LEAST_DEVIATION * brightness).square() + LEAST_SCALE**2
    width = noise * constants.luminance_width**2
    total, total_variance = torch.zeros_like(color), torch.zeros_like(variance)
    offered, taken = torch.full_like(variance, CENTER_TAP), torch.zeros_like(variance)
    for a, b, tap in edges.pairs(step):
        contrast = (brightness[a] - brightness[b]) / (width[a] + width[b]).sqrt()
        weight = tap * falloff(contrast.square())
        squared_weight = weight.square()
        for here, there in ((a, b), (b, a)):
            total[here].addcmul_(weight, color[there])
            total_variance[here].addcmul_(squared_weight, variance[there])
            offered[here].add_(tap)
            taken[here].add_(weight)
    center = offered - taken
    return (
        total.addcmul(center, color) / offered,
        total_variance.addcmul(center.square(), variance) / offered.square(),
    )
