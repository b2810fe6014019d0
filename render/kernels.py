"""CUDA C++ kernels of our own, compiled by NVRTC at first use and run on torch's stream."""

import functools
import re
from importlib.resources import files
from pathlib import PurePath
from typing import Any

import numpy as np
import torch
from torch import Tensor

from stillray.errors import BackendError


class Kernel:
    """A .cu file under `render/`, compiled with these macros for one GPU.

    The kernel has the file's name, and its includes are relative to `render/` too.
    """

    def __init__(self, path: str, device: torch.device, **macros: int) -> None:
        self._device = device
        self._kernel = _compile(path, device.index, tuple(macros.items()))

    def __call__(self, blocks: int, threads: int, *arguments: Tensor | int) -> None:
        """Launch it. Tensors arrive as pointers and ints as int32. Outputs must be contiguous."""
        from cuda.core import LaunchConfig, launch

        held = [a.contiguous() if isinstance(a, Tensor) else np.int32(a) for a in arguments]
        values = [a.data_ptr() if isinstance(a, Tensor) else a for a in held]
        with torch.cuda.device(self._device):
            stream = _stream(self._device.index, torch.cuda.current_stream().cuda_stream)
            launch(stream, LaunchConfig(grid=blocks, block=threads), self._kernel, *values)


def _source(path: str) -> str:
    text = (files("stillray.render") / path).read_text(encoding="utf-8")
    return re.sub(r'#include "(.+)"', lambda include: _source(include[1]), text)


@functools.cache
def _compile(path: str, gpu: int, macros: tuple[tuple[str, int], ...]) -> Any:
    source = "".join(f"#define {macro} {value}\n" for macro, value in macros) + _source(path)
    major, minor = torch.cuda.get_device_capability(gpu)
    try:
        from cuda.core import Device, Program, ProgramOptions

        with torch.cuda.device(gpu):
            Device(gpu).set_current()
            options = ProgramOptions(std="c++17", arch=f"sm_{major}{minor}")
            program = Program(source, code_type="c++", options=options)
            return program.compile("cubin").get_kernel(PurePath(path).stem)
    except Exception as error:  # cuda.core has no public base class for its errors
        raise BackendError(f"the CUDA kernel {path} did not start: {error}") from error


@functools.cache
def _stream(gpu: int, handle: int) -> Any:
    from cuda.core import Stream

    return Stream.from_handle(handle)
