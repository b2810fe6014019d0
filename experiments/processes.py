"""This process's place among those that torchrun has started."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

import torch
from torch import distributed

from stillray.errors import ArgumentError
from stillray.render.checks import as_device


@dataclass(frozen=True)
class Processes:
    """Without torchrun there is one, of rank 0."""

    rank: int
    count: int

    @staticmethod
    def from_environment() -> Processes:
        return Processes(_variable("RANK", 0), _variable("WORLD_SIZE", 1))

    @staticmethod
    def device(name: Any) -> torch.device:
        """The key `device`. If it names no one GPU, each process of a machine takes its own."""
        if name in ("auto", "cuda") and torch.cuda.is_available() and "LOCAL_RANK" in os.environ:
            name = f"cuda:{_variable('LOCAL_RANK', 0) % torch.cuda.device_count()}"
        return as_device(name)

    @contextmanager
    def joined(self, device: torch.device) -> Iterator[None]:
        """Work on this device, in one process group if there are several."""
        with torch.cuda.device(device) if device.type == "cuda" else nullcontext():
            if self.count > 1:
                distributed.init_process_group(
                    "gloo" if device.type == "cpu" else "cpu:gloo,cuda:nccl"
                )
            try:
                yield
            finally:
                if self.count > 1:
                    distributed.destroy_process_group()

    def least(self, number: int) -> int:
        """The least among the joined processes, all of which must ask."""
        shared = torch.tensor(number)
        if self.count > 1:
            distributed.all_reduce(shared, distributed.ReduceOp.MIN)
        return int(shared)

    def any(self, flag: bool) -> bool:
        """Whether it holds in any of them."""
        return not self.least(int(not flag))


def _variable(name: str, default: int) -> int:
    text = os.environ.get(name) or str(default)
    if not text.isdecimal():
        raise ArgumentError(f"the variable {name} must be a whole number, not {text!r}")
    return int(text)
