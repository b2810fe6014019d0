"""The triangles of an OBJ file's statements."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import tinyobjloader
import torch

from stillray.errors import FileError
from stillray.render.io.corners import flip_v, unit, weld
from stillray.render.io.limits import check_limit
from stillray.render.io.normals import smooth_normals
from stillray.render.io.obj.text import NUMBER, malformed
from stillray.render.io.polygons import triangulate
from stillray.render.io.vertex_colors import linear_colors
from stillray.render.scene.mesh import Mesh

_INDEX = r"[-+]?+[0-9]{1,9}+"
# tinyobjloader reads a word that is no number as 0 and drops a short face, both in silence.
_GRAMMAR = {
    "v|vn": (rf"(?: ++{NUMBER}){{3,7}}", "three finite numbers"),
    "vt": (rf"(?: ++{NUMBER}){{1,3}}", "one to three finite numbers"),
    "f": (rf"(?: ++{_INDEX}(?:/(?:{_INDEX})?+){{0,2}}+){{3,}}+", "three corners or more"),
}
_NO_SMOOTHING = ("", "0", "off")


@dataclass(eq=False)
class Geometry:
    """A file's tables, and the triangles that index them.

    Attributes:
        positions, normals, uvs: the last row of the latter two is zero, for corners with none.
        colors: linear RGB a position, or None.
        triangles: `[F, 3, 3]`, each corner's position, normal and uv.
        polygons: `[F]`, the number of each triangle's `f` statement.
    """

    positions: np.ndarray
    colors: np.ndarray | None
    normals: np.ndarray
    uvs: np.ndarray
    triangles: np.ndarray
    polygons: np.ndarray

    def mesh(self, name: str, rows: np.ndarray | slice = slice(None)) -> Mesh:
        """Some of the triangles, with a vertex for each distinct corner."""
        corners = self.triangles[rows].reshape(-1, 3)
        distinct, indices = weld(corners)
        position, normal, uv = corners[distinct].T
        return Mesh(
            self.positions[position],
            indices.reshape(-1, 3),
            normals=self.normals[normal],
            uvs=self.uvs[uv],
            colors=None if self.colors is None else self.colors[position],
            name=name,
        )


def read_geometry(statements: str) -> Geometry:
    """The faces as triangles. Corners that have no normal get one from their smoothing group."""
    for keywords, (arguments, wanted) in _GRAMMAR.items():
        if bad := re.search(rf"\n(?:{keywords})(?=\s)(?!{arguments} *+\n).*", statements):
            raise malformed(bad[0], wanted)
    check_limit("vertices", statements.count("\nv "))
    check_limit("triangles", statements.count("\nf "))
    if "\nf " not in statements:
        is_cloud = "\nv " in statements
        raise FileError("it holds no triangles" + ", only points, lines or curves" * is_cloud)
    geometry = _parse(statements)
    names, groups = in_force("s", statements)
    is_smooth = np.array([name.lower() not in _NO_SMOOTHING for name in names])
    _smooth(geometry, np.where(is_smooth[groups], groups, -1)[geometry.polygons])
    return geometry


def in_force(keywords: str, statements: str) -> tuple[list[str], np.ndarray]:
    """The distinct arguments of a kind of statement, and `[P]` which of them holds at each face.

    The first is "", which holds until the first such statement.
    """
    numbers, labels, starts = {"": 0}, [0], [0]
    for match in re.finditer(rf"\n(?:{keywords})(?=\s)(.*)", statements):
        labels.append(numbers.setdefault(match[1].strip(), len(numbers)))
        starts.append(match.start())
    faces = [statements.count("\nf ", *span) for span in zip(starts, [*starts[1:], None])]
    return list(numbers), np.repeat(labels, faces)


def _parse(statements: str) -> Geometry:
    """tinyobjloader's reading of the statements that were checked, which are all that it sees."""
    text = re.sub(r"\n(?!(?:v[nt]?|f) ).*", "", statements)
    colored = re.search(r"\nv(?: ++\S++){6}", text)
    if colored:  # it would take a lone weight for red
        text = re.sub(r"(\nv(?: ++\S++){3})(?: ++\S++){1,2} *+(?=\n|\Z)", r"\1", text)
    reader, config = tinyobjloader.ObjReader(), tinyobjloader.ObjReaderConfig()
    config.triangulate = False  # it would cut a concave quad along its outer diagonal
    if not reader.ParseFromString(text, "", config):
        raise FileError("a face has an index that is zero or out of range")
    # The binding's numpy accessors repeat their first element under numpy 2; its lists are right.
    tables, (shape,) = reader.GetAttrib(), reader.GetShapes()
    positions, normals = np.reshape(tables.vertices, (-1, 3)), np.reshape(tables.normals, (-1, 3))
    uvs = flip_v(np.reshape(tables.texcoords, (-1, 2)))
    corners = _corners(shape.mesh, {"v": len(positions), "vn": len(normals), "vt": len(uvs)})
    sizes = np.array(shape.mesh.num_face_vertices)
    return Geometry(
        positions=positions,
        colors=linear_colors(np.reshape(tables.colors, (-1, 3))) if colored else None,
        normals=np.vstack([unit(normals), np.zeros(3)]),
        uvs=np.vstack([uvs, np.zeros(2)]),
        triangles=corners[triangulate(positions[corners[:, 0]], sizes)],
        polygons=np.repeat(np.arange(len(sizes)), sizes - 2),
    )


def _corners(polygons: Any, counts: dict[str, int]) -> np.ndarray:
    """Each corner's position, normal and uv `[N, 3]`, or -1 where it has none."""
    getters = polygons.vertex_indices, polygons.normal_indices, polygons.texcoord_indices
    corners = np.stack([np.array(getter(), np.int32) for getter in getters], axis=1)
    for (keyword, count), highest in zip(counts.items(), corners.max(axis=0)):
        if highest >= count:
            raise FileError(f"a face's {keyword} index, {highest + 1}, is out of range 1..{count}")
    return corners


def _smooth(geometry: Geometry, groups: np.ndarray) -> None:
    """Fill in the normals that are missing. Of `groups` `[F]`, -1 stays flat."""
    is_bare = geometry.triangles[..., 1] < 0
    rows = np.flatnonzero((groups >= 0) & is_bare.any(axis=1))
    if not len(rows):
        return
    corners = np.stack([geometry.triangles[rows, :, 0].ravel(), groups[rows].repeat(3)], axis=1)
    distinct, indices = weld(corners)
    vertices, faces = geometry.positions[corners[distinct, 0]], indices.reshape(-1, 3)
    normals = smooth_normals(torch.from_numpy(vertices), torch.from_numpy(faces)).numpy()
    added = faces + len(geometry.normals) - 1
    geometry.triangles[rows, :, 1] = np.where(is_bare[rows], added, geometry.triangles[rows, :, 1])
    geometry.normals = np.vstack([geometry.normals[:-1], normals, np.zeros(3)])
