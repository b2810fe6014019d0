"""Processes whose memory can be measured."""

import multiprocessing
import resource
import sys
from concurrent.futures import ProcessPoolExecutor


def fresh_process() -> ProcessPoolExecutor:
    """One worker. A spawned one would inherit this process's peak memory."""
    return ProcessPoolExecutor(1, multiprocessing.get_context("forkserver"))


def peak_memory() -> int:
    """The most bytes that this process has held."""
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak if sys.platform == "darwin" else peak * 1024
