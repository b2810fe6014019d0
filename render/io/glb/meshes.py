"""A scene's objects as glTF nodes, with a primitive for each of an object's materials."""

import numpy as np

from stillray.render.checks import check_finite
from stillray.render.io.glb.document import Document, Json
from stillray.render.scene.scene import Scene
from stillray.render.scene.tracks import unit

Attributes = dict[str, np.ndarray]
"""`[V, C]` by glTF's name."""

_NAMES = {
    "vertices": "POSITION",
    "normals": "NORMAL",
    "uvs": "TEXCOORD_0",
    "second_uvs": "TEXCOORD_1",
    "colors": "COLOR_0",
    "tangents": "TANGENT",
}
_SHORTEST = 1e-6  # a normal or tangent below this is none, as in shading


def write_objects(document: Document, scene: Scene, materials: dict[int, int]) -> list[Json]:
    """The nodes of the objects that have triangles. `materials` maps rows to the file's indices."""
    attributes = {}
    for key, name in _NAMES.items():
        if (values := getattr(scene, key)) is not None:
            check_finite(f"scene.{key}", values)
            attributes[name] = values.float().numpy(force=True)
    faces, count = scene.faces.numpy(force=True), len(scene.materials)
    keys = (scene.object_ids.long() * count + scene.material_ids).numpy(force=True)
    order = np.argsort(keys, kind="stable")
    distinct, starts = np.unique(keys[order], return_index=True)
    is_grained = (scene.materials.anisotropy > 0).tolist()
    primitives: dict[int, list[Json]] = {}
    for key, rows in zip(distinct.tolist(), np.split(order, starts[1:])):
        index, material = divmod(key, count)
        own, corners = _used(attributes, faces[rows])
        _drop_idle(own, bool(scene.materials.textures[material]) or is_grained[material])
        _fit_ranges(own, document, f"object {scene.object_names[index]!r}")
        primitive = _primitive(document, *_with_unit_normals(own, corners))
        primitives.setdefault(index, []).append(primitive | {"material": materials[material]})
    nodes = []
    for index, parts in primitives.items():
        name = str(scene.object_names[index])
        mesh = document.add("meshes", {"name": name, "primitives": parts})
        nodes.append({"name": name, "mesh": mesh})
    return nodes


def _used(attributes: Attributes, faces: np.ndarray) -> tuple[Attributes, np.ndarray]:
    """Copies of the vertices that faces `[F, 3]` use, in their order, and the faces among those."""
    rows, corners = np.unique(faces, return_inverse=True)
    return {name: values[rows] for name, values in attributes.items()}, corners.reshape(-1, 3)


def _drop_idle(own: Attributes, needs_uvs: bool) -> None:
    """Leave out what these vertices hold only because others in the scene do."""
    if "COLOR_0" in own and (own["COLOR_0"] == 1).all():
        del own["COLOR_0"]
    if "TANGENT" in own and not _is_given(own["TANGENT"]).any():
        del own["TANGENT"]
    for name in ("TEXCOORD_1", "TEXCOORD_0"):
        if needs_uvs or (name in own and own[name].any()):
            break
        own.pop(name, None)


def _fit_ranges(own: Attributes, document: Document, label: str) -> None:
    """glTF's colours lie in 0..1, and its tangents are all of unit length."""
    if (colors := own.get("COLOR_0")) is not None:
        if (colors > 1).any():
            document.note(f"{label}: vertex colours above 1 are clamped")
        own["COLOR_0"] = colors.clip(0, 1)
    if (tangents := own.pop("TANGENT", None)) is not None:
        if _is_given(tangents).all():
            sides = np.where(tangents[:, 3:] < 0, -1, 1)
            own["TANGENT"] = np.hstack([unit(tangents[:, :3]), sides])
        else:
            document.note(f"{label}: its tangents are dropped, since only some vertices have one")


def _with_unit_normals(own: Attributes, faces: np.ndarray) -> tuple[Attributes, np.ndarray]:
    """No normals if all is flat. Else a flat corner becomes a vertex with its face's normal."""
    flat = ~_is_given(own["NORMAL"])[faces]
    if flat.all() and "TANGENT" not in own:  # glTF ignores tangents without normals
        return {name: values for name, values in own.items() if name != "NORMAL"}, faces
    if flat.any():
        a, b, c = own["POSITION"][faces[flat.nonzero()[0]]].astype(float).transpose(1, 0, 2)
        facing = np.cross(b - a, c - a)
        facing[~facing.any(axis=1)] = 0, 0, 1  # no ray meets a triangle without area
        count, faces = len(own["NORMAL"]), faces.copy()
        own = {name: np.vstack([values, values[faces[flat]]]) for name, values in own.items()}
        own["NORMAL"][count:] = facing / np.linalg.norm(facing, axis=1, keepdims=True)
        faces[flat] = count + np.arange(len(facing))
        own, faces = _used(own, faces)
    return own | {"NORMAL": unit(own["NORMAL"])}, faces


def _is_given(vectors: np.ndarray) -> np.ndarray:
    return np.linalg.norm(vectors[:, :3], axis=1) > _SHORTEST


def _primitive(document: Document, own: Attributes, faces: np.ndarray) -> Json:
    accessors = {
        name: document.accessor(values.astype(np.float32), bounded=name == "POSITION")
        for name, values in own.items()
    }
    return {"attributes": accessors, "indices": document.accessor(faces.astype(np.uint32).ravel())}
