"""PU21, Mantiuk and Azimi's perceptually uniform encoding of 2021, in its "banding_glare" fit."""

from torch import Tensor

from stillray.render.display.channels import widened

PU21_PEAK = 256.0
"""The peak in the authors' PSNR. It is the code of about 100 nits, so brighter light exceeds it."""

_FITTED_NITS = (0.005, 10000.0)
_FIT = (
    0.353487901,
    0.3734658629,
    8.277049286e-05,
    0.9062562627,
    0.09150303166,
    0.9099517204,
    596.3148142,
)


def pu21(nits: Tensor) -> Tensor:
    """The code of each value, of any shape: from 0 at 0.005 nits to 595 at 10000, flat beyond."""
    floor, gain, saturation, inner_power, outer_power, offset, scale = _FIT
    light = widened("nits", nits).clamp(*_FITTED_NITS) ** inner_power
    response = (floor + gain * light) / (1 + saturation * light)
    return (scale * (response**outer_power - offset)).clamp(min=0)
