"""What each rough lobe returns of white light, integrated once into tables.

A table's first axis is the root of the view's cosine, which crowds its nodes at a glance.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from stillray.render.sampling.warps import around
from stillray.render.shading.bsdf.fresnel import dielectric, schlick
from stillray.render.shading.bsdf.glass import refract
from stillray.render.shading.bsdf.lobes import Sheen
from stillray.render.shading.bsdf.microfacet import Facets
from stillray.render.vector import Vec3, dot, gather, mirror, safe_sqrt, sign

_MOST_CONTRAST = 0.6  # (ratio - 1) / (ratio + 1) at an index of 4


@dataclass(eq=False)
class Table:
    """Functions on a grid of `sizes` nodes over 0..1. A row of `cells` has all its corners."""

    cells: Tensor
    sizes: tuple[int, ...]

    def at(self, cosine: Tensor, *others: Tensor) -> list[Tensor]:
        """Each function `[N]`, interpolated along every axis."""
        row, rests = torch.zeros_like(cosine, dtype=torch.int32), []
        for coordinate, size in zip((safe_sqrt(cosine), *others), self.sizes):
            place = coordinate.clamp(0, 1) * (size - 1)
            node = place.int().clamp(0, size - 2)
            row = row * (size - 1) + node
            rests.append(place - node)
        values = list(gather(self.cells, row))
        for rest in reversed(rests):
            values = [a + (b - a) * rest for a, b in zip(values[::2], values[1::2])]
        return values


def contrast(ratio: Tensor) -> Tensor:
    """Where a ratio of indices lies on the glass table's axis, whose nodes crowd about 1."""
    linear = (ratio - 1) / (ratio + 1)
    return 0.5 + 0.5 * sign(linear) * (linear.abs() / _MOST_CONTRAST).clamp(min=1e-6).sqrt()


@functools.cache
def albedo_table(lobe: str, device: torch.device) -> Table:
    """The table of one of `_INTEGRALS`."""
    integral, sizes, samples = _INTEGRALS[lobe]
    # Not inference tensors, since a later render may save them for backward.
    with torch.inference_mode(False), torch.no_grad():
        axes = [torch.linspace(0, 1, size, device=device) for size in sizes]
        index = torch.arange(samples, device=device)
        # A Fibonacci lattice. Energy is lost in a lobe's far tail, so it crowds there.
        rest = (index + 0.5) / samples
        lattice, weight = (1 - rest * rest, index * 0.6180339887 % 1), 2 * rest

        def integrate(nodes: Tensor) -> Tensor:
            root, *others = nodes.T[..., None]
            cosine, zero = (root * root).clamp(min=1e-4), torch.zeros_like(root)
            view = Vec3(safe_sqrt(1 - cosine * cosine), zero, cosine)
            terms = integral(Vec3(zero, zero, zero + 1), view, *others, *lattice)
            return (torch.stack(terms) * weight).mean(dim=-1)

        batches = torch.cartesian_prod(*axes).split((1 << 17) // samples)
        grid = torch.cat([integrate(nodes) for nodes in batches], dim=1).view(-1, *sizes)
        sides = itertools.product([slice(None, -1), slice(1, None)], repeat=len(sizes))
        corners = torch.stack([grid[(slice(None), *side)] for side in sides], dim=1)
        return Table(corners.flatten(2).flatten(0, 1).T.contiguous(), sizes)


def _unmasked(facets: Facets, view: Vec3, half: Vec3, light: Vec3, side: int) -> Tensor:
    """Of the light that leaves a visible facet, the share that gets out on `side`."""
    value, density = facets.scattering(view, half, light)
    return (value / density.clamp(min=1e-30)).where(light.z * side > 0, 0.0)


def _reflected(facets: Facets, view: Vec3, u: Tensor, v: Tensor) -> list[Tensor]:
    half = facets.sample(view, u, v)
    kept = _unmasked(facets, view, half, mirror(-view, half), 1)
    return [kept, kept * schlick(dot(view, half))]


def _glossy(normal: Vec3, view: Vec3, roughness: Tensor, u: Tensor, v: Tensor) -> list[Tensor]:
    """All that one reflection returns, and the part of it that `schlick` weighs."""
    return _reflected(Facets.of(normal, roughness), view, u, v)


def _grain(
    normal: Vec3,
    view: Vec3,
    roughness: Tensor,
    strength: Tensor,
    alignment: Tensor,
    u: Tensor,
    v: Tensor,
) -> list[Tensor]:
    """What anisotropy adds to `_glossy`. `alignment` is the cosine from the grain to the view."""
    tangent = Vec3(alignment, safe_sqrt(1 - alignment * alignment), normal.x)
    grained = _reflected(Facets.of(normal, roughness, (tangent, strength)), view, u, v)
    return [own - plain for own, plain in zip(grained, _glossy(normal, view, roughness, u, v))]


def _glass(
    normal: Vec3, view: Vec3, roughness: Tensor, place: Tensor, u: Tensor, v: Tensor
) -> list[Tensor]:
    """All that a solid's boundary scatters at a reflection strength of 0, and what 1 adds."""
    linear = (2 * place - 1) * (2 * place - 1).abs() * _MOST_CONTRAST
    ratio, facets = (1 + linear) / (1 - linear), Facets.of(normal, roughness)
    half = facets.sample(view, u, v)
    share, bent = dielectric(dot(view, half).clamp(1e-6, 1), ratio)
    onward = refract(view, half, ratio, bent)
    reflected = _unmasked(facets, view, half, mirror(-view, half), 1)
    passed = _unmasked(facets, view, half, onward, -1).where(bent > 0, reflected)
    return [passed, share * (reflected - passed)]


def _sheen(normal: Vec3, view: Vec3, roughness: Tensor, u: Tensor, v: Tensor) -> list[Tensor]:
    """All that white fibres return. The lattice crowds at the horizon, as their light does."""
    light = around(normal, 1 - u, safe_sqrt(u * (2 - u)), v)
    value, _ = Sheen(roughness, normal, view, roughness, Vec3.full(u, 1.0)).evaluate(light)
    return [value.x * (2 * math.pi)]


# The integrand, its nodes along each axis, and the samples a node.
_INTEGRALS: dict[str, tuple[Callable[..., list[Tensor]], tuple[int, ...], int]] = {
    "glossy": (_glossy, (48, 48), 2048),
    "grain": (_grain, (16, 19, 17, 7), 377),
    "glass": (_glass, (28, 23, 31), 610),
    "sheen": (_sheen, (48, 32), 1597),
}
