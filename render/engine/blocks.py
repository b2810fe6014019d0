"""Setting every point of a wavefront against every row of a table, in bounded memory."""

from collections.abc import Callable
from typing import TypeVar

import torch

from stillray.render.records import map_tensors, tensors_of

Points = TypeVar("Points")
Result = TypeVar("Result")

MOST_PAIRS = {"cpu": 1 << 18, "cuda": 1 << 24}
"""Of a point and a row, in memory at once."""


def in_blocks(function: Callable[[Points], Result], points: Points, rows: int) -> Result:
    """`function(points)`, a block of them at a time. Both records have one row a point."""
    first = tensors_of(points)[0]
    size = max(MOST_PAIRS.get(first.device.type, MOST_PAIRS["cpu"]) // rows, 1)
    if len(first) <= size:
        return function(points)

    def block(start: int) -> Result:
        return function(map_tensors(lambda tensor: tensor[start : start + size], points))

    return map_tensors(lambda *parts: torch.cat(parts), *map(block, range(0, len(first), size)))
