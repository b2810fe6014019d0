"""A scene's cameras and punctual lights as glTF nodes."""

import math
from typing import Any

import numpy as np
from torch import Tensor

from stillray.errors import ArgumentError
from stillray.render.checks import check_finite
from stillray.render.io.glb.document import Document, Json
from stillray.render.io.gltf.extras import as_extras
from stillray.render.scene.camera import Camera, checked
from stillray.render.scene.lights import Lights
from stillray.render.scene.scene import Scene

_LIGHTS = "KHR_lights_punctual"
_NEAREST = 1e-4  # of the farthest vertex's distance; other viewers need planes to clip at
_WIDEST_CONE, _NO_CONE = 90.0, 180.0
_LEAST_RAMP = 1e-6  # radians; glTF's inner angle is strictly the smaller


def write_cameras(document: Document, scene: Scene) -> list[Json]:
    """A node for each camera of each batch."""
    corners = np.stack([bound.float().numpy(force=True) for bound in scene.vertices.aminmax(dim=0)])
    nodes = []
    for index, batch in enumerate(scene.cameras):
        batch = checked(batch, f"scene.cameras[{index}]").to("cpu")
        for camera in (batch[row] for row in range(len(batch))):
            _, up, back, eye = camera.to_world[0, :3].T.numpy(force=True)
            reach = float(np.linalg.norm(np.abs(corners - eye).max(axis=0))) or 1.0
            lens = document.add("cameras", _lens(camera, reach))
            nodes.append({"camera": lens} | _placed(eye, -back, up))
    return nodes


def _lens(camera: Camera, reach: float) -> Json:
    """`reach` is how far away the scene ends, in metres."""
    if half := float(camera.ortho_height) / 2:
        kind, lens = "orthographic", {"xmag": half, "ymag": half, "znear": 0, "zfar": 2 * reach}
    else:
        kind, lens = "perspective", {"yfov": math.radians(camera.fov_y), "znear": _NEAREST * reach}
    extras: Json = {"shift": camera.shift[0].tolist()} if camera.shift.any() else {}
    if camera.pixel_aspect != 1:
        extras["pixel_aspect"] = float(camera.pixel_aspect)
    return {"type": kind, kind: lens} | as_extras(extras)


def write_lights(document: Document, lights: Lights) -> list[Json]:
    """A node for each light."""
    columns = {}
    for key, values in vars(lights).items():
        if isinstance(values, Tensor):
            check_finite(f"scene.lights.{key}", values.clamp(max=0) if key == "reach" else values)
            columns[key] = values.double().numpy(force=True)
    entries, nodes = [], []
    for index in range(len(lights)):
        row = {key: values[index] for key, values in columns.items()}
        entries.append(_light(row, document, f"light {index}"))
        ahead = (0, 0, -1) if entries[-1]["type"] == "point" else row["direction"]
        if not np.any(ahead):
            raise ArgumentError(f"scene.lights.direction must not be zero, as light {index}'s is")
        up = np.eye(3)[np.abs(ahead).argmin()]
        node = document.extended({_LIGHTS: {"light": index}})
        nodes.append(node | _placed(row["position"], np.array(ahead), up))
    if entries:
        document.root |= document.extended({_LIGHTS: {"lights": entries}})
    return nodes


def _light(row: dict[str, Any], document: Document, label: str) -> Json:
    rgb = row["intensity"].clip(min=0)
    light = {"color": (rgb / (rgb.max() or 1)).tolist(), "intensity": float(rgb.max())}
    light |= as_extras({"size": float(row["size"])} if row["size"] > 0 else {})
    if 0 < row["reach"] < math.inf and not row["is_sun"]:
        light["range"] = float(row["reach"])
    if row["is_sun"] or row["inner_angle"] >= _NO_CONE:
        return {"type": "directional" if row["is_sun"] else "point"} | light
    if row["outer_angle"] > _WIDEST_CONE:
        document.note(f"{label}: its outer_angle is narrowed to glTF's {_WIDEST_CONE:g} degrees")
    outer = max(math.radians(min(row["outer_angle"], _WIDEST_CONE)), _LEAST_RAMP)
    inner = min(max(math.radians(row["inner_angle"]), 0), outer - _LEAST_RAMP)
    return {"type": "spot", "spot": {"innerConeAngle": inner, "outerConeAngle": outer}} | light


def _placed(eye: np.ndarray, ahead: np.ndarray, up: np.ndarray) -> Json:
    """The fields of a node whose -Z points `ahead`."""
    matrix = Camera.look_at((0, 0, 0), ahead, up).to_world[0].double().numpy()
    matrix[:3, 3] = eye
    return {} if (matrix == np.eye(4)).all() else {"matrix": matrix.ravel(order="F").tolist()}
