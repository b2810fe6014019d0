"""A Wavefront OBJ file, with its MTL libraries, as a scene."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tinyobjloader

from stillray.errors import FileError
from stillray.render.io.contents import Contents
from stillray.render.io.files import blaming, find_file
from stillray.render.io.obj.mtl import Definition, read_library, to_material
from stillray.render.io.obj.text import NUMBER, malformed, read_statements
from stillray.render.io.polygons import triangulate
from stillray.render.scene.materials import Material
from stillray.render.scene.mesh import Mesh

_INDEX = r"[-+]?+[0-9]{1,9}+"
# tinyobjloader reads a word that is no number as 0 and drops a short face, both in silence.
_GRAMMAR = {
    "v|vn": (rf"(?: ++{NUMBER}){{3,7}}", "three finite numbers"),
    "vt": (rf"(?: ++{NUMBER}){{1,3}}", "one to three finite numbers"),
    "f": (rf"(?: ++{_INDEX}(?:/(?:{_INDEX})?+){{0,2}}+){{3,}}+", "three corners or more"),
}
_DROPPED = {
    r"[lp] ": "points and lines are dropped",
    r"(?:curv|surf) ": "free-form curves and surfaces are dropped",
    r"v(?: ++\S++){6}": "vertex colours are ignored",
}


def read_obj(path: Path) -> Contents:
    """One mesh for each material of each object or group."""
    contents, text = Contents(), "\n" + read_statements(path) + "\n"
    _check_statements(text, contents)
    definitions = _read_libraries(path.parent, _arguments("mtllib", text), contents)
    names = list(dict.fromkeys(_arguments("usemtl", text)))
    reader = _parse(text, names)
    # The binding's numpy accessors repeat their first element under numpy 2; its lists are right.
    attributes = reader.GetAttrib()
    positions = np.reshape(attributes.vertices, (-1, 3))
    # Index -1, for none, picks the row that is added here.
    normals = np.reshape([*attributes.normals, 0, 0, 0], (-1, 3))
    uvs = np.reshape([*attributes.texcoords, 0, 1], (-1, 2)) * (1, -1) + (0, 1)
    materials: dict[int, Material] = {-1: Material(name="default", specular=0.0)}
    for shape in reader.GetShapes():
        counts = (len(positions), len(normals) - 1, len(uvs) - 1)
        for index, corners in _triangles_by_material(shape.mesh, positions, counts):
            if index not in materials:
                materials[index] = _material(names[index], definitions, contents)
            (position, normal, uv), faces = _weld(corners)
            contents.meshes.append(
                Mesh(
                    positions[position],
                    faces,
                    materials[index],
                    normals=_unit(normals[normal]),
                    uvs=uvs[uv],
                    name=shape.name.strip() or path.stem,
                )
            )
    return contents


def read_obj_mesh(path: Path) -> Mesh:
    """The file's geometry as one mesh, with v flipped to 1 - v. Normals that it lacks are zero."""
    with blaming(path), np.errstate(all="ignore"):
        text = "\n" + read_statements(path) + "\n"
        _check_statements(text, Contents())
        reader = _parse(re.sub(r"\n(?:[og](?=\s)|usemtl).*", "", text), [])
        attributes = reader.GetAttrib()
        positions = np.reshape(attributes.vertices, (-1, 3))
        normals = np.reshape([*attributes.normals, 0, 0, 0], (-1, 3))
        uvs = np.reshape([*attributes.texcoords, 0, 1], (-1, 2)) * (1, -1) + (0, 1)
        counts = (len(positions), len(normals) - 1, len(uvs) - 1)
        for shape in reader.GetShapes():
            for _, corners in _triangles_by_material(shape.mesh, positions, counts):
                (position, normal, uv), faces = _weld(corners)
                normals = _unit(normals[normal])
                return Mesh(
                    positions[position], faces, normals=normals, uvs=uvs[uv], name=path.stem
                )
        raise FileError("it holds no triangles")


def _check_statements(text: str, contents: Contents) -> None:
    for keywords, (arguments, wanted) in _GRAMMAR.items():
        if bad := re.search(rf"\n(?:{keywords})(?=\s)(?!{arguments} *+\n).*", text):
            raise malformed(bad[0], wanted)
    for statement, note in _DROPPED.items():
        if re.search(rf"\n{statement}", text):
            contents.note(note)
    if "\nvn " not in text and re.search(r"\ns +(?:[1-9]|on)", text):
        contents.note("smoothing groups are ignored; without normals the shading is flat")


def _arguments(keyword: str, text: str) -> list[str]:
    """The rest of each line that starts with `keyword`."""
    return [rest.strip() for rest in re.findall(rf"\n{keyword}(.*)", text)]


def _read_libraries(folder: Path, lines: list[str], contents: Contents) -> dict[str, Definition]:
    """The definitions in the files that `mtllib` lines name; the first of each name holds."""
    definitions: dict[str, Definition] = {}
    for line in filter(None, dict.fromkeys(lines)):
        # A line may list several files, and a file's name may hold spaces.
        for reference in re.split(r"(?i)(?<=\.mtl) +", line.replace('"', "")):
            if path := find_file(folder, reference):
                definitions = read_library(path) | definitions
            else:
                contents.note(f"the material library {reference!r} is no file on this disk")
    return definitions


def _material(name: str, definitions: dict[str, Definition], contents: Contents) -> Material:
    if name in definitions:
        return to_material(definitions[name], contents)
    # With no library at all, one warning says it for every material.
    which = f"material {name!r} is" if definitions else "its materials are"
    contents.note(f"{which} defined in no MTL file, and drawn grey")
    return Material(name=name, specular=0.0)


def _parse(text: str, names: list[str]) -> Any:
    """tinyobjloader's reading of the geometry, with each face's material as an index of `names`."""
    # It cuts a name at its first space, so it is given numbers for names.
    numbers = {name: number for number, name in enumerate(names)}
    text = re.sub(r"\nusemtl(.*)", lambda line: f"\nusemtl {numbers[line[1].strip()]}", text)
    library = "".join(f"newmtl {number}\n" for number in numbers.values())
    reader, config = tinyobjloader.ObjReader(), tinyobjloader.ObjReaderConfig()
    config.triangulate = False  # it would cut a concave quad along its outer diagonal
    if not reader.ParseFromString(f"mtllib names{text}", library, config):
        raise FileError("a face, line or point has an index that is zero or out of range")
    return reader


def _triangles_by_material(
    polygons: Any, positions: np.ndarray, counts: tuple[int, int, int]
) -> Iterator[tuple[int, np.ndarray]]:
    """Each material's index and its triangles `[F, 3, 3]`: a position, normal and uv a corner."""
    sizes = np.array(polygons.num_face_vertices, dtype=np.int64)
    if len(sizes) == 0:
        return
    columns = polygons.vertex_indices(), polygons.normal_indices(), polygons.texcoord_indices()
    corners = np.stack(columns, axis=1)
    for keyword, highest, count in zip(("v", "vn", "vt"), corners.max(axis=0), counts):
        if highest >= count:
            raise FileError(f"a face's {keyword} index, {highest + 1}, is out of range 1..{count}")
    triangles = corners[triangulate(positions[corners[:, 0]], sizes)]
    materials = np.repeat(polygons.material_ids, sizes - 2)
    for index in dict.fromkeys(polygons.material_ids):
        yield index, triangles[materials == index]


def _weld(triangles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct corners `[3, V]` of triangles `[F, 3, 3]`, and faces `[F, 3]` into them."""
    corners = triangles.reshape(-1, 3)
    order = np.lexsort(corners.T[::-1])  # np.unique along an axis is many times slower
    ordered = corners[order]
    is_new = np.concatenate([[True], (ordered[1:] != ordered[:-1]).any(axis=1)])
    faces = np.empty(len(corners), np.int64)
    faces[order] = np.cumsum(is_new) - 1
    return ordered[is_new].T, faces.reshape(-1, 3)


def _unit(vectors: np.ndarray) -> np.ndarray:
    """`[V, 3]` at unit length; zero stays zero."""
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-30)
