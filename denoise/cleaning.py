"""Making damaged samples safe to filter. Lighting is `[B, 2 lobes, 3, H, W]`."""

from torch import Tensor

from stillray.denoise.inputs import is_present
from stillray.denoise.pixels import neighbor_sum
from stillray.render.display.luminance import luminance
from stillray.render.planes import geometric_mean

ABSURD_RATIO = 1e5
"""How far a lone sample may outshine both its neighbours and the picture's typical light."""


def clean_lighting(lighting: Tensor) -> tuple[Tensor, Tensor]:
    """The samples made safe, and which are present `[B, 2, 1, H, W]`.

    A sample with a negative or damaged channel is missing. Its present neighbours' mean stands in.
    """
    present = is_present(lighting)
    lighting = lighting.where(present, 0.0)
    around = neighbor_sum(lighting) / neighbor_sum(present.float()).clamp(min=1)
    typical = geometric_mean(luminance(lighting.detach()).sum(dim=1, keepdim=True))
    level = luminance(around.detach()).maximum(typical).where(present, typical)
    return _cap_absurd(lighting.where(present, around), level), present


def _cap_absurd(lighting: Tensor, level: Tensor) -> Tensor:
    """Absurd samples brought down to the `level` of the light around them.

    Ordinary fireflies stay, since they carry real energy. An absurd one is not left at the
    threshold, where it would still glow in the history for hundreds of frames.
    """
    brightness = luminance(lighting.detach())
    return lighting * (level / brightness).where(brightness > ABSURD_RATIO * level, 1.0)
