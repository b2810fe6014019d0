"""Björn Ottosson's Oklab, in which lightness, chroma and hue are nearly independent."""

import numpy as np
from torch import Tensor

from stillray.render.display.channels import check_rgb, mix, widened

_TO_CONES = np.array(
    [
        [0.4122214708, 0.5363325363, 0.0514459929],
        [0.2119034982, 0.6806995451, 0.1073969566],
        [0.0883024619, 0.2817188376, 0.6299787005],
    ]
)
_TO_LAB = np.array(
    [
        [0.2104542553, 0.7936177850, -0.0040720468],
        [1.9779984951, -2.4285922050, 0.4505937099],
        [0.0259040371, 0.7827717662, -0.8086757660],
    ]
)
_STRAIGHT_BELOW = 1e-12  # a cube root's slope has no bound at 0


def oklab(linear_rgb: Tensor) -> Tensor:
    """L, a and b as `[..., 3, H, W]`, of linear Rec. 709 of that shape. White is (1, 0, 0)."""
    color = widened("linear_rgb", linear_rgb)
    check_rgb("linear_rgb", color, "oklab")
    cones = mix(_TO_CONES, color)
    return mix(_TO_LAB, cones * cones.abs().clamp(min=_STRAIGHT_BELOW) ** (-2 / 3))
