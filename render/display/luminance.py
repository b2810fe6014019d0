"""The luminance of linear Rec. 709 colour."""

from torch import Tensor


def luminance(color: Tensor) -> Tensor:
    """`[..., 1, H, W]` of `[..., 3, H, W]`."""
    red, green, blue = color.split(1, dim=-3)
    return (red * 0.2126).add(green, alpha=0.7152).add(blue, alpha=0.0722)
