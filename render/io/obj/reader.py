"""A Wavefront OBJ file, with its MTL libraries, as a scene."""

import re
from pathlib import Path

import numpy as np

from stillray.render.io.contents import Contents
from stillray.render.io.corners import rows_by_label
from stillray.render.io.files import blaming, find_file
from stillray.render.io.limits import check_limit
from stillray.render.io.obj.geometry import in_force, read_geometry
from stillray.render.io.obj.library import Definition, read_library
from stillray.render.io.obj.maps import fit_textures
from stillray.render.io.obj.mtl import to_material
from stillray.render.io.obj.text import as_statements, read_text
from stillray.render.io.vertex_colors import settle_colors
from stillray.render.scene.materials import Material
from stillray.render.scene.mesh import Mesh

_READ = "v|vn|vt|f|o|g|s|usemtl|mtllib"
_IDLE = "vp|con|mg|lod|bevel|c_interp|d_interp|ctech|stech|shadow_obj|trace_obj"
_DROPPED = {
    "points and lines": "p|l",
    "free-form curves and surfaces": "curv2?|surf|cstype|deg|bmat|step|parm|trim|hole|scrv|sp|end",
}


def read_obj(path: Path) -> Contents:
    """One mesh for each material of each object or group."""
    contents, statements = Contents(), as_statements(read_text(path))
    geometry = read_geometry(statements)
    _note_unread(statements, contents)
    objects, object_numbers = in_force("o|g", statements)
    names, name_numbers = in_force("usemtl", statements)
    definitions = _read_libraries(path, statements, contents)
    labels = object_numbers * len(names) + name_numbers
    check_limit("mesh instances", len(np.unique(labels)))
    users: dict[str, list[Mesh]] = {}
    for label, rows in rows_by_label(labels[geometry.polygons]):
        contents.meshes.append(geometry.mesh(objects[label // len(names)] or path.stem, rows))
        users.setdefault(names[label % len(names)], []).append(contents.meshes[-1])
    for name, meshes in users.items():
        material = _material(name, definitions, contents, colored=geometry.colors is not None)
        fit_textures(material, meshes, contents)
        for mesh in meshes:
            mesh.material = material
            settle_colors(mesh, contents)
    used = {name for meshes in users.values() for name in meshes[0].material.textures.values()}
    contents.textures = {name: image for name, image in contents.textures.items() if name in used}
    return contents


def read_obj_mesh(path: Path) -> Mesh:
    """The file's geometry as one mesh, with v flipped to 1 - v. Normals that it lacks are zero."""
    with blaming(path), np.errstate(all="ignore"):
        # Whoever asks for the geometry alone has their own rule for smoothing.
        return read_geometry(re.sub(r"\ns .*", "", as_statements(read_text(path)))).mesh(path.stem)


def _note_unread(statements: str, contents: Contents) -> None:
    unknown = []
    for keyword in dict.fromkeys(re.findall(rf"\n(?!(?:{_READ}|{_IDLE})\s)(\S+)", statements)):
        if kind := next((k for k, words in _DROPPED.items() if re.fullmatch(words, keyword)), None):
            contents.note(f"{kind} are dropped")
        else:
            unknown.append(repr(keyword[:20]))
    if unknown:
        contents.note(f"unknown statements are ignored, such as {', '.join(unknown[:3])}")


def _read_libraries(path: Path, statements: str, contents: Contents) -> dict[str, Definition]:
    """The definitions in the files that `mtllib` lines name; the first of each name holds."""
    libraries = []
    for line in dict.fromkeys(re.findall(r"\nmtllib +(\S.*)", statements)):
        # A line may list several files, and a file's name may hold spaces.
        for reference in re.split(r"(?i)(?<=\.mtl) +", line.replace('"', "").strip()):
            if library := find_file(path.parent, reference):
                libraries.append(library)
            else:
                contents.note(f"the material library {reference!r} is no file on this disk")
    # People rename the two files together, and the line inside keeps the old name.
    is_lost = not libraries and "\nusemtl " in statements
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
