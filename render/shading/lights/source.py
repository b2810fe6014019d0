"""What every kind of light source provides."""

from dataclasses import dataclass
from typing import ClassVar, Protocol

import torch
from torch import Tensor

from stillray.render.rays.query import Rays
from stillray.render.shading.surface import Surface
from stillray.render.vector import Vec3, select

SHARP = 1e15
"""The density of a light that has no size, and the most that any density can be."""


@dataclass(eq=False)
class LightSample:
    """A direction towards a light from each of N points.

    Attributes:
        reach: how far a shadow ray must be clear, in metres.
        weight: the radiance that arrives over the density.
        density: over solid angle, detached; 0 where no light can arrive.
        gain: the factor on what a diffuse lobe takes of it; None if that is 1 for all lights.
    """

    direction: Vec3
    reach: Tensor
    weight: Vec3
    density: Tensor
    gain: Tensor | None = None


@dataclass(eq=False)
class Arrival:
    """The radiance that N rays run into, and `sample`'s density and gain that way."""

    radiance: Vec3
    density: Tensor
    gain: Tensor | None = None


class Spot(Protocol):
    """N places that light is sampled from, and how far off them a shadow ray starts, in metres."""

    position: Vec3
    margin: Tensor


class Source(Protocol):
    """All of a scene's lights of one kind.

    Attributes:
        in_view: the camera sees them, so the guides' walk has already counted that light.
        power: `[]`, their rough total, to share out samples.
    """

    in_view: ClassVar[bool]
    power: Tensor

    def sample(self, surface: Spot, pick: Tensor, u: Tensor, v: Tensor) -> LightSample:
        """A direction towards a light, from three random numbers; `u` and `v` are a pair."""
        ...

    def follow(self, origin: Vec3, spot: Spot, sample: LightSample, pick: Tensor) -> Vec3:
        """The direction of a sample from a still `spot`, as seen from an `origin` on the same line.

        Its value is the sample's, and it turns as that origin and the light move.
        """
        ...

    def arriving(self, rays: Rays, surface: Surface, pick: Tensor) -> Arrival:
        """The light along rays that end at `surface`, or escape."""
        ...


def with_floor(power: Tensor, size: Tensor, share: float) -> Tensor:
    """Powers, plus this share of their sum spread by size, so that dark parts are sampled.

    Without samples, a part that is 0 would get no gradient and stay 0.
    """
    return power + size * (share * power.sum() / size.sum()).clamp(min=1e-12)


def scaled(density: Tensor, factor: Tensor) -> Tensor:
    """Densities times a factor. A sharp one stays sharp."""
    return (density * factor).where(density < SHARP, SHARP)


def either(condition: Tensor, chosen: LightSample, otherwise: LightSample) -> LightSample:
    """`torch.where` for samples."""
    first, second = (1.0 if one.gain is None else one.gain for one in (chosen, otherwise))
    has_gain = chosen.gain is not None or otherwise.gain is not None
    return LightSample(
        select(condition, chosen.direction, otherwise.direction),
        chosen.reach.where(condition, otherwise.reach),
        select(condition, chosen.weight, otherwise.weight),
        chosen.density.where(condition, otherwise.density),
        torch.where(condition, first, second) if has_gain else None,
    )
