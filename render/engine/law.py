"""The engine's arithmetic. Its colours are displayed ones: sRGB-encoded, with 1 for white."""

import math
from dataclasses import dataclass

from torch import Tensor

from stillray.render.display.srgb import linear_to_srgb, srgb_to_linear
from stillray.render.records import map_tensors
from stillray.render.shading.lights.punctual import Disc
from stillray.render.stage import stage
from stillray.render.vector import Vec3, dot, select


@dataclass(eq=False)
class Receivers:
    """N points to be lit, in world space.

    Attributes:
        normal, geometric_normal: unit, on the viewer's side.
        found: false where the ray met nothing.
        character: bool, if the scene has any.
    """

    position: Vec3
    normal: Vec3
    geometric_normal: Vec3
    found: Tensor
    character: Tensor | None

    def face(self, direction: Vec3) -> Tensor:
        """Whether light from a direction falls on the side that is seen."""
        return self.found & (dot(self.geometric_normal, direction) > 0)


def contribution(receivers: Receivers, disc: Disc) -> Vec3:
    """What a light adds to the sum if nothing is in its way. It broadcasts as the `disc` does."""
    cosine = dot(receivers.normal, disc.axis)
    if disc.flat is not None:
        cosine = cosine.where(~disc.flat, 1.0)
    incidence = cosine
    if receivers.character is not None:
        incidence = (1.4 * ((cosine + 1) ** 2 - 1.5)).where(receivers.character, cosine)
    return disc.irradiance * (incidence.clamp(min=0) * receivers.face(disc.axis) / math.pi)


@stage
def lit(texture: Vec3, lights: Vec3, ambient: Vec3, character: Tensor | None) -> Vec3:
    """The radiance of a linear `texture` under a sum of `contribution`s and a zone's ambient."""
    factor = (lights + ambient * 0.5).clamp(0, 1) * 2
    if character is not None:
        factor = select(character, (lights + ambient).clamp(0, 1), factor)
    return map_tensors(srgb_to_linear, map_tensors(linear_to_srgb, texture) * factor)
