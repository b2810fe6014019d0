"""A glTF 2.0 or GLB file as a still scene."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np

from stillray.errors import FileError
from stillray.render.io.contents import Contents
from stillray.render.io.files import blaming
from stillray.render.io.gltf.container import Container
from stillray.render.io.gltf.entry import Entry
from stillray.render.io.gltf.materials import read_material
from stillray.render.io.gltf.meshes import check_size, read_primitive, triangle_primitives
from stillray.render.io.gltf.nodes import place_nodes, read_camera, read_light
from stillray.render.scene.materials import Material
from stillray.render.scene.mesh import Mesh

EXTENSIONS = (
    "KHR_lights_punctual",
    "KHR_materials_emissive_strength",
    "KHR_materials_ior",
    "KHR_materials_specular",
    "KHR_materials_transmission",
    "KHR_materials_volume",
    "KHR_mesh_quantization",
)


def read_gltf(path: Path) -> Contents:
    """The default scene of a .gltf or .glb file, at rest."""
    file, contents = Container(path), Contents()
    _check_features(file.root, contents)
    nodes = place_nodes(file.root)
    _add_meshes(file, nodes, contents)
    lights = file.root.extension("KHR_lights_punctual").children("lights")
    for node, to_world in nodes.items():
        if "camera" in node:
            camera = read_camera(file.follow(node, "camera", "cameras"), to_world, contents)
            contents.cameras += [] if camera is None else [camera]
        if "light" in (holder := node.extension("KHR_lights_punctual")):
            contents.lights.append(read_light(holder.target("light", lights), to_world, contents))
    return contents


def _check_features(root: Entry, contents: Contents) -> None:
    """Refuse a file that cannot be drawn without something we lack, and note what else we lack."""
    version = root.child("asset").text("version")
    if version.partition(".")[0] != "2":
        raise FileError(f"it is glTF {version}; only 2.0 is supported")
    if lacking := [name for name in root.texts("extensionsRequired") if name not in EXTENSIONS]:
        raise FileError(f"it requires {', '.join(lacking)}, which Stillray does not support")
    for name in root.texts("extensionsUsed"):
        if name not in EXTENSIONS:
            contents.note(f"the extension {name} is ignored")
    if root.children("animations"):
        contents.note("animations are ignored")
    if root.children("skins"):
        contents.note("skins are ignored; their meshes are drawn in the bind pose")


def _add_meshes(file: Container, nodes: dict[Entry, np.ndarray], contents: Contents) -> None:
    """Add one mesh for each primitive at each node."""
    mesh_at = {node: file.follow(node, "mesh", "meshes") for node in nodes if "mesh" in node}
    uses = Counter(mesh_at.values())
    primitives = {mesh: triangle_primitives(mesh, contents) for mesh in uses}
    instances = Counter({one: uses[mesh] for mesh in uses for one in primitives[mesh]})
    check_size(file, instances)
    shapes = _read_primitives(file, list(instances), contents)
    for node, mesh in mesh_at.items():
        name = node.text("name", "") or mesh.text("name", "") or node.where
        with blaming(node.where):
            contents.meshes += [
                replace(shapes[primitive].transformed(nodes[node]), name=name)
                for primitive in primitives[mesh]
                if primitive in shapes
            ]


def _read_primitives(
    file: Container, primitives: list[Entry], contents: Contents
) -> dict[Entry, Mesh]:
    """The primitives that have something to show, sharing their materials."""
    default = Entry({"name": "default"})
    materials: dict[Entry, Material | None] = {}
    shapes = {}
    for primitive in primitives:
        has_material = "material" in primitive
        entry = file.follow(primitive, "material", "materials") if has_material else default
        if entry not in materials:
            materials[entry] = read_material(file, entry, contents)
        if (material := materials[entry]) is not None:
            shapes[primitive] = read_primitive(file, primitive, material, contents)
    return {primitive: mesh for primitive, mesh in shapes.items() if len(mesh.faces)}
