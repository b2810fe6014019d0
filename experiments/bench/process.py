"""Processes whose memory can be measured."""

import multiprocessing
import pickle
import resource
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any, TypeVar

Answer = TypeVar("Answer")


def fresh_process() -> ProcessPoolExecutor:
    """One worker. A spawned one would inherit this process's peak memory."""
    return ProcessPoolExecutor(1, multiprocessing.get_context("forkserver"))


def run_apart(function: Callable[..., Answer], *arguments: Any) -> Answer:
    """Call a function in a fresh process."""
    with fresh_process() as process:
        # As bytes, since torch would otherwise pass each tensor through shared memory.
        return process.submit(_call, function, pickle.dumps(arguments)).result()


def _call(function: Callable[..., Answer], pickled: bytes) -> Answer:
    return function(*pickle.loads(pickled))


def peak_memory() -> int:
    """The most bytes that this process has held."""
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak if sys.platform == "darwin" else peak * 1024
