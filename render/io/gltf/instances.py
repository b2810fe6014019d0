"""`EXT_mesh_gpu_instancing`: many copies of a node's mesh."""

from typing import Any

import numpy as np
import torch

from stillray.errors import FileError
from stillray.render.io.contents import Contents
from stillray.render.io.gltf.accessors import read_floats
from stillray.render.io.gltf.container import Container
from stillray.render.io.gltf.entry import Entry
from stillray.render.scene.mesh import Mesh, handedness, transform

_DEFAULTS = {"TRANSLATION": (0, 0, 0), "ROTATION": (0, 0, 0, 1), "SCALE": (1, 1, 1)}


def count_instances(file: Container, node: Entry, contents: Contents) -> int | None:
    """How many copies a node declares; None if it is a plain node."""
    attributes = _attributes(node)
    counts = {file.follow(attributes, key, "accessors").count("count") for key in attributes.fields}
    if len(counts) > 1:
        raise FileError(f"{attributes.where} must all have one count, not {sorted(counts)}")
    for key in attributes.fields:
        if key not in _DEFAULTS:
            contents.note(f"the instances' attribute {key} is ignored")
    if counts and "skin" in node:
        contents.note("a skinned mesh is drawn once, whatever EXT_mesh_gpu_instancing says")
        return None
    return counts.pop() if counts else None


def read_instances(file: Container, node: Entry, count: int) -> np.ndarray:
    """`[count, 4, 4]`, float32, from each copy's frame to the node's."""
    attributes, parts = _attributes(node), []
    for key, default in _DEFAULTS.items():
        values = np.array([default], np.float32)
        if key in attributes:
            accessor = file.follow(attributes, key, "accessors")
            values = read_floats(file, accessor, f"VEC{len(default)}")
        if not np.isfinite(values).all():
            raise FileError(f"the instances' {key} holds a NaN or an infinity")
        parts.append(values[:, None])
    translation, rotation, scale = parts
    if not rotation.any(axis=2).all():
        raise FileError("an instance's ROTATION is zero, which is no rotation")
    rotation = rotation / np.linalg.norm(rotation, axis=2, keepdims=True)
    axis, axes = rotation[..., :3], np.eye(3, dtype=np.float32)
    turned = axes + 2 * np.cross(axis, np.cross(axis, axes) + rotation[..., 3:] * axes)
    matrices = np.tile(np.eye(4, dtype=np.float32), (count, 1, 1))
    matrices[:, :3, :3], matrices[:, :3, 3] = turned.swapaxes(1, 2) * scale, translation[:, 0]
    return matrices


def repeat_mesh(mesh: Mesh, matrices: np.ndarray) -> Mesh:
    """One mesh of a copy under each of `matrices` `[N, 4, 4]`. Mirrored ones keep their front."""
    affine, count = torch.from_numpy(matrices[:, :3]), len(matrices)
    moved = torch.vmap(lambda one: transform(one, mesh.vertices, mesh.normals, mesh.tangents))
    arrays: dict[str, Any] = {key: values.flatten(0, 1) for key, values in moved(affine).items()}
    for key in ("uvs", "second_uvs", "colors"):
        if (values := getattr(mesh, key)) is not None:
            arrays[key] = values.repeat(count, 1)
    faces = torch.where(handedness(affine)[..., None] < 0, mesh.faces.flip(1), mesh.faces)
    faces += torch.arange(count, dtype=torch.int32)[:, None, None] * len(mesh.vertices)
    return Mesh(faces=faces.flatten(0, 1), material=mesh.material, **arrays)


def _attributes(node: Entry) -> Entry:
    return node.extension("EXT_mesh_gpu_instancing").child("attributes")
