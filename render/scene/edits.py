"""Keeping users' edits to what moves."""

from torch import Tensor


def carry_edits(current: Tensor, rows: Tensor, before: Tensor, after: Tensor) -> Tensor:
    """`current` with these rows taken from `before` to `after`. What was added to them stays.

    In this order, a row that nobody edited becomes exactly `after`, so time does not drift.
    """
    edits = current.index_add(0, rows, -before.to(current.dtype))
    return edits.index_add_(0, rows, after.to(current.dtype))
