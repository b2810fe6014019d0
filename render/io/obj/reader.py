"""A Wavefront OBJ file, with its MTL libraries, as a scene."""

import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from stillray.render.io.contents import Contents
from stillray.render.io.corners import rows_by_label
from stillray.render.io.files import blaming, find_file
from stillray.render.io.limits import check_limit
from stillray.render.io.obj.geometry import read_geometry, smooth
from stillray.render.io.obj.library import Definition, read_library
from stillray.render.io.obj.maps import fit_textures
from stillray.render.io.obj.mtl import to_material
from stillray.render.io.obj.statements import Statements
from stillray.render.io.vertex_colors import settle_colors
from stillray.render.scene.materials import Material
from stillray.render.scene.mesh import Mesh

_IDLE = "vp|con|mg|lod|bevel|c_interp|d_interp|ctech|stech|shadow_obj|trace_obj"
_DROPPED = {
    "points and lines": "p|l",
    "free-form curves and surfaces": "curv2?|surf|cstype|deg|bmat|step|parm|trim|hole|scrv|sp|end",
}


def read_obj(path: Path) -> Contents:
    """One mesh for each material of each object or group."""
    contents, statements = Contents(), Statements(path)
    geometry, settings = read_geometry(statements), statements.settings
    _note_unread(statements.others, contents)
    if any((block[:, 6:] < 1).any() for block in statements.rows["v"]):
        contents.note("the alpha of vertex colours is ignored")
    del statements  # its blocks take as much memory as the geometry
    smooth(geometry, settings["s"])
    objects = [name.rpartition("\n")[2] for name in settings["o"].names]
    names = settings["usemtl"].names
    definitions = _read_libraries(path, settings["mtllib"].names[1:], any(names), contents)
    labels = geometry.by_triangle(settings["o"]) * len(names)
    labels += geometry.by_triangle(settings["usemtl"])
    check_limit("mesh instances", len(np.unique(labels)))
    users: dict[str, list[Mesh]] = {}
    for label, rows in rows_by_label(labels):
        contents.meshes.append(geometry.mesh(objects[label // len(names)] or path.stem, rows))
        users.setdefault(names[label % len(names)], []).append(contents.meshes[-1])
    for name, meshes in users.items():
        material = _material(name, definitions, contents, colored=geometry.colors is not None)
        fit_textures(material, meshes, contents)
        for mesh in meshes:
            mesh.material = material
            settle_colors(mesh, contents)
    contents.drop_unused_textures()
    return contents


def read_obj_mesh(path: Path) -> Mesh:
    """The file's geometry as one mesh, with v flipped to 1 - v. Normals that it lacks are zero."""
    with blaming(path), np.errstate(all="ignore"):
        return read_geometry(Statements(path)).mesh(path.stem)


def _note_unread(keywords: Iterable[str], contents: Contents) -> None:
    unknown = []
    for keyword in keywords:
        if kind := next((k for k, words in _DROPPED.items() if re.fullmatch(words, keyword)), None):
            contents.note(f"{kind} are dropped")
        elif not re.fullmatch(_IDLE, keyword):
            unknown.append(repr(keyword[:20]))
    if unknown:
        contents.note(f"unknown statements are ignored, such as {', '.join(unknown[:3])}")


def _read_libraries(
    path: Path, lines: list[str], is_needed: bool, contents: Contents
) -> dict[str, Definition]:
    """The definitions in the files that `mtllib` lines name; the first of each name holds."""
    libraries = []
    for line in lines:
        # A line may list several files, and a file's name may hold spaces.
        for reference in re.split(r"(?i)(?<=\.mtl) +", line.replace('"', "").strip()):
            if library := find_file(path.parent, reference):
                libraries.append(library)
            else:
                contents.note(f"the material library {reference!r} is no file on this disk")
    # People rename the two files together, and the line inside keeps the old name.
    is_lost = not libraries and is_needed
    if is_lost and (library := find_file(path.parent, f"{path.stem}.mtl")):
        contents.note(f"its materials are taken from {library.name!r}, which it does not name")
        libraries.append(library)
    newest_first = reversed(dict.fromkeys(libraries))
    return {name: one for library in newest_first for name, one in read_library(library).items()}


def _material(
    name: str, definitions: dict[str, Definition], contents: Contents, colored: bool
) -> Material:
    """The material of this name. One that is not defined shows the vertices' colours, if any."""
    if name in definitions:
        return to_material(definitions[name], contents)
    if name not in ("", "(null)"):  # the latter is Blender's word for none
        # With no library at all, one warning says it for every material.
        which = f"material {name!r} is" if definitions else "its materials are"
        contents.note(f"{which} defined in no MTL file, and drawn plain")
    return Material(name=name or "default", base_color=[1.0 if colored else 0.8] * 3, specular=0.0)
