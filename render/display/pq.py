"""SMPTE ST 2084, the perceptual quantiser, for any shape, with a finite gradient everywhere.

Both ways are written about the distance from 1. The standard's own form raises a ratio near 1 to
the power 79, which in float32 costs as much as rounding to 16 bits.
"""

from torch import Tensor

PQ_NITS = 10000.0
"""What the signal 1 stands for."""

_M1, _M2 = 2610 / 16384, 2523 / 32
_C3 = 2392 / 128
_GAP = 21 / 128  # both 1 - c1 and c2 - c3
_DARKEST = 1e-20  # the slopes have no bound at 0


def nits_to_pq(nits: Tensor) -> Tensor:
    """The signal in 0..1 of 0 to 10000 nits."""
    root = (nits / PQ_NITS).clamp(_DARKEST, 1) ** _M1
    return (_M2 * (_GAP * (root - 1) / (1 + _C3 * root)).log1p()).exp()


def pq_to_nits(signal: Tensor) -> Tensor:
    """The nits of a signal in 0..1."""
    short = -(signal.clamp(_DARKEST, 1).log() / _M2).expm1()
    return PQ_NITS * ((_GAP - short).clamp(min=0) / (_GAP + _C3 * short)) ** (1 / _M1)
