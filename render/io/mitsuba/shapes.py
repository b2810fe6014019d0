"""Shapes, groups of shapes and their instances as meshes in world space."""

import copy
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from stillray.errors import ArgumentError
from stillray.render.io.contents import Contents
from stillray.render.io.corners import flip_v
from stillray.render.io.limits import check_limit
from stillray.render.io.mitsuba.document import Document
from stillray.render.io.mitsuba.materials import Surfaces
from stillray.render.io.mitsuba.plugin import Plugin
from stillray.render.io.mitsuba.primitives import PRIMITIVES, area_vectors
from stillray.render.io.mitsuba.values import affine, axes_around
from stillray.render.io.normals import smooth_normals
from stillray.render.io.obj.reader import read_obj_mesh
from stillray.render.io.ply import read_ply_mesh
from stillray.render.scene.materials import Material
from stillray.render.scene.mesh import Mesh

_FILES = {"obj": read_obj_mesh, "ply": read_ply_mesh}


@dataclass(eq=False)
class _Part:
    """A shape, and its geometry before it is placed, which other shapes may share."""

    shape: Plugin
    source: Mesh
    material: Material


class Shapes:
    """Reads each mesh file once, and counts all triangles before it places any."""

    def __init__(self, document: Document, surfaces: Surfaces, contents: Contents) -> None:
        self._document, self._surfaces, self._contents = document, surfaces, contents
        self._sources: dict[tuple[str, Path | None], Mesh] = {}
        self._parts: dict[Plugin, list[_Part]] = {}

    def meshes(self) -> list[Mesh]:
        """One mesh for each shape, and for each shape of each instance."""
        shapes = [one for one in self._document.scene.children("shape") if one.kind != "shapegroup"]
        drawn = [(one, _group_of(one) if one.kind == "instance" else one) for one in shapes]
        self._check_size([target for _, target in drawn])
        parts = (part for listed in self._parts.values() for part in listed)
        placed = {part: _placed(part) for part in dict.fromkeys(parts)}
        return [
            _moved(placed[part], shape.transform(), shape) if shape is not target else placed[part]
            for shape, target in drawn
            for part in self._parts[target]
        ]

    def _check_size(self, targets: list[Plugin]) -> None:
        sizes: dict[Plugin, np.ndarray] = {}
        total = np.zeros(3, np.int64)
        for target in targets:
            if target not in sizes:
                sources = [part.source for part in self._parts_of(target)]
                rows = [(1, len(one.faces), len(one.vertices)) for one in sources]
                sizes[target] = np.array(rows, np.int64).reshape(-1, 3).sum(axis=0)
            total += sizes[target]
        for what, count in zip(("mesh instances", "triangles", "vertices"), total):
            check_limit(what, int(count))

    def _parts_of(self, shape: Plugin) -> list[_Part]:
        if shape in self._parts:
            return self._parts[shape]
        parts = []
        if shape.kind == "shapegroup":
            for member in shape.children("shape"):
                if member.kind in ("shapegroup", "instance"):
                    raise member.error("a shapegroup cannot hold groups or instances")
                parts += self._parts_of(member)
        elif shape.kind not in _FILES and shape.kind not in PRIMITIVES:
            self._contents.note(f"{shape}s are dropped")
        elif float((material := self._surfaces.of(shape)).alpha) > 0:
            shape.skip("silhouette_sampling_weight")
            parts = [_Part(shape, self._source(shape), material)]
        else:  # no ray would ever stop at it
            shape.skip(*shape.properties)
        self._parts[shape] = parts
        return parts

    def _source(self, shape: Plugin) -> Mesh:
        path = None
        if shape.kind in _FILES and not (path := self._document.find(shape.text("filename"))):
            raise shape.error(f"{shape.text('filename')!r} is no file on this disk")
        if (shape.kind, path) not in self._sources:
            mesh = _FILES[shape.kind](path) if path else PRIMITIVES[shape.kind]()
            self._sources[shape.kind, path] = mesh
        return self._sources[shape.kind, path]


def _group_of(instance: Plugin) -> Plugin:
    group = instance.child("shape")
    if group is None or group.kind != "shapegroup":
        raise instance.error("it must refer to a shapegroup")
    instance.transform()  # it counts as read even if the group is empty
    return group


def _placed(part: _Part) -> Mesh:
    """The part under its own transform, facing the way that it does in Mitsuba."""
    shape, to_world = part.shape, part.shape.transform() @ _local_frame(part.shape)
    mesh, mirrored = _moved(part.source, to_world, shape), np.linalg.det(to_world) < 0
    mesh.material, mesh.colors = part.material, None
    mesh.name = shape.id or part.source.name or shape.kind
    flat = shape.flag("face_normals")
    if shape.kind in _FILES:
        _finish_file_mesh(mesh, shape, flat, mirrored)
    elif mirrored and (shape.kind == "sphere" or flat):
        _turn_over(mesh)
    if shape.flag("flip_normals"):
        _turn_over(mesh)
    if "normal" in part.material.textures:
        _add_tangents(mesh)
    return mesh


def _finish_file_mesh(mesh: Mesh, shape: Plugin, flat: bool, mirrored: bool) -> None:
    """Mitsuba's front is the side of the normals, or without any, that of the moved winding."""
    if flat or not mesh.normals.any():
        mesh.faces = mesh.faces.flip(1) if mirrored else mesh.faces
        mesh.normals = mesh.normals * 0 if flat else smooth_normals(mesh.vertices, mesh.faces)
    else:
        faces = mesh.faces.numpy()
        facing = area_vectors(mesh.vertices.numpy(), faces) * mesh.normals.numpy()[faces[:, 0]]
        mesh.faces = mesh.faces.flip(1) if facing.sum() < 0 else mesh.faces
    # Our readers flip v in both formats; Mitsuba, by default, only in OBJ.
    if not shape.flag("flip_tex_coords", shape.kind == "obj"):
        mesh.uvs = torch.from_numpy(flip_v(mesh.uvs.numpy())).float()


def _local_frame(shape: Plugin) -> np.ndarray:
    """`[4, 4]` from the unit sphere or cylinder to the one that the properties describe."""
    if shape.kind == "sphere":
        return affine(np.eye(3) * shape.positive("radius", 1), shape.vector("center", (0, 0, 0)))
    if shape.kind != "cylinder":
        return np.eye(4)
    start, radius = shape.vector("p0", (0, 0, 0)), shape.positive("radius", 1)
    along = shape.vector("p1", (0, 0, 1)) - start
    if (length := np.linalg.norm(along)) == 0:
        raise shape.error("p0 and p1 are the same point")
    return affine(axes_around(along / length) * (radius, radius, length), start)


def _moved(mesh: Mesh, matrix: np.ndarray, shape: Plugin) -> Mesh:
    try:
        return mesh.transformed(matrix)
    except ArgumentError as error:
        raise shape.error("its transform moves it to infinity") from error


def _turn_over(mesh: Mesh) -> None:
    mesh.faces, mesh.normals = mesh.faces.flip(1), -mesh.normals


def _add_tangents(mesh: Mesh) -> None:
    """Mitsuba's normal maps have green along normal x dp/du, whichever way v runs."""
    corners, source = mesh.faces.long(), copy.copy(mesh)
    edges = source.vertices[corners[:, 1:]] - source.vertices[corners[:, :1]]
    du, dv = (source.uvs[corners[:, 1:]] - source.uvs[corners[:, :1]]).unbind(2)
    side = (du[:, :1] * dv[:, 1:] - du[:, 1:] * dv[:, :1]).sign()
    along_u = (edges[:, 0] * dv[:, 1:] - edges[:, 1] * dv[:, :1]) * side
    tangents = torch.column_stack([torch.nn.functional.normalize(along_u, eps=1e-30), side.abs()])
    for key in ("vertices", "normals", "uvs"):
        setattr(mesh, key, getattr(source, key)[corners.flatten()])
    mesh.faces = torch.arange(corners.numel(), dtype=torch.int32).view(-1, 3)
    mesh.tangents = tangents.repeat_interleave(3, dim=0)
