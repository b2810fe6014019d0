"""Wall time on any device."""

import time

import torch


def clock(device: torch.device) -> float:
    """The time at which the device has finished."""
    if device.type == "cuda":
        torch.cuda.synchronize(device)
    return time.perf_counter()
