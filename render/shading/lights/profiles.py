"""What falloff laws and shapes make of a light, as a factor on its inverse square."""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor

from stillray.render.scene.lights import SHAPES, Lights, reach_of
from stillray.render.shading.lights.patterns import CYCLE, PATTERNS, off_axis
from stillray.render.shading.lights.signals import turns_of
from stillray.render.vector import Vec3, gather, pad_rows

LIGHTINGS = ("physical", "linear", "engine")

_LEAST_COSINE = 0.1  # that a non-incidence light divides by


@dataclass(eq=False)
class Profiles:
    """The laws and shapes of L lights.

    Attributes:
        table: `[L, 3]`: one over the reach, the clock in turns, and the shape's place in `SHAPES`.
        shapes: those in use.
    """

    table: Tensor
    lighting: str
    shapes: tuple[str, ...]

    @staticmethod
    def of(lights: Lights, seconds: float, lighting: str) -> Profiles | None:
        """None if every light keeps to the inverse square and its cone."""
        shapes = tuple(s for s in SHAPES if s in lights.shape and s not in ("plain", "spot"))
        if lighting == "physical" and not shapes:
            return None
        kinds = lights.reach.new_tensor([SHAPES.index(name) for name in lights.shape])
        parts = 1 / reach_of(lights), turns_of(lights, seconds) % CYCLE, kinds * ~lights.is_sun
        return Profiles(pad_rows(torch.column_stack([p.float() for p in parts])), lighting, shapes)

    def at(
        self, item: Tensor, offset: Vec3, distance: Tensor, least: Tensor
    ) -> tuple[Tensor, Tensor | None]:
        """The factor at an `offset` from lights, and whether each ignores the receiver's cosine.

        `distance` is the offset's length, kept above `least`.
        """
        per_reach, turns, kind = rows_of(self.table, item)
        factor = torch.ones_like(distance)
        if "cylinder" in self.shapes:
            upright = off_axis(offset).maximum(offset.y.abs()).maximum(least)
            upright = upright.where(kind == SHAPES.index("cylinder"), distance)
            factor, distance = (distance / upright) ** 2, upright
        if self.lighting != "physical":
            way = (distance * per_reach).clamp(max=1)
            factor = factor * (8 * way * way * fading(way, self.lighting)).where(per_reach > 0, 1.0)
        for name in self.shapes:
            if name in PATTERNS:
                factor = factor * PATTERNS[name](offset, turns).where(kind == SHAPES.index(name), 1)
        is_flat = kind == SHAPES.index("non_incidence") if "non_incidence" in self.shapes else None
        return factor, is_flat


def fading(way: Tensor, lighting: str) -> Tensor:
    """The share of its peak that a light keeps at this share of the `way` to its reach, up to 1."""
    left = 1 - way
    return left if lighting == "linear" else left * left * (1 + 2 * way)  # 1 - 3x² + 2x³


def without_cosine(cosine: Tensor, is_flat: Tensor) -> Tensor:
    """The factor that undoes a receiver's cosine for the lights that ignore it."""
    return (1 / cosine.abs().clamp(min=_LEAST_COSINE)).where(is_flat, 1.0)


def rows_of(table: Tensor, item: Tensor) -> tuple[Tensor, ...]:
    """`gather` for rows of any shape."""
    if item.ndim == 1:
        return gather(table, item)
    return tuple(column.view(item.shape) for column in gather(table, item.flatten()))
