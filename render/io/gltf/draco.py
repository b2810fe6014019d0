"""Draco-compressed primitives.

The C++ decoder trusts the sizes in its stream, so it runs in a process of its own, with no more
memory and time than the sizes in the JSON call for. Those have been checked against the limits.
"""

import importlib.util
import io
import os
import pickle
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from stillray.errors import BackendError, FileError
from stillray.render.io.gltf.container import Container
from stillray.render.io.gltf.entry import Entry
from stillray.render.io.gltf.primitives import DRACO, Decoded, declared_size

_WORKER = Path(__file__).with_name("draco_worker.py")
_SPARE_BYTES, _BYTES_AN_ELEMENT = 128 << 20, 512  # an element is a triangle or a vertex
_SPARE_SECONDS, _SECONDS_AN_ELEMENT = 60, 1e-4


def decode_draco(file: Container, primitives: Iterable[Entry]) -> dict[Entry, Decoded]:
    """The data of those primitives that are compressed."""
    sizes = {one: declared_size(file, one) for one in primitives if one.extension(DRACO).fields}
    if not sizes:
        return {}
    streams: dict[int, bytes] = {}  # by view, so that one that primitives share is sent once
    jobs = []
    for one, size in sizes.items():
        if (view := one.extension(DRACO).count("bufferView")) not in streams:
            streams[view] = bytes(file.view_bytes(one.extension(DRACO)))
        jobs.append((streams[view], size[0], _SPARE_BYTES + _BYTES_AN_ELEMENT * sum(size)))
    seconds = _SPARE_SECONDS + _SECONDS_AN_ELEMENT * sum(map(sum, sizes.values()))
    answers = io.BytesIO(_run_worker(pickle.dumps(jobs), seconds))
    return {one: _read_answer(answers, one) for one in sizes}


def _run_worker(jobs: bytes, seconds: float) -> bytes:
    """What the worker writes before it ends, one way or another."""
    if importlib.util.find_spec("DracoPy") is None:
        raise BackendError(f"{DRACO} needs the package DracoPy, which is not installed")
    paths = os.pathsep.join(map(str, sys.path))
    try:
        done = subprocess.run(
            [sys.executable, "-P", _WORKER],
            input=jobs,
            capture_output=True,
            timeout=seconds,
            env=os.environ | {"PYTHONPATH": paths, "OPENBLAS_NUM_THREADS": "1"},
        )
    except subprocess.TimeoutExpired as error:
        raise FileError(f"its Draco data is still not decoded after {seconds:.0f} s") from error
    _, ready, answers = done.stdout.partition(b"ready\n")
    if not ready:
        cause = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise BackendError(f"the Draco decoder could not be started: {cause}")
    return answers


def _read_answer(answers: io.BytesIO, primitive: Entry) -> Decoded:
    try:
        faces, ids = np.load(answers), np.load(answers)
        return faces, {int(one): np.load(answers) for one in ids}
    except (EOFError, ValueError) as error:
        cause = "is damaged, or holds more than its accessors declare"
        raise FileError(f"{primitive.where}: its Draco data {cause}") from error
