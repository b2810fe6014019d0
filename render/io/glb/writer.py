"""A scene as a glTF document."""

from urllib.parse import quote

from stillray.errors import ArgumentError
from stillray.render.io.glb.document import Document
from stillray.render.io.glb.materials import write_materials
from stillray.render.io.glb.meshes import write_objects
from stillray.render.io.glb.omissions import omissions
from stillray.render.io.glb.optics import write_cameras, write_lights
from stillray.render.io.gltf.extras import as_extras
from stillray.render.scene.dressing import dressed
from stillray.render.scene.mesh import check_indices
from stillray.render.scene.scene import Scene


def describe_scene(scene: Scene, sky: str | None) -> Document:
    """The document of a checked scene, whose sky is in the file of this name beside it."""
    if not len(scene.faces):
        raise ArgumentError("scene has no triangles, so load_scene would refuse its file")
    check_indices("scene.object_ids", scene.object_ids, len(scene.object_names))
    document = Document()
    nodes = write_objects(document, scene, write_materials(document, dressed(scene)))
    nodes += write_cameras(document, scene) + write_lights(document, scene.lights)
    for message in omissions(scene):
        document.note(message)
    setting: dict[str, object] = {"exposure": float(scene.exposure)}
    if sky is not None:
        uri = quote(sky, errors="surrogateescape")
        setting["environment"] = {"uri": uri, "rotation": float(scene.environment_rotation)}
    indices = [document.add("nodes", node) for node in nodes]
    document.root["scene"] = document.add("scenes", {"nodes": indices} | as_extras(setting))
    return document
