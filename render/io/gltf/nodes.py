"""glTF's node hierarchy, and the cameras and lights that hang in it."""

import math

import numpy as np

from stillray.errors import FileError
from stillray.render.io.contents import Contents
from stillray.render.io.files import blaming
from stillray.render.io.gltf.entry import Entry
from stillray.render.scene.camera import Camera
from stillray.render.scene.lights import Light, PointLight, SpotLight, SunLight


def place_nodes(root: Entry) -> dict[Entry, np.ndarray]:
    """The default scene's nodes, parents first, each with its `[4, 4]` matrix to the world."""
    nodes = root.children("nodes")
    placed: dict[Entry, np.ndarray] = {}
    waiting = [(node, np.eye(4)) for node in reversed(_top_nodes(root))]
    while waiting:
        node, parent = waiting.pop()
        if node in placed:
            raise FileError(f"{node.where} lies on a cycle or has two parents")
        placed[node] = parent @ _local_matrix(node)
        waiting += [(child, placed[node]) for child in reversed(node.targets("children", nodes))]
    if not root.children("scenes") and len(placed) < len(nodes):
        raise FileError("its nodes form a cycle")
    return placed


def read_camera(entry: Entry, to_world: np.ndarray, contents: Contents) -> Camera | None:
    """A perspective camera at a node; None for an orthographic one."""
    if entry.choice("type", ("perspective", "orthographic")) == "orthographic":
        contents.note("orthographic cameras are dropped")
        return None
    fov_y = math.degrees(entry.child("perspective").number("yfov"))
    # Scaled parents may shear or mirror the axes, and a camera takes on neither.
    back = to_world[:3, 2]
    right = np.cross(to_world[:3, 1], back)
    axes = np.stack([right, np.cross(back, right), back], axis=1)
    pose = to_world.copy()
    pose[:3, :3] = axes / np.linalg.norm(axes, axis=0)
    with blaming(entry.where):
        return Camera.from_matrix(pose, fov_y)


def read_light(entry: Entry, to_world: np.ndarray, contents: Contents) -> Light:
    """A punctual light at a node. A radiance of 1 is 1 cd/m², so candela and lux carry over."""
    kind = entry.choice("type", ("point", "spot", "directional"))
    strength = entry.number("intensity", 1) * np.array(entry.numbers("color", (1, 1, 1)))
    position, direction = to_world[:3, 3], -to_world[:3, 2] / np.linalg.norm(to_world[:3, 2])
    if kind == "directional":
        return SunLight(direction=direction, irradiance=strength)
    if "range" in entry:
        contents.note("the range of lights is ignored; they fall off with the square of distance")
    if kind == "point":
        return PointLight(position=position, intensity=strength)
    spot = entry.child("spot")
    return SpotLight(
        position=position,
        direction=direction,
        intensity=strength,
        inner_angle=math.degrees(spot.number("innerConeAngle", 0)),
        outer_angle=math.degrees(spot.number("outerConeAngle", math.pi / 4)),
    )


def _top_nodes(root: Entry) -> list[Entry]:
    """The default scene's nodes, else the first scene's, else all that have no parent."""
    nodes, scenes = root.children("nodes"), root.children("scenes")
    if scenes:
        scene = root.target("scene", scenes) if "scene" in root else scenes[0]
        return scene.targets("nodes", nodes)
    children = {child for node in nodes for child in node.targets("children", nodes)}
    return [node for node in nodes if node not in children]


def _local_matrix(node: Entry) -> np.ndarray:
    """`[4, 4]`, from the node's space to its parent's."""
    if "matrix" in node:
        return np.reshape(node.numbers("matrix", [0] * 16), (4, 4), order="F")
    matrix = np.eye(4)
    matrix[:3, :3] = _rotation(node) * node.numbers("scale", (1, 1, 1))
    matrix[:3, 3] = node.numbers("translation", (0, 0, 0))
    return matrix


def _rotation(node: Entry) -> np.ndarray:
    """`[3, 3]` from the node's quaternion, whose length rounding may have changed."""
    quaternion = node.numbers("rotation", (0, 0, 0, 1))
    length = math.hypot(*quaternion)
    if length == 0:
        raise FileError(f"{node.where}.rotation is zero, which is no rotation")
    x, y, z, w = (value / length for value in quaternion)
    cross = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
    return np.eye(3) + 2 * w * cross + 2 * cross @ cross
