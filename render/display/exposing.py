"""The exposure before a curve, and its removal after the curve's inverse."""

import torch
from torch import Tensor

from stillray.errors import ArgumentError
from stillray.render.display.channels import widened

BRIGHTEST = 1e8  # every curve is white here in float32; the cap keeps infinity from becoming NaN


def exposed(image: Tensor, exposure: float | Tensor) -> Tensor:
    """`image * exposure` in `0..BRIGHTEST`, in at least float32."""
    light = widened("image", image)
    largest = torch.finfo(light.dtype).max  # infinity would make the exposure's gradient NaN
    return (light.clamp(-largest, largest) * exposure).clamp(0, BRIGHTEST)


def unexposed(light: Tensor, exposure: float | Tensor) -> Tensor:
    """The image that `exposed` takes to this light, or to the nearest that it can give."""
    if not (torch.as_tensor(exposure) > 0).all():
        raise ArgumentError(f"exposure must be above 0 to be undone, not {exposure}")
    return light.clamp(0, BRIGHTEST) / exposure
