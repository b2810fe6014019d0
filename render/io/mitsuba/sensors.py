"""Sensors as cameras."""

import math
import re
from typing import Any

import numpy as np

from stillray.errors import ArgumentError
from stillray.render.io.contents import Contents
from stillray.render.io.mitsuba.plugin import Plugin
from stillray.render.scene.camera import Camera

SENSORS = ("perspective", "thinlens", "orthographic")
_FULL_FRAME_DIAGONAL = math.hypot(36, 24)  # millimetres


def read_sensor(sensor: Plugin, contents: Contents) -> Camera | None:
    """A camera that shows what the sensor does when the picture has its film's aspect."""
    if sensor.kind not in SENSORS:
        contents.note(f"{sensor}s are dropped")
        return None
    aspect = film_aspect(sensor.child("film"), contents)
    _note_losses(sensor, contents)
    to_world = sensor.transform() * (-1, 1, -1, 1)  # Mitsuba looks down +Z, with +X to the left
    if np.linalg.det(to_world) < 0:
        contents.note("a mirrored sensor is made right-handed, which swaps left and right")
        to_world = to_world * (-1, 1, 1, 1)
    lens: dict[str, Any]
    if sensor.kind == "orthographic":
        across, up = np.linalg.norm(to_world[:3, :2], axis=0)
        lens = {"ortho_height": 2 * up / aspect, "pixel_aspect": up / across}
    else:
        right, down = (sensor.number(f"principal_point_offset_{axis}", 0) for axis in "xy")
        lens = {"fov_y": _fov_y(sensor, aspect), "shift": (-right * aspect, -down)}
    if sensor.kind == "thinlens":
        lens["aperture"] = 2 * sensor.number("aperture_radius", 0)
        lens["focus_distance"] = sensor.number("focus_distance", sensor.number("far_clip", 1e4))
    try:
        return Camera.from_matrix(to_world, **lens)
    except ArgumentError as error:
        raise sensor.error(str(error)) from error


def film_aspect(film: Plugin | None, contents: Contents) -> float:
    """The width over the height."""
    if film is None:
        return 768 / 576
    film.skip("file_format", "pixel_format", "component_format", "sample_border", "compensate")
    pixel_filter = film.child("rfilter")
    if pixel_filter is not None and pixel_filter.kind != "box":
        contents.note(f"the {pixel_filter.kind} pixel filter is replaced by a box")
    return film.positive("width", 768) / film.positive("height", 576)


def _note_losses(sensor: Plugin, contents: Contents) -> None:
    sensor.skip("focus_distance", "shutter_open", "shutter_close")
    sensor.child("sampler")
    if sensor.number("near_clip", 0) > 0.01:
        contents.note("a sensor's near_clip is ignored")
    if sensor.number("far_clip", math.inf) < 1e4:
        contents.note("a sensor's far_clip is ignored")


def _fov_y(sensor: Plugin, aspect: float) -> float:
    """Degrees, from `fov` along its axis or else from a full-frame `focal_length`."""
    diagonal = math.hypot(aspect, 1)
    spans = {"x": aspect, "y": 1, "diagonal": diagonal}  # in picture heights
    spans |= {"smaller": min(aspect, 1), "larger": max(aspect, 1)}
    span = spans[sensor.choice("fov_axis", spans, "x")]
    if "fov" not in sensor:
        tangent = _FULL_FRAME_DIAGONAL / (2 * _focal_length(sensor)) / diagonal
    elif "focal_length" in sensor:
        raise sensor.error("it has both a fov and a focal_length")
    elif 0 < (fov := sensor.number("fov")) < 180:
        tangent = math.tan(math.radians(fov) / 2) / span
    else:
        raise sensor.error(f"fov must be between 0 and 180 degrees, not {fov:g}")
    return math.degrees(2 * math.atan(tangent))


def _focal_length(sensor: Plugin) -> float:
    text = str(sensor.get("focal_length", ("string", "float", "integer"), "50mm"))
    match = re.fullmatch(r"\s*([0-9]{1,9}(?:\.[0-9]*)?)\s*(?:mm\s*)?", text)
    if match is None or float(match[1]) == 0:
        raise sensor.error(f"focal_length must be a length such as '50mm', not {text[:60]!r}")
    return float(match[1])
