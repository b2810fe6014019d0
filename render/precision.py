"""Stillray computes in float32, whatever default dtype its caller has set."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch


@contextmanager
def in_float32() -> Iterator[None]:
    """Make float32 the default dtype, as a context or as an entry point's decorator."""
    callers = torch.get_default_dtype()
    torch.set_default_dtype(torch.float32)
    try:
        yield
    finally:
        torch.set_default_dtype(callers)
