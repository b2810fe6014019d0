"""When `compile="auto"` compiles: once the work would repay it."""

import functools
import importlib.util
import os
import shutil
from collections import Counter

import torch

from stillray.errors import warn

# Path segments whose eager tracing costs as much more as compiling does.
_BREAK_EVEN = {"cpu": 200e6, "cuda": 8e9}
_traced: Counter[str] = Counter()


def repays_compiling(device: torch.device, segments: int) -> bool:
    """Whether to compile a job of so many path segments.

    A GPU counts earlier jobs too, since it is given many short ones. The CPU does not: compiled
    code rounds differently, and there the same call must give the same bits.
    """
    if device.type != "cpu":
        _traced[device.type] += segments
        segments = _traced[device.type]
    return segments >= _BREAK_EVEN.get(device.type, float("inf")) and _can_compile(device.type)


@functools.cache
def _can_compile(device_type: str) -> bool:
    variable, default = ("CXX", "c++") if device_type == "cpu" else ("CC", "gcc")
    missing = None if shutil.which(os.environ.get(variable, default)) else "C++ compiler"
    if device_type == "cuda" and importlib.util.find_spec("triton") is None:
        missing = "Triton"
    if missing:
        warn(f"no {missing} was found, so the tracer runs eager, at a fraction of its speed")
    return not missing
