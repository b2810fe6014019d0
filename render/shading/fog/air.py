"""What fog does without a light: it dims, and height fog glows. All of it is in closed form."""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor

from stillray.render.rays.query import Rays
from stillray.render.shading.fog.segments import FARTHEST, Segment, in_box
from stillray.render.vector import Vec3

_DEEPEST = 30.0  # falloffs below its height at which fog stops thickening; it is opaque long before
_SERIES_BELOW = 0.03


@dataclass(eq=False)
class Air:
    """A scene's extinction. Distances may be `[N]` or `[K, N]` for N rays.

    Attributes:
        zones: `[Z, 7]`: two corners, and the extinction a metre between them.
        layer: `[6]`, the height fog's density, height, falloff and colour.
    """

    zones: Tensor | None
    layer: Tensor | None

    def transmittance(self, rays: Rays, distance: Tensor) -> Tensor:
        """The share of light that gets through the first `distance` metres."""
        depth = torch.zeros_like(distance)
        if self.zones is not None:
            inside, extinction = _in_zones(self.zones, rays, distance)
            depth = depth + ((inside.end - inside.start) * extinction).sum(dim=0)
        if self.layer is not None:
            whole = Segment(torch.zeros_like(distance), distance.clamp(max=FARTHEST))
            depth = depth + _layer_depth(self.layer, rays, whole)
        return (-depth).exp()

    def glow(self, rays: Rays, distance: Tensor) -> Vec3:
        """The height fog's own light that reaches the rays' origins.

        Between two of the zones' walls it has its share of the optical depth. That is exact unless
        a ray climbs or falls through both kinds of fog at once.
        """
        if self.layer is None:
            return Vec3.full(distance, 0.0)
        pieces, extinction = self._pieces(rays, distance)
        own = _layer_depth(self.layer, rays, pieces)
        depth = own + extinction * (pieces.end - pieces.start)
        before = torch.cat([torch.zeros_like(depth[:1]), depth[:-1].cumsum(dim=0)])
        share = ((-before).exp() * own * _mean_decay(depth)).sum(dim=0)
        return Vec3(*self.layer[3:]) * share

    def _pieces(self, rays: Rays, distance: Tensor) -> tuple[Segment, Tensor]:
        """`[2Z + 1, N]`: the rays cut at the zones' walls, and their extinction in each piece."""
        zero, end = torch.zeros_like(distance)[None], distance.clamp(max=FARTHEST)[None]
        if self.zones is None:
            return Segment(zero, end), zero
        inside, extinction = _in_zones(self.zones, rays, distance)
        extinction = extinction.where(inside.end > inside.start, 0.0)
        walls, order = torch.cat([inside.start, inside.end]).sort(dim=0)
        steps = torch.cat([extinction, -extinction]).gather(0, order)
        # Counted, since what rounding leaves of a sum would add up on the way to the sky.
        in_any = torch.cat([extinction.sign(), -extinction.sign()]).gather(0, order).cumsum(dim=0)
        summed = steps.cumsum(dim=0)
        summed = summed - summed.detach().where(in_any == 0, 0.0)
        return Segment(torch.cat([zero, walls]), torch.cat([walls, end])), torch.cat([zero, summed])


def _in_zones(zones: Tensor, rays: Rays, distance: Tensor) -> tuple[Segment, Tensor]:
    """The rays' parts in each zone, along a new first axis, and the zones' extinction."""
    row = [column.view(-1, *[1] * distance.ndim) for column in zones.unbind(1)]
    return in_box(rays, distance, Vec3(*row[:3]), Vec3(*row[3:6])), row[6]


def _layer_depth(layer: Tensor, rays: Rays, part: Segment) -> Tensor:
    """The height fog's optical depth, reckoned from the lower end so that nothing overflows."""
    density, height, falloff = layer[:3]
    length = part.end - part.start
    rise = rays.direction.y * length
    lowest = rays.origin.y + rays.direction.y * part.start + (rise - rise.abs()) / 2
    thickest = density * ((height - lowest) / falloff).clamp(max=_DEEPEST).exp()
    return thickest * (length * _mean_decay(rise.abs() / falloff))


def _mean_decay(x: Tensor) -> Tensor:
    """(1 - exp(-x)) / x, the mean of exp(-t) from 0 to x, with a sound gradient near 0."""
    small, large = x.clamp(max=_SERIES_BELOW), x.clamp(min=_SERIES_BELOW)
    series = 1 - small / 2 * (1 - small / 3 * (1 - small / 4))
    return series.where(x < _SERIES_BELOW, -(-large).expm1() / large)
