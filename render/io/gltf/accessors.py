"""glTF's accessors as arrays."""

import numpy as np

from stillray.errors import FileError
from stillray.render.io.gltf.container import Container
from stillray.render.io.gltf.entry import Entry
from stillray.render.io.limits import check_limit

_UNSIGNED = {5121: "<u1", 5123: "<u2", 5125: "<u4"}
_COMPONENTS = _UNSIGNED | {5120: "<i1", 5122: "<i2", 5126: "<f4"}
_SHAPES = {"SCALAR": (1, 1)} | {
    f"{kind}{size}": (size if kind == "MAT" else 1, size)
    for kind in ("VEC", "MAT")
    for size in (2, 3, 4)
}
"""An element's columns, and the components in each."""


def read_floats(
    file: Container, accessor: Entry, kind: str, rows: np.ndarray | None = None
) -> np.ndarray:
    """An accessor of this kind, such as "VEC3", as float32 `[K, C]`. See `read_stored`."""
    return as_float32(read_stored(file, accessor, kind, rows), accessor.flag("normalized"))


def as_float32(values: np.ndarray, normalized: bool) -> np.ndarray:
    """The numbers that stored components stand for."""
    floats = values.astype(np.float32, copy=False)
    if normalized and values.dtype.kind in "iu":
        return np.maximum(floats / np.float32(np.iinfo(values.dtype).max), -1)
    return floats


def read_indices(file: Container, accessor: Entry) -> np.ndarray:
    """An accessor of unsigned integers, `[N]`."""
    accessor.choice("componentType", _UNSIGNED)
    return read_stored(file, accessor, "SCALAR")[:, 0]


def read_stored(
    file: Container, accessor: Entry, kind: str, rows: np.ndarray | None = None
) -> np.ndarray:
    """A copy `[K, C]` of the rising `rows` `[K]`, or of all, in the type in which they are stored.

    A matrix is given column by column.
    """
    shape = (accessor.count("count"), *_SHAPES[accessor.choice("type", [kind])])
    dtype = np.dtype(_COMPONENTS[accessor.choice("componentType", _COMPONENTS)])
    if "bufferView" in accessor:
        elements = _view(file, accessor, shape, dtype)
    else:
        check_limit("elements without a buffer view", shape[0])
        elements = np.broadcast_to(dtype.type(0), shape)
    if rows is not None:
        check_rows(accessor, rows, len(elements))
    values = elements.copy() if rows is None else elements[rows]
    if "sparse" in accessor:
        places, changed = _read_sparse(file, accessor.child("sparse"), shape, dtype)
        if rows is not None:
            wanted = np.isin(places, rows)
            places, changed = rows.searchsorted(places[wanted]), changed[wanted]
        values[places] = changed
    return values.reshape(len(values), shape[1] * shape[2])


def check_rows(accessor: Entry, rows: np.ndarray, count: int) -> None:
    """Require indices into an accessor that has `count` elements."""
    if rows.size and (last := rows.max()) >= count:
        where = accessor.where
        raise FileError(f"index {last} is out of range for {where}, which has {count} items")


def _read_sparse(
    file: Container, sparse: Entry, shape: tuple[int, ...], dtype: np.dtype
) -> tuple[np.ndarray, np.ndarray]:
    """The rows that are replaced in an accessor of this shape, and their elements."""
    count, indices = sparse.count("count"), sparse.child("indices")
    index_type = np.dtype(_UNSIGNED[indices.choice("componentType", _UNSIGNED)])
    places = _view(file, indices, (count, 1, 1), index_type).ravel().astype(np.int64)
    if (places >= shape[0]).any():
        raise FileError(f"{indices.where} holds index {places.max()}, out of range")
    return places, _view(file, sparse.child("values"), (count, *shape[1:]), dtype)


def _view(file: Container, entry: Entry, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """The elements `[count, columns, components]` that `entry` points to, without a copy."""
    count, columns, components = shape
    content, start = file.view_bytes(entry), entry.count("byteOffset", 0)
    column = components * dtype.itemsize
    padded = column + -column % 4 if columns > 1 else column  # a matrix's columns are aligned
    view, size = file.follow(entry, "bufferView", "bufferViews"), columns * padded
    stride = view.count("byteStride", 0) or size
    if not size <= stride <= 252:
        raise FileError(f"{view.where}.byteStride must be between {size} and 252, not {stride}")
    if count == 0:
        return np.zeros(shape, dtype)
    if start + (count - 1) * stride + size - padded + column > len(content):
        raise FileError(f"{entry.where} reaches past the end of {view.where}")
    return np.ndarray(shape, dtype, content, start, (stride, padded, dtype.itemsize))
