"""Stephen Hill's fit of the ACES 1 rendering and sRGB output transforms, over `[..., 3, H, W]`."""

import numpy as np
from torch import Tensor

from stillray.render.display.channels import mix

# From Rec. 709 to AP1 and back, each with its transform's desaturation.
_INTO = np.array(
    [[0.59719, 0.35458, 0.04823], [0.07600, 0.90834, 0.01566], [0.02840, 0.13383, 0.83777]]
)
_OUT_OF = np.array(
    [[1.60475, -0.53108, -0.07367], [-0.10208, 1.10813, -0.00605], [-0.00327, -0.07276, 1.07602]]
)
_UNDO_INTO, _UNDO_OUT_OF = np.linalg.inv(_INTO), np.linalg.inv(_OUT_OF)

# The fit is a ratio of two quadratics, given here from the square's coefficient down.
_ABOVE = (1.0, 0.0245786, -0.000090537)
_BELOW = (0.983729, 0.4329510, 0.238081)


def aces(light: Tensor) -> Tensor:
    wide = mix(_INTO, light)
    above, below = ((a * wide + b) * wide + c for a, b, c in (_ABOVE, _BELOW))
    return mix(_OUT_OF, above / below).clamp(0, 1)


def aces_inverse(display: Tensor) -> Tensor:
    ratio = mix(_UNDO_OUT_OF, display)  # in 0..1, where the quadratic has one positive root
    a, b, c = (above - ratio * below for above, below in zip(_ABOVE, _BELOW))
    return mix(_UNDO_INTO, ((b.square() - 4 * a * c).sqrt() - b) / (2 * a))
