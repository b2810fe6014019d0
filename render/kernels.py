"""CUDA C++ kernels of our own, compiled by NVRTC at first use and run on torch's stream."""

import functools
from importlib.resources import files
from typing import Any

import numpy as np
import torch
from torch import Tensor

from stillray.errors import BackendError


class Kernel:
    """The function `name` of the file `name`.cu in a package, with these macros, for one GPU."""

    def __init__(self, package: str, name: str, device: torch.device, **macros: int) -> None:
        self._device = device
        with torch.cuda.device(device):
            self._kernel = _compile(package, name, device.index, tuple(macros.items()))

    def __call__(self, blocks: int, threads: int, *arguments: Tensor | int) -> None:
        """Launch it. Tensors must be contiguous and arrive as pointers; ints arrive as int32."""
        from cuda.core import LaunchConfig, launch

        values = [a.data_ptr() if isinstance(a, Tensor) else np.int32(a) for a in arguments]
        with torch.cuda.device(self._device):
            stream = _stream(self._device.index, torch.cuda.current_stream().cuda_stream)
            launch(stream, LaunchConfig(grid=blocks, block=threads), self._kernel, *values)


@functools.cache
def _compile(package: str, name: str, gpu: int, macros: tuple[tuple[str, int], ...]) -> Any:
    source = (files(package) / f"{name}.cu").read_text(encoding="utf-8")
    defines = "".join(f"#define {macro} {value}\n" for macro, value in macros)
    major, minor = torch.cuda.get_device_capability(gpu)
    try:
        from cuda.core import Device, Program, ProgramOptions

        Device(gpu).set_current()
        options = ProgramOptions(std="c++17", arch=f"sm_{major}{minor}")
        program = Program(defines + source, code_type="c++", options=options)
        return program.compile("cubin").get_kernel(name)
    except Exception as error:  # cuda.core has no public base class for its errors
        raise BackendError(f"the CUDA kernel {name} did not start: {error}") from error


@functools.cache
def _stream(gpu: int, handle: int) -> Any:
    from cuda.core import Stream

    return Stream.from_handle(handle)
