"""A glTF primitive's triangles, and the attributes of the vertices that they use."""

import numpy as np

from stillray.errors import FileError
from stillray.render.io.contents import Contents
from stillray.render.io.gltf.accessors import as_float32, check_rows, read_indices, read_stored
from stillray.render.io.gltf.container import Container
from stillray.render.io.gltf.entry import Entry

DRACO = "KHR_draco_mesh_compression"
_TRIANGLES, _STRIP, _FAN = 4, 5, 6  # the modes below these are points and lines

Decoded = tuple[np.ndarray, dict[int, np.ndarray]]
"""A Draco stream's faces `[F, 3]`, and its attributes `[V, C]` by their unique ids."""


def triangle_primitives(file: Container, mesh: Entry, contents: Contents) -> list[Entry]:
    """The primitives of a mesh that have a surface."""
    kept = []
    for primitive in mesh.children("primitives"):
        if _mode(primitive) < _TRIANGLES:
            contents.note("points and lines are dropped")
        elif "POSITION" not in primitive.child("attributes"):
            contents.note("primitives without POSITION are dropped")
        elif declared_size(file, primitive)[0]:
            kept.append(primitive)
    return kept


def declared_size(file: Container, primitive: Entry) -> tuple[int, int]:
    """A primitive's triangles, and the most vertices that they can use, from the JSON alone."""
    corners = vertices = _positions(file, primitive).count("count")
    if "indices" in primitive:
        corners = file.follow(primitive, "indices", "accessors").count("count")
    triangles = corners // 3 if _mode(primitive) == _TRIANGLES else max(corners - 2, 0)
    return triangles, min(corners, vertices)


class Primitive:
    """An open primitive. Primitives may share accessors, so each keeps only the vertices it uses.

    Attributes:
        faces: `[F, 3]`, int32 indices into `rows`.
        rows: `[V]`, rising, the elements of the accessors that the faces use.
    """

    def __init__(self, file: Container, entry: Entry, decoded: Decoded | None) -> None:
        self.file, self.entry, self.attributes = file, entry, entry.child("attributes")
        self._draco_ids = entry.extension(DRACO).child("attributes")
        self._decoded = decoded[1] if decoded else {}
        faces = decoded[0] if decoded else _triangles(_read_corners(file, entry), _mode(entry))
        self.rows = faces.max(keepdims=True).ravel()
        self.stored("POSITION", "VEC3")  # proves the last index before memory is taken for it
        self.rows, self.faces = _renumbered(faces)

    def accessor(self, name: str) -> Entry:
        """The accessor of an attribute, such as "NORMAL"."""
        return self.file.follow(self.attributes, name, "accessors")

    def floats(self, name: str, kind: str) -> np.ndarray | None:
        """An attribute as float32 `[V, C]`, if the primitive has it."""
        if name not in self.attributes:
            return None
        return as_float32(self.stored(name, kind), self.accessor(name).flag("normalized"))

    def stored(self, name: str, kind: str) -> np.ndarray:
        """An attribute `[V, C]` of a kind such as "VEC3", in the type in which it is stored."""
        accessor = self.accessor(name)
        if name not in self._draco_ids:
            return read_stored(self.file, accessor, kind, self.rows)
        values = self._decoded.get(self._draco_ids.count(name))
        if values is None or f"VEC{values.shape[1]}" != kind:
            raise FileError(f"its Draco data has no {kind} of the id that is given for {name}")
        check_rows(accessor, self.rows, len(values))
        return values[self.rows]


def _mode(primitive: Entry) -> int:
    return primitive.choice("mode", range(_FAN + 1), _TRIANGLES)


def _positions(file: Container, primitive: Entry) -> Entry:
    return file.follow(primitive.child("attributes"), "POSITION", "accessors")


def _read_corners(file: Container, primitive: Entry) -> np.ndarray:
    """`[N]`, the vertex at each corner."""
    if "indices" in primitive:
        return read_indices(file, file.follow(primitive, "indices", "accessors"))
    positions = _positions(file, primitive)
    read_stored(file, positions, "VEC3", np.arange(0))  # proves the count before it is allocated
    return np.arange(positions.count("count"), dtype=np.int32)


def _triangles(corners: np.ndarray, mode: int) -> np.ndarray:
    """`[F, 3]` from the corners `[N]` of a list, a strip or a fan."""
    if mode == _TRIANGLES:
        return corners[: len(corners) // 3 * 3].reshape(-1, 3)
    step = np.arange(len(corners) - 2)
    if mode == _STRIP:
        odd = step % 2  # every other triangle of a strip is listed clockwise
        return corners[np.stack([step, step + 1 + odd, step + 2 - odd], axis=1)]
    return corners[np.stack([step + 1, step + 2, np.zeros_like(step)], axis=1)]


def _renumbered(faces: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct indices in `faces`, rising, and the faces as int32 places in those."""
    first = faces.min()
    faces = faces - first
    used = np.zeros(int(faces.max()) + 1, dtype=bool)
    used[faces] = True
    return np.flatnonzero(used) + int(first), (used.cumsum(dtype=np.int32) - 1)[faces]
