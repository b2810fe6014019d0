"""Arithmetic that the stages share, on images `[..., C, H, W]`.

None of it is a convolution or a matrix product, which TF32 or autocast would round.
"""

from collections.abc import Iterator
from types import EllipsisType

from torch import Tensor
from torch.nn.functional import pad

Region = tuple[EllipsisType, slice, slice]

CENTER_TAP = 1 / 4
"""With the taps of `neighbor_pairs`, the 3x3 binomial kernel."""


def dot(a: Tensor, b: Tensor) -> Tensor:
    """`[..., 1, H, W]`, the dot product over channels."""
    return (a * b).sum(dim=-3, keepdim=True)


def falloff(squared_distance: Tensor) -> Tensor:
    """A smooth weight that is 1 at distance 0, and exactly 0 from distance 1 on."""
    return (1 - squared_distance).relu().square()


def box_sum(image: Tensor, radius: int) -> Tensor:
    """The sum over the square around each pixel; what is outside the picture counts as 0."""
    height, width = image.shape[-2:]
    wide = pad(image, (radius,) * 4)
    shifts = range(1, 2 * radius + 1)
    rows = sum((wide[..., x : x + width] for x in shifts), wide[..., :width])
    return sum((rows[..., y : y + height, :] for y in shifts), rows[..., :height, :])


def neighbor_pairs(step: int) -> Iterator[tuple[Region, Region, float]]:
    """The pixels that a 3x3 kernel with taps `step` apart joins: two regions and their tap.

    Each pair comes once, so four directions serve all eight taps, and none leaves the picture.
    """
    whole, early, late = slice(None), slice(None, -step), slice(step, None)
    yield (..., whole, early), (..., whole, late), 1 / 8
    yield (..., early, whole), (..., late, whole), 1 / 8
    yield (..., early, early), (..., late, late), 1 / 16
    yield (..., early, late), (..., late, early), 1 / 16
