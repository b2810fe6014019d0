"""How far to trust a history that moved with a reflection, and one that moved with its surface."""

from dataclasses import dataclass

from torch import Tensor

from stillray.denoise.inputs import read
from stillray.denoise.pixels import falloff
from stillray.denoise.reflections import slide_of_reflections
from stillray.denoise.relax.constants import Constants
from stillray.render.frame import Frame


@dataclass(eq=False, kw_only=True)
class Reflections:
    """Where each pixel's reflection was, and how far to believe it. Each is `[B, C, H, W]`.

    Attributes:
        motion: pixels, as `Frame.motion`.
        gloss: 1 where the reflection is an image, falling to 0 where it is a sheen on the surface.
        surface_frames: the longest history that may be carried with the surface instead.
    """

    motion: Tensor
    gloss: Tensor
    surface_frames: Tensor


def follow_reflections(frame: Frame, remoteness: Tensor, constants: Constants) -> Reflections:
    """From a frame with both cameras, and its specular lobe's remoteness `[B, 1, H, W]`."""
    slide, turn, known = slide_of_reflections(frame, remoteness)
    roughness = read(frame, "roughness").clamp(0, 1)
    return Reflections(
        motion=read(frame, "motion") + slide,
        gloss=falloff((roughness / constants.virtual_roughness) ** 4) * known,
        surface_frames=constants.slide_lobes / turn,
    )
