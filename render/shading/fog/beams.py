"""Beams: each the light of one lamp in one box of fog, and how a ray chooses places in them.

Fogs add, so a ray's light is a sum over beams, in each of which the fog is even.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import normalize

from stillray.render.checks import check_finite
from stillray.render.rays.query import Rays
from stillray.render.records import wants_gradient
from stillray.render.scene.lights import Lights
from stillray.render.shading.fog.segments import FARTHEST, Approach, Segment, in_box
from stillray.render.shading.lights.punctual import Punctual
from stillray.render.vector import TINY, Vec3, pad_rows

_LIGHT_COLUMNS = [3, 3, 3, 1, 1, 1, 1]  # of `Punctual.table`
_LEAST_CORE = 1e-4  # metres
_LEAST_EXTINCTION = 1e-12
_DARK_STRENGTH = 0.1  # of the beams' mean, for a dark one that wants a gradient


@dataclass(eq=False)
class Beams:
    """The P pairs of a fog light and a zone within its reach, or of a light and its own haze.

    Attributes:
        light: `[P]`, rows of `punctual`.
        boxes: `[P, 9]`: two corners, and the RGB scattering a metre and a steradian between them.
        outlines: `[P, 12]`, what `Crossing` needs to know of them, without a gradient.
    """

    punctual: Punctual
    light: Tensor
    boxes: Tensor
    outlines: Tensor

    @staticmethod
    def of(lights: Lights, punctual: Punctual, zones: Tensor) -> Beams | None:
        """The beams in the zones of a `zone_table`, and in haze."""
        fog, haze = (one.to(zones).clamp(min=0)[:, None, None] for one in (lights.fog, lights.haze))
        check_finite("scene.lights.fog or haze", fog + haze)
        everywhere = zones.new_full((1, 3), FARTHEST)
        low, high = torch.cat([zones[:, :3], -everywhere]), torch.cat([zones[:, 3:6], everywhere])
        extinction = torch.cat([zones[:, 9], zones.new_zeros(1)])
        scattering = torch.cat([fog * zones[:, 9:10] * zones[:, 10:], haze.expand(-1, 1, 3)], dim=1)

        with torch.no_grad():
            outlines = _outlines(punctual)[: len(lights)]
            position, reach = outlines[:, None, :3], outlines[:, None, 7]
            within_reach = (position.clamp(low, high) - position).norm(dim=2) < reach
        in_fog, in_haze = (
            (one[:, 0] > 0) | wants_gradient(own)
            for one, own in ((fog, lights.fog), (haze, lights.haze))
        )
        in_haze = in_haze & (outlines[:, 9:10] == 0)  # a sun's would have no end
        shown = torch.cat([in_fog.expand(-1, len(zones)), in_haze], dim=1)
        light, zone = (shown & within_reach).nonzero().unbind(1)
        if not len(light):
            return None

        scattering = scattering[light, zone] / (4 * math.pi)
        strength = outlines[light, -1] * scattering.detach().mean(dim=1)
        if wants_gradient((scattering, lights.intensity)):  # or what is 0 would stay 0
            strength = strength.where(strength > 0, _DARK_STRENGTH * strength.mean() + 1e-12)
        boxes = torch.cat([low[zone], high[zone], scattering], dim=1)
        outlines = torch.column_stack([outlines[light, :-1], strength, extinction.detach()[zone]])
        return Beams(punctual, pad_rows(light.int()), pad_rows(boxes), pad_rows(outlines))


def _outlines(punctual: Punctual) -> Tensor:
    """`[L, 11]`: position, axis, the cone's cosine, reach, core, is it a sun, and strength.

    A lamp's light is taken to be strength / (distance² + core²). For one that fades out at a reach,
    that is right at its centre and at half that reach.
    """
    position, axis, intensity, size, _, outer, is_sun = punctual.table.split(_LIGHT_COLUMNS, dim=1)
    reach = punctual.ends()[:, None]
    fades = reach.isfinite()
    core = (reach / 2).where(fades, 0.0).maximum(size).clamp(min=_LEAST_CORE)
    strength = intensity.mean(dim=1, keepdim=True) * (1 + fades)
    reach = reach.clamp(max=4 * FARTHEST)
    return torch.cat([position, normalize(axis), outer, reach, core, is_sun, strength], dim=1)


@dataclass(eq=False)
class Crossing:
    """Rays' ways through beams.

    Attributes:
        inside: the part that is in the box, the light's reach and its cone. Only it has a gradient.
        first: metres from the place nearest to the light on to the start of that part.
        gap: the distance from the light to that place, widened by the light's core.
        angle: that the part spans, seen from there.
        stopped: the share of light that the box's own fog takes over the part.
        estimate: of the light that the beam adds, were nothing in its way.
    """

    inside: Segment
    first: Tensor
    gap: Tensor
    angle: Tensor
    is_sun: Tensor
    extinction: Tensor
    stopped: Tensor
    estimate: Tensor

    @staticmethod
    def of(rays: Rays, distance: Tensor, box: Sequence[Tensor], row: Sequence[Tensor]) -> Crossing:
        """From columns of `Beams.boxes` and `Beams.outlines`, which broadcast against the rays."""
        cosine, reach, core, sun, strength, extinction = row[6:]
        still = Rays(rays.origin.detach(), rays.direction.detach(), rays.reach)
        approach, is_sun = Approach.of(still, Vec3(*row[:3])), sun > 0
        boxed = in_box(rays, distance, Vec3(*box[:3]), Vec3(*box[3:6]))
        inside = boxed.within(*approach.in_ball(reach))
        inside = inside.within(*approach.in_cone(Vec3(*row[3:6]), cosine))

        start, end = inside.start.detach(), inside.end.detach()
        first, last = start - approach.along, end - approach.along
        gap = (approach.gap.square() + core.square()).sqrt()
        angle = torch.atan2((end - start) * gap, gap * gap + first * last)
        extinction = extinction.clamp(min=_LEAST_EXTINCTION)
        stopped = -(extinction * (start - end)).expm1()
        before = extinction * (approach.along.maximum(start).minimum(end) - boxed.start.detach())
        estimate = torch.where(is_sun, stopped / extinction, angle / gap / (1 + before))
        return Crossing(inside, first, gap, angle, is_sun, extinction, stopped, strength * estimate)

    def place(self, u: Tensor) -> tuple[Tensor, Tensor]:
        """A distance along the ray for each random number, and one over its density.

        A lamp's are even in angle (Kulla and Fajardo 2012), and a sun's fade as the fog dims them.
        """
        start, end = self.inside.start.detach(), self.inside.end.detach()
        sine, cosine = (u * self.angle).sin(), (u * self.angle).cos()
        # The difference of two tangents, in a form that lasts when the ray all but meets the lamp.
        square = self.gap.square() + self.first.square()
        lamp = square * sine / (self.gap * cosine - self.first * sine).clamp(min=TINY)
        sun = -(-u * self.stopped).clamp(min=2**-24 - 1).log1p() / self.extinction
        step = sun.where(self.is_sun, lamp).clamp(min=0).minimum(end - start)
        lamp = self.angle / self.gap * (self.gap.square() + (self.first + step).square())
        sun = self.stopped / self.extinction / (1 - u * self.stopped).clamp(min=2**-24)
        return start + step, sun.where(self.is_sun, lamp)
