"""The cameras and lights that hang on glTF's nodes, in their nodes' frames."""

import math

import numpy as np

from stillray.errors import FileError
from stillray.render.io.contents import Contents
from stillray.render.io.files import blaming
from stillray.render.io.gltf.entry import Entry
from stillray.render.io.gltf.extras import extras_of
from stillray.render.scene.camera import Camera
from stillray.render.scene.lights import Light, PointLight, SpotLight, SunLight

_ORIGIN, _AHEAD = (0.0, 0.0, 0.0), (0.0, 0.0, -1.0)


def read_camera(entry: Entry) -> Camera:
    """A camera of either kind. The picture's size sets its aspect."""
    if entry.choice("type", ("perspective", "orthographic")) == "perspective":
        lens = {"fov_y": math.degrees(entry.child("perspective").number("yfov"))}
    else:
        lens = {"ortho_height": 2 * abs(entry.child("orthographic").number("ymag"))}
        if np.float32(lens["ortho_height"]) == 0:
            raise FileError(f"{entry.where}.orthographic.ymag must not be 0")
    extras = extras_of(entry)
    shift, aspect = extras.numbers("shift", (0, 0)), extras.number("pixel_aspect", 1)
    with blaming(entry.where):
        return Camera.from_matrix(np.eye(4), shift=shift, pixel_aspect=aspect, **lens)


def read_light(entry: Entry, contents: Contents) -> Light:
    """A punctual light. A radiance of 1 is 1 cd/m², so candela and lux carry over."""
    kind = entry.choice("type", ("point", "spot", "directional"))
    strength = entry.number("intensity", 1) * np.array(entry.numbers("color", (1, 1, 1)))
    size = extras_of(entry).number("size", 0)
    if kind == "directional":
        return SunLight(direction=_AHEAD, irradiance=strength, angle=size)
    reach = None
    if "range" in entry:
        reach = max(entry.number("range"), 0) or None  # some exporters write 0 for no range
        contents.note(
            "the range of lights is their reach, which only linear and engine lighting heed; "
            "else they fall off with the square of distance"
        )
    if kind == "point":
        return PointLight(position=_ORIGIN, intensity=strength, radius=size, reach=reach)
    spot = entry.child("spot")
    return SpotLight(
        position=_ORIGIN,
        direction=_AHEAD,
        intensity=strength,
        radius=size,
        reach=reach,
        inner_angle=math.degrees(spot.number("innerConeAngle", 0)),
        outer_angle=math.degrees(spot.number("outerConeAngle", math.pi / 4)),
    )
