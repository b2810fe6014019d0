"""A glTF primitive as a mesh in its own frame, with its joints and morph targets."""

from itertools import count, takewhile

import numpy as np
import torch

from stillray.render.io.contents import Contents
from stillray.render.io.gltf.accessors import as_float32, read_floats
from stillray.render.io.gltf.entry import Entry
from stillray.render.io.gltf.materials import Finish
from stillray.render.io.gltf.primitives import Primitive
from stillray.render.scene.binding import Influences, Targets
from stillray.render.scene.materials import NORMAL_SLOTS
from stillray.render.scene.mesh import Mesh

_MORPHED = {"POSITION": "positions", "NORMAL": "normals", "TANGENT": "tangents"}


def read_mesh(primitive: Primitive, finish: Finish, contents: Contents) -> Mesh:
    """The mesh, with those optional attributes that change its picture, since each costs time."""
    material, normals = finish.material, primitive.floats("NORMAL", "VEC3")
    uvs = [primitive.floats(f"TEXCOORD_{index}", "VEC2") for index in finish.texcoords]
    for slot in material.textures:
        uv_set = material.mappings[slot].uv_set if slot in material.mappings else 0
        if uvs[uv_set] is None:
            cause = f"a mesh lacks TEXCOORD_{finish.texcoords[uv_set]}"
            contents.note(f"material {material.name!r}: {cause}, so (0, 0) is used")
    is_oriented = material.anisotropy > 0 or any(slot in material.textures for slot in NORMAL_SLOTS)
    return Mesh(
        torch.from_numpy(primitive.floats("POSITION", "VEC3")),
        torch.from_numpy(primitive.faces),
        material,
        normals=normals,
        uvs=uvs[0],
        second_uvs=uvs[1] if len(uvs) > 1 else None,
        colors=_read_colors(primitive, finish.uses_alpha),
        tangents=primitive.floats("TANGENT", "VEC4")
        if is_oriented and normals is not None
        else None,
    )


def joint_sets(primitive: Entry) -> list[int]:
    """The n of each `JOINTS_n`."""
    attributes = primitive.child("attributes")
    return list(takewhile(lambda index: f"JOINTS_{index}" in attributes, count()))


def read_influences(primitive: Primitive) -> Influences:
    """The joints and weights of all the sets, of which there must be one or more."""
    joints, weights = [], []
    for index in joint_sets(primitive.entry):
        joints.append(primitive.stored(f"JOINTS_{index}", "VEC4"))
        weights.append(as_float32(primitive.stored(f"WEIGHTS_{index}", "VEC4"), normalized=True))
    return Influences(np.hstack(joints), np.hstack(weights))


def read_targets(primitive: Primitive, mesh: Mesh, contents: Contents) -> Targets:
    """The morph targets, for the attributes that the mesh has."""
    file, targets = primitive.file, primitive.entry.children("targets")
    has = {"POSITION": True, "NORMAL": mesh.normals.any(), "TANGENT": mesh.tangents is not None}
    offsets = {}
    for name in dict.fromkeys(name for target in targets for name in target.fields):
        if name not in _MORPHED:
            contents.note(f"morph targets of {name} are ignored")
        elif has[name]:
            table = np.zeros((len(targets), len(primitive.rows), 3), np.float32)
            for row, target in zip(table, targets):
                if name in target:
                    accessor = file.follow(target, name, "accessors")
                    row[:] = read_floats(file, accessor, "VEC3", primitive.rows)
            offsets[_MORPHED[name]] = table
    return Targets(**offsets)


def _read_colors(primitive: Primitive, uses_alpha: bool) -> np.ndarray | None:
    """`[V, 3]` or `[V, 4]`; None if they are all white."""
    if "COLOR_0" not in primitive.attributes:
        return None
    kind = primitive.accessor("COLOR_0").choice("type", ("VEC3", "VEC4"))
    colors = as_float32(primitive.stored("COLOR_0", kind), normalized=True)
    colors = colors[:, : 4 if uses_alpha else 3].clip(0, 1)
    return None if (colors == 1).all() else colors
