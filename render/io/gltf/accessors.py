"""glTF's accessors as arrays."""

import numpy as np

from stillray.errors import FileError
from stillray.render.io.gltf.container import Container
from stillray.render.io.gltf.entry import Entry
from stillray.render.io.limits import check_limit

_UNSIGNED = {5121: "<u1", 5123: "<u2", 5125: "<u4"}
_COMPONENTS = _UNSIGNED | {5120: "<i1", 5122: "<i2", 5126: "<f4"}
_WIDTHS = {"SCALAR": 1, "VEC2": 2, "VEC3": 3, "VEC4": 4, "MAT4": 16}


def read_floats(file: Container, accessor: Entry, kind: str, rows: np.ndarray) -> np.ndarray:
    """The given rows `[K]` of an accessor of this kind, such as "VEC3", as float32 `[K, width]`."""
    values = _read(file, accessor, kind, _COMPONENTS)
    if rows.max(initial=-1) >= len(values):
        where, count = accessor.where, len(values)
        raise FileError(f"index {rows.max()} is out of range for {where}, which has {count} items")
    floats = values[rows].astype(np.float32)
    if accessor.flag("normalized") and values.dtype.kind != "f":
        return np.maximum(floats / np.iinfo(values.dtype).max, -1)
    return floats


def read_indices(file: Container, accessor: Entry) -> np.ndarray:
    """An accessor of unsigned integers as int64 `[N]`."""
    return _read(file, accessor, "SCALAR", _UNSIGNED)[:, 0].astype(np.int64)


def _read(file: Container, accessor: Entry, kind: str, components: dict[int, str]) -> np.ndarray:
    """`[count, width]`, in the type in which it is stored."""
    shape = (accessor.count("count"), _WIDTHS[accessor.choice("type", [kind])])
    dtype = np.dtype(components[accessor.choice("componentType", components)])
    if "bufferView" in accessor:
        values = _view(file, accessor, shape, dtype)
    else:
        check_limit("elements without a buffer view", shape[0])
        values = np.zeros(shape, dtype)
    return _with_sparse(file, accessor.child("sparse"), values) if "sparse" in accessor else values


def _with_sparse(file: Container, sparse: Entry, values: np.ndarray) -> np.ndarray:
    count, indices = sparse.count("count"), sparse.child("indices")
    index_type = np.dtype(_UNSIGNED[indices.choice("componentType", _UNSIGNED)])
    rows = _view(file, indices, (count, 1), index_type)[:, 0]
    if (rows >= len(values)).any():
        raise FileError(f"{indices.where} holds index {rows.max()}, out of range")
    values = values.copy()
    values[rows] = _view(file, sparse.child("values"), (count, values.shape[1]), values.dtype)
    return values


def _view(file: Container, entry: Entry, shape: tuple[int, int], dtype: np.dtype) -> np.ndarray:
    """The elements that `entry` points to, without a copy."""
    count, width = shape
    content, start = file.view_bytes(entry), entry.count("byteOffset", 0)
    view, size = file.follow(entry, "bufferView", "bufferViews"), width * dtype.itemsize
    stride = view.count("byteStride", 0) or size
    if not size <= stride <= 252:
        raise FileError(f"{view.where}.byteStride must be between {size} and 252, not {stride}")
    if count == 0:
        return np.zeros(shape, dtype)
    if start + (count - 1) * stride + size > len(content):
        raise FileError(f"{entry.where} reaches past the end of {view.where}")
    return np.ndarray(shape, dtype, content, start, (stride, dtype.itemsize))
