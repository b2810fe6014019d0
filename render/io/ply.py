"""A PLY file's polygons as a scene."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from stillray.errors import FileError
from stillray.render.io.contents import Contents
from stillray.render.io.corners import flip_v, rows_by_label, unit, weld
from stillray.render.io.files import blaming
from stillray.render.io.images import levels_of
from stillray.render.io.ply_elements import Element, read_elements
from stillray.render.io.polygons import triangulate
from stillray.render.io.vertex_colors import fractions, linear_colors, settle_colors
from stillray.render.scene.materials import Material
from stillray.render.scene.mesh import Mesh

_UV_NAMES = ("s t", "u v", "texture_u texture_v", "texture_s texture_t")
_COLOR_NAMES = ("red green blue", "diffuse_red diffuse_green diffuse_blue", "r g b")
_INDEX_NAMES = ("vertex_indices", "vertex_index")


def read_ply(path: Path) -> Contents:
    """One Lambertian mesh, or one for each texture that the file's comments name."""
    contents, (elements, comments) = Contents(), read_elements(path)
    mesh, texture_numbers = _mesh(elements, path.stem)
    for name, element in elements.items():
        if element.count and name not in ("vertex", "face", "tristrips"):
            contents.note(f"its {name[:40]!r} element is dropped")
    images = [m[1] for line in comments if (m := re.fullmatch(r"(?i)TextureFile\s+(.+)", line))]
    if not (images and mesh.uvs.any()):
        if images:
            contents.note(f"texture {images[0]!r} is left out, since the mesh has no UVs")
        contents.meshes.append(mesh)
        return contents
    for number, rows in rows_by_label(texture_numbers):
        used, faces = mesh.faces[rows].unique(return_inverse=True)
        kept = {key: getattr(mesh, key) for key in ("vertices", "normals", "uvs", "colors")}
        kept = {key: values[used] for key, values in kept.items() if values is not None}
        part = replace(mesh, faces=faces, **kept)
        if number >= len(images):
            raise FileError(f"a face's texnumber, {number}, is out of range 0..{len(images) - 1}")
        if number >= 0 and (image := contents.find_texture(path.parent, images[number].strip('"'))):
            _paint(part, image, contents)
        contents.meshes.append(part)
    contents.drop_unused_textures()
    return contents


def read_ply_mesh(path: Path) -> Mesh:
    """The file's geometry as one mesh, with v flipped to 1 - v. Normals that it lacks are zero."""
    with blaming(path), np.errstate(all="ignore"):
        return _mesh(read_elements(path)[0], path.stem)[0]


def _paint(mesh: Mesh, image: Path, contents: Contents) -> None:
    """Give a mesh its texture."""
    name = contents.add_texture(image, image.stem, srgb=True)
    textures, mask = {"base_color": name}, contents.add_mask(name)
    if mask and levels_of(contents.textures[mask])[0].any():  # an unused alpha may be all 0
        textures["alpha"] = mask
    mesh.material = Material(name=name, base_color=(1, 1, 1), specular=0.0, textures=textures)
    settle_colors(mesh, contents)


def _mesh(elements: dict[str, Element], name: str) -> tuple[Mesh, np.ndarray]:
    """The triangles, and the number `[F]` of each one's texture."""
    vertex = elements.get("vertex", Element("vertex", 0))
    positions = _columns(vertex, "x y z")
    if positions is None:
        raise FileError("it has no vertices with x, y and z")
    face, indices, sizes = _polygons(elements)
    if (wrong := indices[(indices < 0) | (indices >= vertex.count) | (indices % 1 != 0)]).size:
        raise FileError(f"a face's index, {wrong[0]:.0f}, is out of range 0..{vertex.count - 1}")
    indices, positions = indices.astype(int), positions.astype(float)
    triangles = triangulate(positions, indices, sizes)
    normals, uvs = _columns(vertex, "nx ny nz"), _columns(vertex, *_UV_NAMES)
    attributes: dict[str, Any] = {"vertices": positions, "colors": _colors(vertex)}
    attributes["normals"] = None if normals is None else unit(normals.astype(float))
    attributes["uvs"] = None if uvs is None else flip_v(uvs.astype(float))
    if by_corner := _corner_attributes(face, sizes, colored=attributes["colors"] is not None):
        rows, welded = weld(np.column_stack([indices, *by_corner.values()]))
        attributes = {key: v[indices[rows]] for key, v in attributes.items() if v is not None}
        attributes |= {key: values[rows] for key, values in by_corner.items()}
        indices = welded
    colors = attributes.get("colors")
    material = Material(name="default", specular=0.0)
    if colors is not None:
        material = replace(material, base_color=(1, 1, 1), blend=bool((colors[:, 3:] < 1).any()))
    numbers = _columns(face, "texnumber")
    numbers = np.zeros(len(sizes), int) if numbers is None else numbers[:, 0].astype(int)
    mesh = Mesh(faces=indices[triangles], material=material, name=name, **attributes)
    return mesh, np.repeat(numbers, sizes - 2)


def _columns(element: Element, *choices: str) -> np.ndarray | None:
    """`[N, K]` of the first choice of K property names that the element has, none being a list."""
    for names in map(str.split, choices):
        if all(name in element.columns and name not in element.sizes for name in names):
            return np.stack([element.columns[name] for name in names], axis=1)
    return None


def _polygons(elements: dict[str, Element]) -> tuple[Element, np.ndarray, np.ndarray]:
    """The faces' table, the vertex of each corner `[N]`, and each polygon's corner count `[P]`."""
    for kind in ("face", "tristrips"):
        if kind not in elements or not elements[kind].count:
            continue
        table = elements[kind]
        key = next((key for key in _INDEX_NAMES if key in table.sizes), None)
        if key is None:
            raise FileError(f"its {kind} element has no list called vertex_indices")
        indices, sizes = table.columns[key], table.sizes[key]
        if kind == "tristrips":
            triangles = _unstrip(np.insert(indices.astype(int), np.cumsum(sizes), -1))
            return Element(kind, 0), triangles.ravel(), np.full(len(triangles), 3)
        if sizes.min() < 3:
            raise FileError(f"face {sizes.argmin()} has {sizes.min()} corners; it needs 3 or more")
        return table, indices, sizes
    raise FileError("it is a point cloud: it has no faces")


def _unstrip(indices: np.ndarray) -> np.ndarray:
    """The triangles `[F, 3]` of strips that each end in -1."""
    places = np.arange(len(indices))
    is_odd = (places - np.maximum.accumulate(np.where(indices == -1, places, -1)))[:-2] % 2 == 0
    first, second, third = indices[:-2], indices[1:-1], indices[2:]
    triangles = np.stack([np.where(is_odd, second, first), np.where(is_odd, first, second), third])
    triangles = triangles.T[(triangles != -1).all(axis=0)]
    if not len(triangles):
        raise FileError("its strips hold no triangles")
    return triangles


def _corner_attributes(face: Element, sizes: np.ndarray, colored: bool) -> dict[str, np.ndarray]:
    """The UVs and, unless the vertices are `colored`, the colours that faces give their corners."""
    attributes = {}
    if "texcoord" in face.sizes and face.sizes["texcoord"].any():
        given = face.sizes["texcoord"] > 0
        if (face.sizes["texcoord"] != 2 * sizes)[given].any():
            raise FileError("a face's texcoord list must hold two numbers a corner")
        uvs = attributes["uvs"] = np.zeros((sizes.sum(), 2))
        uvs[np.repeat(given, sizes)] = flip_v(face.columns["texcoord"].reshape(-1, 2))
    if not colored and (colors := _colors(face)) is not None:
        attributes["colors"] = np.repeat(colors, sizes, axis=0)
    return attributes


def _colors(element: Element) -> np.ndarray | None:
    """Linear RGB `[N, 3]`, or RGBA. Integers are sRGB; floats are linear, unless they reach 255."""
    stored = _columns(element, *_COLOR_NAMES)
    if stored is None:
        return None
    is_linear = stored.dtype.kind == "f" and np.array_equal(fractions(stored), stored)
    colors = stored if is_linear else linear_colors(stored)
    alpha = _columns(element, "alpha", "diffuse_alpha", "a")
    # Scanners that have no use for alpha write 0 all over.
    return colors if alpha is None or not alpha.any() else np.hstack([colors, fractions(alpha)])
