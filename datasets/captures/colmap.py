"""COLMAP's sparse models as text."""

import math
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

import numpy as np
from scipy.spatial.transform import Rotation

from stillray.datasets.captures.lens import Lens, check_undistorted, refuse_model
from stillray.datasets.captures.listing import REDUCTIONS, Listed, find_picture, plain_name
from stillray.errors import FileError, warn
from stillray.render.io.files import blaming, find_file
from stillray.render.io.limits import check_limit

# The models that are pinholes when their coefficients are 0, and their parameters.
_MODELS = {
    "SIMPLE_PINHOLE": "f cx cy",
    "PINHOLE": "fx fy cx cy",
    "SIMPLE_RADIAL": "f cx cy k",
    "RADIAL": "f cx cy k1 k2",
    "OPENCV": "fx fy cx cy k1 k2 p1 p2",
    "FULL_OPENCV": "fx fy cx cy k1 k2 p1 p2 k3 k4 k5 k6",
    "FOV": "fx fy cx cy omega",
}
_POSE = "IMAGE_ID QW QX QY QZ TX TY TZ CAMERA_ID NAME".split()  # noqa: SIM905
_DEEPEST_MODEL = 3  # folders below that of the pictures, as in colmap/sparse/0
_ONLY_NUMBERS = re.compile(r"[-+.\deE\s]*")


def read_colmap(cameras: Path) -> list[Listed]:
    """The pictures of the model that this cameras.txt is part of, by name."""
    images = find_file(cameras.parent, "images.txt")
    if images is None:
        raise FileError(f"{cameras}: there is no images.txt beside it")
    with blaming(cameras):
        lines = {line.split()[0]: (place, line) for place, line in _lines(cameras)}
    with blaming(images):
        poses = sorted(_read_poses(images), key=lambda pose: pose[0])
        for name, camera, _ in poses:
            if camera not in lines:
                raise FileError(f"{name!r} has camera {camera}, which is not in {cameras.name}")
    if not poses:
        return []
    lenses = {}
    for camera in dict.fromkeys(pose[1] for pose in poses):  # one that no picture uses may be bent
        with blaming(f"{cameras}: {lines[camera][0]}"):
            lenses[camera] = _read_lens(lines[camera][1])
    with blaming(images):
        root, prefix = _find_pictures(cameras.parent, poses[0][0])
        listed = [
            Listed(
                name=name,
                picture=find_picture(root, prefix + name),
                mask=_find_mask(root, name),
                lens=lenses[camera],
                to_world=to_world,
            )
            for name, camera, to_world in poses
        ]
    bare = [one.name for one in listed if one.mask is None]
    if bare and _folders(root, "masks"):
        warn(f"{root}: {len(bare)} pictures, such as {bare[0]!r}, have no mask and are used whole")
    return listed


def _lines(file: Path) -> Iterator[tuple[str, str]]:
    """The place and text of each line that is neither blank nor a comment."""
    check_limit("bytes in a COLMAP file", file.stat().st_size)
    with file.open(encoding="utf-8-sig", errors="surrogateescape") as stream:
        for number, line in enumerate(map(str.strip, stream), start=1):
            if "\0" in line:
                raise FileError("it is not text in UTF-8")
            if line and not line.startswith("#"):
                yield f"line {number}", line


def _read_lens(line: str) -> Lens:
    if not re.match(r"\S+\s+[A-Za-z]\w*\s", line):
        raise FileError("it must hold CAMERA_ID MODEL WIDTH HEIGHT PARAMS, with spaces between")
    _, model, *words = line.split()
    if model.upper() not in _MODELS:
        raise refuse_model(model)
    names = ["WIDTH", "HEIGHT", *_MODELS[model.upper()].split()]
    if len(words) != len(names):
        raise FileError(f"{model} must be followed by {' '.join(names)}")
    values = {name: _number(name, word) for name, word in zip(names, words)}
    if "f" in values:
        values["fx"] = values["fy"] = values.pop("f")
    width, height, *focal = (values.pop(key) for key in ("WIDTH", "HEIGHT", "fx", "fy"))
    if min(width, height) < 1 or min(focal) <= 0:
        raise FileError("the size and the focal length must be above 0")
    center = values.pop("cx"), values.pop("cy")
    check_undistorted(values)
    return Lens(size=(int(width), int(height)), focal=(focal[0], focal[1]), center=center)


def _read_poses(file: Path) -> list[tuple[str, str, np.ndarray]]:
    """Each picture's name, its camera's id, and its camera-to-world `[4, 4]`."""
    poses: list[tuple[str, str, np.ndarray]] = []
    follows_pose = False
    for place, line in _lines(file):
        # Points come in threes. Lines cannot be counted, since editors drop the empty ones.
        if follows_pose and _ONLY_NUMBERS.fullmatch(line) and len(line.split()) % 3 == 0:
            follows_pose = False
            continue
        words, follows_pose = line.split(maxsplit=len(_POSE) - 1), True
        with blaming(place):
            if len(words) < len(_POSE):
                raise FileError(f"it must hold {' '.join(_POSE)}, with spaces between")
            numbers = [_number(name, word) for name, word in zip(_POSE[1:8], words[1:8])]
            poses.append((plain_name(words[9]), words[8], _to_world(numbers[:4], numbers[4:])))
        check_limit("views", len(poses))
    return poses


def _to_world(quaternion: list[float], translation: list[float]) -> np.ndarray:
    """From COLMAP's world-to-camera pose, whose camera has +Y down and +Z ahead."""
    if abs(math.hypot(*quaternion) - 1) > 0.01:
        raise FileError("QW QX QY QZ must be a quaternion of length 1")
    axes = Rotation.from_quat([*quaternion[1:], quaternion[0]]).as_matrix().T
    pose = np.eye(4)
    pose[:3, :3], pose[:3, 3] = axes * (1, -1, -1), -axes @ translation
    return pose


def _number(name: str, word: str) -> float:
    try:
        value = float(word)
    except ValueError:
        value = math.nan
    if not abs(value) < 1e30:
        raise FileError(f"{name} must be a number such as -1.5, not {word!r}")
    return value


def _find_pictures(model: Path, name: str) -> tuple[Path, str]:
    """The capture's folder, and what to put before a name such as this to find its picture."""
    for root in [model, *model.resolve().parents[:_DEEPEST_MODEL]]:
        if _folders(root, "images"):
            return root, "images/"
        if find_file(root, name):
            return root, ""
    raise FileError(f"there is no images/ folder, and no {name!r}, beside the model or above it")


def _folders(root: Path, name: str) -> list[Path]:
    """The folders of this name and its reductions, in any letter case, the largest first."""
    spellings = (name, name.title(), name.upper())
    return [
        root / (s + end) for end in REDUCTIONS for s in spellings if (root / (s + end)).is_dir()
    ]


def _find_mask(root: Path, name: str) -> Path | None:
    """For `a.jpg`, `a.jpg.png`, else `a.png`, else `a.jpg`."""
    names = f"{name}.png", f"{name.removesuffix(PurePosixPath(name).suffix)}.png", name
    found = (find_file(folder, one) for folder in _folders(root, "masks") for one in names)
    return next(filter(None, found), None)
