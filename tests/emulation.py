"""Running CUDA kernels on the CPU, so that they are held to their twins where there is no GPU.

It suits a kernel that finds its work from `blockIdx.x * blockDim.x + threadIdx.x` and shares no
memory. Each thread is a block, and so a warp, of its own.
"""

import ctypes
import functools
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import torch

from stillray.render.kernels import Kernel, source
from stillray.render.records import tensors_of

PRELUDE = """
#include <math.h>
#include <string.h>
#include <utility>
#define __device__
#define __global__
#define __tanf tanf
#define __expf expf
#define __logf logf
#define __forceinline__ inline
#define __launch_bounds__(...)
struct float2 { float x, y; };
struct float3 { float x, y, z; };
struct float4 { float x, y, z, w; };
struct { unsigned x; } blockIdx, blockDim = {1}, threadIdx;
int min(int a, int b) { return a < b ? a : b; }
int max(int a, int b) { return a > b ? a : b; }
float rsqrtf(float x) { return 1 / sqrtf(x); }
float __saturatef(float x) { return fminf(fmaxf(x, 0), 1); }
int __float_as_int(float x) { int i; memcpy(&i, &x, 4); return i; }
float __int_as_float(int i) { float x; memcpy(&x, &i, 4); return x; }
float half_to_float(unsigned bits) {
    int power = bits >> 10 & 31, digits = bits & 1023;
    float size = ldexpf(power ? digits + 1024 : digits, max(power, 1) - 25);
    return (power < 31 ? size : digits ? NAN : INFINITY) * (bits >> 15 ? -1 : 1);
}
unsigned float_to_half(float x) {
    if (!(fabsf(x) < 65520)) return isnan(x) ? 0x7e00 : x < 0 ? 0xfc00 : 0x7c00;
    int power = max(ilogbf(x), -14);
    return (x < 0) << 15 | (power + 14 << 10) + int(rintf(ldexpf(fabsf(x), 10 - power)));
}
float __shfl_down_sync(unsigned, float, int) { return 0; }
void atomicAdd(float* sum, float x) { *sum += x; }
template <class... T, size_t... I>
void call(void (*kernel)(T...), long long* values, std::index_sequence<I...>) {
    kernel((T)values[I]...);
}
template <class... T> int run(void (*kernel)(T...), unsigned threads, long long* values) {
    for (blockIdx.x = 0; blockIdx.x < threads; blockIdx.x++)
        call(kernel, values, std::index_sequence_for<T...>{});
    return sizeof...(T);
}
"""


@contextmanager
def emulated_kernels():
    """Inside, the CPU counts as a device that runs kernels."""

    def prepare(self, path, device, header="", **macros):
        self.library = _build(Path(path).stem, header + source(path, **macros))

    def launch(self, blocks, threads, *arguments):
        held = [a.contiguous() if torch.is_tensor(a) else a for a in arguments]
        values = [a.data_ptr() if torch.is_tensor(a) else a for a in held]
        taken = self.library.launch(blocks * threads, (ctypes.c_longlong * len(values))(*values))
        assert taken == len(values)

    runs_on = staticmethod(lambda device: device.type == "cpu")
    with patch.multiple(Kernel, __init__=prepare, __call__=launch, runs_on=runs_on):
        yield


def side_by_side(fast, plain, tensor_form, frames, device, between):
    """Each tensor of two denoisers' results, in pairs. Each denoiser keeps its own history.

    `tensor_form` is a module and a name in it, which the fast one must do without.
    """
    history = wanted_history = None
    for frame in frames:
        with patch.object(*tensor_form, None):
            image, history = fast(frame.to(device), history)
        wanted, wanted_history = plain(frame.to(device), wanted_history)
        for own, other in zip(tensors_of((image, history)), tensors_of((wanted, wanted_history))):
            assert (own.shape, own.dtype, own.device) == (other.shape, other.dtype, other.device)
            yield own, other
        assert (image - wanted).abs().sum() <= 1e-4 * wanted.sum()
        history, wanted_history = between(history), between(wanted_history)


@functools.cache
def _build(name, text):
    entry = f'extern "C" int launch(unsigned n, long long* v) {{ return run({name}, n, v); }}'
    with tempfile.TemporaryDirectory() as folder:
        library = f"{folder}/{name}.so"
        command = ["c++", "-std=c++17", "-O1", "-shared", "-fPIC", "-Wl,-Bsymbolic", "-xc++", "-"]
        subprocess.run(
            [*command, "-o", library], input=PRELUDE + text + entry, text=True, check=True
        )
        return ctypes.CDLL(library)
