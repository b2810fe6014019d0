"""glTF's mesh primitives as triangles."""

from collections import Counter

import numpy as np

from stillray.render.io.contents import Contents
from stillray.render.io.files import blaming
from stillray.render.io.gltf.accessors import read_floats, read_indices
from stillray.render.io.gltf.container import Container
from stillray.render.io.gltf.entry import Entry
from stillray.render.io.limits import check_limit
from stillray.render.scene.materials import Material
from stillray.render.scene.mesh import Mesh

_TRIANGLES, _STRIP, _FAN = 4, 5, 6  # the modes below these are points and lines
_ATTRIBUTES = {"POSITION": "VEC3", "NORMAL": "VEC3", "TEXCOORD_0": "VEC2"}


def triangle_primitives(mesh: Entry, contents: Contents) -> list[Entry]:
    """The primitives of a mesh that have a surface."""
    kept = []
    for primitive in mesh.children("primitives"):
        if _mode(primitive) < _TRIANGLES:
            contents.note("points and lines are dropped")
        elif "POSITION" not in primitive.child("attributes"):
            contents.note("primitives without POSITION are dropped")
        else:
            kept.append(primitive)
    return kept


def check_size(file: Container, instances: Counter[Entry]) -> None:
    """Require that the primitives, each placed so many times, are within the limits."""
    triangles = vertices = 0
    for primitive, times in instances.items():
        corners = _corner_count(file, primitive)
        faces = corners // 3 if _mode(primitive) == _TRIANGLES else max(corners - 2, 0)
        triangles += times * faces
        vertices += times * min(corners, _positions(file, primitive).count("count"))
    check_limit("triangles", triangles)
    check_limit("vertices", vertices)
    check_limit("mesh instances", instances.total())


def read_primitive(
    file: Container, primitive: Entry, material: Material, contents: Contents
) -> Mesh:
    """A primitive in its node's space, with only the vertices that it uses."""
    attributes = primitive.child("attributes")
    if "COLOR_0" in attributes:
        contents.note("vertex colours are ignored")
    if primitive.children("targets"):
        contents.note("morph targets are ignored")
    faces = _triangles(_read_corners(file, primitive), _mode(primitive))
    rows, faces = np.unique(faces, return_inverse=True)
    with blaming(primitive.where):
        arrays = {
            key: read_floats(file, file.follow(attributes, key, "accessors"), kind, rows)
            for key, kind in _ATTRIBUTES.items()
            if key in attributes
        }
        return Mesh(
            arrays["POSITION"],
            faces.reshape(-1, 3),
            material,
            normals=arrays.get("NORMAL"),
            uvs=arrays.get("TEXCOORD_0"),
        )


def _mode(primitive: Entry) -> int:
    return primitive.choice("mode", range(_FAN + 1), _TRIANGLES)


def _positions(file: Container, primitive: Entry) -> Entry:
    return file.follow(primitive.child("attributes"), "POSITION", "accessors")


def _corner_count(file: Container, primitive: Entry) -> int:
    if "indices" in primitive:
        return file.follow(primitive, "indices", "accessors").count("count")
    return _positions(file, primitive).count("count")


def _read_corners(file: Container, primitive: Entry) -> np.ndarray:
    """`[N]`, the vertex at each corner."""
    if "indices" in primitive:
        return read_indices(file, file.follow(primitive, "indices", "accessors"))
    positions = _positions(file, primitive)
    read_floats(file, positions, "VEC3", np.arange(0))  # proves the count before it is allocated
    return np.arange(positions.count("count"))


def _triangles(corners: np.ndarray, mode: int) -> np.ndarray:
    """`[F, 3]` from the corners `[N]` of a list, a strip or a fan."""
    if mode == _TRIANGLES:
        return corners[: len(corners) // 3 * 3].reshape(-1, 3)
    step = np.arange(max(len(corners) - 2, 0))
    if mode == _STRIP:
        odd = step % 2  # every other triangle of a strip is listed clockwise
        return corners[np.stack([step, step + 1 + odd, step + 2 - odd], axis=1)]
    return corners[np.stack([step + 1, step + 2, np.zeros_like(step)], axis=1)]
