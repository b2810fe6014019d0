"""The script that `draco.py` runs. It imports nothing of Stillray, so it starts quickly.

It reads a list of (stream, most triangles, most bytes of memory). For each it writes .npy arrays:
the faces, the attributes' ids, and each attribute. It ends at the first stream that fails.
"""

import io
import pickle
import sys
from pathlib import Path

import numpy as np

# DracoPy gives these types as floats, but a normalised accessor needs to know their range.
_SIGNED = {1: np.int8, 3: np.int16}


def _allow_memory(more_bytes: int) -> None:
    """Let the process grow by no more than this. Only Linux enforces such a limit."""
    if sys.platform == "linux":
        import resource

        held = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
        most, hard = held + more_bytes, resource.getrlimit(resource.RLIMIT_AS)[1]
        resource.setrlimit(resource.RLIMIT_AS, (most if hard < 0 else min(most, hard), hard))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


def _write(content: bytes) -> None:
    sys.stdout.buffer.write(content)
    sys.stdout.buffer.flush()  # a crash must not take earlier answers with it


def _main() -> None:
    import DracoPy

    jobs = pickle.load(sys.stdin.buffer)
    _write(b"ready\n")
    for stream, triangles, memory in jobs:
        _allow_memory(memory)
        mesh = DracoPy.decode(stream)
        values = {
            one["unique_id"]: np.asarray(one["data"], _SIGNED.get(one["data_type"]))
            for one in mesh.attributes
            if np.ndim(one["data"]) == 2
        }
        if not 0 < len(mesh.faces) <= triangles:
            return
        answer = io.BytesIO()
        for array in (mesh.faces, list(values), *values.values()):
            np.save(answer, array, allow_pickle=False)
        _write(answer.getvalue())


if __name__ == "__main__":
    _main()
