"""What `save_scene` keeps in `extras`, where glTF has no field for it."""

from typing import Any

from stillray.errors import FileError
from stillray.render.io.contents import Setting
from stillray.render.io.gltf.container import Container
from stillray.render.io.gltf.entry import Entry

_OURS = "stillray"


def as_extras(values: dict[str, Any]) -> dict[str, Any]:
    """The fields that give a glTF object these values of ours."""
    return {"extras": {_OURS: values}} if values else {}


def extras_of(entry: Entry) -> Entry:
    """Our values on a glTF object. Other programs' extras may be of any type."""
    is_object = isinstance(entry.fields.get("extras"), dict)
    return entry.child("extras").child(_OURS) if is_object else Entry({})


def read_setting(file: Container, scene: Entry) -> Setting | None:
    """The sky and exposure of a scene that `save_scene` wrote."""
    if not (extras := extras_of(scene)).fields:
        return None
    if (exposure := extras.number("exposure", 1)) <= 0:
        raise FileError(f"{extras.where}.exposure must be above 0, not {exposure:g}")
    sky = extras.child("environment")
    source = file.resolve(sky) if sky.fields else None
    if isinstance(source, bytes):
        raise FileError(f"{sky.where}.uri must name a file")
    return Setting(sky.text("uri", ""), source, sky.number("rotation", 0), exposure)
