"""The exposure that a picture wants."""

from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d

from stillray.render.display.luminance import luminance

MIDDLE_GREY = 0.18

_PATCHES = 16


def exposure_of(color: Tensor) -> float:
    """The exposure that shows linear `[B, 3, H, W]` as middle grey; 1 if it is black."""
    level = typical_luminance(color)
    return float(f"{MIDDLE_GREY / level:.3g}") if level else 1.0


def typical_luminance(color: Tensor) -> float:
    """The median over patches that get any light, so that lamps and voids do not sway it."""
    patches = luminance(adaptive_avg_pool2d(color.detach(), _PATCHES))
    lit = patches[patches > 0]
    return float(lit.median()) if len(lit) else 0.0
