"""Troy Sobotka's original AgX, the view "AgX Base" with no look, over `[..., 3, H, W]`.

The sigmoid is the formula that his table of default contrast samples. His view has no outset
matrix, and drives a display of power 2.2.
"""

import numpy as np
import torch
from torch import Tensor

from stillray.render.display.channels import mix

_INSET = np.array(
    [
        [0.842479062253094, 0.0784335999999992, 0.0792237451477643],
        [0.0423282422610123, 0.878468636469772, 0.0791661274605434],
        [0.0423756549057051, 0.0784336, 0.879142973793104],
    ]
)
_UNDO_INSET = np.linalg.inv(_INSET)
_GREY, _SHOWN_GREY = 0.18, 0.5
_BLACK_STOP, _WHITE_STOP = -10.0, 6.5  # from grey
_SLOPE = 2.0 / (_WHITE_STOP - _BLACK_STOP)  # of the signal by the stop, at grey
_TOE_POWER, _SHOULDER_POWER = 3.0, 3.25
_DISPLAY_POWER = 2.2
_DARKEST = 1e-20  # a root's slope has no bound at 0


def agx(light: Tensor) -> Tensor:
    inset = (mix(_INSET, light) / _GREY).clamp(2**_BLACK_STOP, 2**_WHITE_STOP)
    signal = _SHOWN_GREY + _bend(_SLOPE * inset.log2(), 1)
    return signal.clamp(0, 1) ** _DISPLAY_POWER


def agx_inverse(display: Tensor) -> Tensor:
    signal = display.clamp(min=_DARKEST) ** (1 / _DISPLAY_POWER)
    stops = _bend(signal - _SHOWN_GREY, -1) / _SLOPE
    return mix(_UNDO_INSET, _GREY * stops.exp2())


def _bend(offset: Tensor, direction: int) -> Tensor:
    """The sigmoid about grey, which takes the end stops to ±0.5; direction -1 is its inverse."""

    def arm(part: Tensor, end_stop: float, power: float) -> Tensor:
        strength = _SHOWN_GREY**-power - abs(_SLOPE * end_stop) ** -power
        return part / (1 + direction * strength * part.abs() ** power) ** (1 / power)

    toe = arm(offset.clamp(max=0), _BLACK_STOP, _TOE_POWER)
    return torch.where(offset < 0, toe, arm(offset.clamp(min=0), _WHITE_STOP, _SHOULDER_POWER))
