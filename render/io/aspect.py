"""The shape of picture that a scene file's camera is meant for, read without its meshes."""

from pathlib import Path

from stillray.render.io.contents import Contents
from stillray.render.io.files import blaming
from stillray.render.io.gltf.container import Container
from stillray.render.io.gltf.entry import Entry
from stillray.render.io.gltf.nodes import find_parents, scene_nodes
from stillray.render.io.gltf.reader import list_choices
from stillray.render.io.load import GLTF_SUFFIXES, index_of
from stillray.render.io.mitsuba.document import Document
from stillray.render.io.mitsuba.sensors import SENSORS, film_aspect

_WIDEST = 16  # past this a file's value is a slip, not a picture's shape


def file_aspect(file: Path, scene: str | int | None, camera: int) -> float | None:
    """The width over the height for one of `load_scene`'s cameras, if the file gives it."""
    suffix, aspects = file.suffix.lower(), []
    if suffix in GLTF_SUFFIXES:
        aspects = _gltf_aspects(file, scene)
    elif suffix == ".xml":
        with blaming(file):
            sensors = Document(file, lambda _: None).scene.children("sensor")
            aspects = [
                film_aspect(s.child("film"), Contents()) for s in sensors if s.kind in SENSORS
            ]
    given = aspects[camera] if camera < len(aspects) else 0
    return given if 1 / _WIDEST <= given <= _WIDEST else None


def _gltf_aspects(file: Path, scene: str | int | None) -> list[float]:
    with blaming(file):
        gltf = Container(file)
        names = list_choices(gltf)["scene"]
    index = index_of(file, "scene", scene, names)
    with blaming(file):
        shown = scene_nodes(gltf.root, index, find_parents(gltf.root))
        return [_lens_aspect(gltf.follow(n, "camera", "cameras")) for n in shown if "camera" in n]


def _lens_aspect(camera: Entry) -> float:
    """0 if it has none."""
    if camera.text("type", "") != "orthographic":
        return camera.child("perspective").number("aspectRatio", 0)
    across, up = (camera.child("orthographic").number(key, 0) for key in ("xmag", "ymag"))
    return abs(across / up) if up else 0
