"""The transforms.json of NeRF, instant-ngp and nerfstudio."""

import math
import re
from pathlib import Path

import numpy as np

from stillray.datasets.captures.lens import Lens, check_undistorted, refuse_model, rigid
from stillray.datasets.captures.listing import Listed, find_picture, plain_name
from stillray.errors import FileError
from stillray.render.io.files import blaming
from stillray.render.io.gltf.entry import Entry
from stillray.render.io.limits import check_limit

_PINHOLES = ("SIMPLE_PINHOLE", "PINHOLE", "SIMPLE_RADIAL", "RADIAL", "OPENCV", "FULL_OPENCV")
_OTHER_LENSES = ("is_fisheye", "latlong", "equirectangular", "orthographic")  # instant-ngp's flags
_COEFFICIENT = re.compile(r"[kps][1-6]|ftheta_p\d")
_FOCAL_KEYS = ("fl_x", "fl_y", "camera_angle_x", "camera_angle_y")


def read_transforms(file: Path) -> list[Listed]:
    """The file's frames, in its order."""
    check_limit("bytes in a transforms file", file.stat().st_size)
    root = Entry.parse(file.read_bytes())
    check_limit("views", len(root.children("frames")))
    training, held_out = _split(root, "train"), _split(root, "val") | _split(root, "test")
    all_held_out = file.stem.lower().endswith(("_val", "_test"))
    listed = []
    for frame in root.children("frames"):
        name, to_world = plain_name(frame.text("file_path")), _read_pose(frame)
        is_aside = name not in training if training else name in held_out
        mask = frame.text("mask_path", "")
        with blaming(frame.where):
            one = Listed(
                name=name,
                lens=_read_lens(root, frame),
                picture=find_picture(file.parent, name),
                mask=find_picture(file.parent, mask) if mask else None,
                to_world=to_world,
                held_out=all_held_out or is_aside,
            )
            if one.mask == one.picture:  # which a search for the bare name has found
                raise FileError(f"the mask {mask!r} is not in {file.parent}")
        listed.append(one)
    return listed


def _split(root: Entry, name: str) -> set[str]:
    return set(map(plain_name, root.texts(f"{name}_filenames")))


def _read_pose(frame: Entry) -> np.ndarray:
    rows = frame.fields.get("transform_matrix")
    with blaming(f"{frame.where}.transform_matrix"):
        if not isinstance(rows, list) or len(rows) not in (3, 4):
            raise FileError("it must be a list of 3 or 4 rows")
        by_name = Entry({f"row {index}": row or [] for index, row in enumerate(rows)})
        matrix = np.eye(4)
        matrix[: len(rows)] = [by_name.numbers(key, [0] * 4) for key in by_name.fields]
        return rigid(matrix)


def _read_lens(root: Entry, frame: Entry) -> Lens:
    """A frame's own values go before the file's."""
    both = Entry(root.fields | {key: frame.fields[key] for key in frame.fields if key in frame})
    _check_pinhole(both)
    focused = frame if any(key in frame for key in _FOCAL_KEYS) else root
    values = {key: focused.number(key) for key in _FOCAL_KEYS if key in focused}
    if not values:
        raise FileError(f"neither it nor the file has any of {', '.join(_FOCAL_KEYS)}")
    for key, value in values.items():
        if key.startswith("camera_angle") and not 1e-6 < value < math.pi:
            raise FileError(f"{key} must be between 0 and π radians, not {value:g}")
        if value <= 0:
            raise FileError(f"{key} must be above 0, not {value:g}")
    size = (both.count("w"), both.count("h")) if "w" in both or "h" in both else None
    if size is not None and 0 in size:
        raise FileError("w and h must be above 0")
    center_x, center_y = (both.number(key) if key in both else None for key in ("cx", "cy"))
    return Lens(
        size=size,
        focal=(values.get("fl_x"), values.get("fl_y")),
        angle=(values.get("camera_angle_x"), values.get("camera_angle_y")),
        center=(center_x, center_y),
    )


def _check_pinhole(entry: Entry) -> None:
    if (model := entry.text("camera_model", "PINHOLE")).upper() not in _PINHOLES:
        raise refuse_model(model)
    for flag in _OTHER_LENSES:
        if entry.fields.get(flag):
            raise refuse_model(flag)
    coefficients = {
        key: entry.number(key, 0) for key in filter(_COEFFICIENT.fullmatch, entry.fields)
    }
    packed = entry.numbers("distortion_params", [0] * 6)
    check_undistorted(coefficients | {f"distortion_params[{i}]": v for i, v in enumerate(packed)})
