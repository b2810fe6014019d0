"""A glTF 2.0 or GLB file as a scene."""

from typing import Any

from stillray.render.io.contents import Contents
from stillray.render.io.files import blaming
from stillray.render.io.gltf.animation import read_nodes, read_tracks
from stillray.render.io.gltf.container import Container
from stillray.render.io.gltf.entry import Entry
from stillray.render.io.gltf.extensions import check_extensions, check_version
from stillray.render.io.gltf.extras import read_setting
from stillray.render.io.gltf.meshes import read_meshes
from stillray.render.io.gltf.nodes import chosen_scene, find_parents, scene_nodes
from stillray.render.io.gltf.optics import read_camera, read_light
from stillray.render.io.gltf.reach import Reach
from stillray.render.scene.animation import bind
from stillray.render.scene.binding import attach
from stillray.render.scene.rig import Rig

_LIGHTS = "KHR_lights_punctual"


def list_choices(file: Container) -> dict[str, list[str]]:
    """The names that `read_gltf`'s `scene` and `animation` index; "" where there is none."""
    check_version(file.root)
    return {
        key: [entry.text("name", "") for entry in file.root.children(f"{key}s")]
        for key in ("scene", "animation")
    }


def read_gltf(file: Container, scene: int | None, animation: int | None) -> Contents:
    """One scene of a file, moved by one of its animations. None stands for the default."""
    contents = Contents()
    check_extensions(file.root, contents)
    parents = find_parents(file.root)
    shown, nodes = scene_nodes(file.root, scene, parents), read_nodes(file, parents)
    tracks = read_tracks(file, animation, nodes, contents)
    rig, reach = Rig(nodes, tracks), Reach(nodes, tracks)
    for node, mesh, binding in read_meshes(file, shown, rig, contents):
        with blaming(node.where):
            placed = bind(mesh, binding)
            if binding.moves:
                reach.check_mesh(mesh, binding)
        own_name = node.text("name", "") or file.follow(node, "mesh", "meshes").text("name", "")
        placed.name = own_name or node.where
        contents.meshes.append(placed)
    _add_cameras_and_lights(file, shown, rig, reach, contents)
    contents.drop_unused_textures()
    contents.setting = read_setting(file, chosen_scene(file.root, scene) or Entry({}))
    return contents


def _add_cameras_and_lights(
    file: Container, shown: list[Entry], rig: Rig, reach: Reach, contents: Contents
) -> None:
    def hang(item: Any, node: Entry) -> Any:
        with blaming(node.where):
            reach.check_node(node.index)
            return attach(rig, node.index, item)

    lights = file.root.extension(_LIGHTS).children("lights")
    for node in shown:
        if "camera" in node:
            contents.cameras.append(hang(read_camera(file.follow(node, "camera", "cameras")), node))
        if "light" in (holder := node.extension(_LIGHTS)):
            contents.lights.append(hang(read_light(holder.target("light", lights), contents), node))
