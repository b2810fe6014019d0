"""A pinhole lens as a capture's file states it, and the camera that it makes of a pose."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from stillray.errors import FileError
from stillray.render import Camera

Size = tuple[int, int]
"""Width and height in pixels."""

_UNDISTORT = (
    "Stillray's cameras are pinholes, so undistort the pictures first, as with `colmap "
    "image_undistorter --image_path images --input_path sparse/0 --output_path undistorted`, or "
    "OpenCV's `undistort`, and load the calibration that comes with them"
)
_MOST_STRETCH = 1.01  # of one axis against another; rounding a matrix to 3 places stays below


@dataclass(frozen=True, kw_only=True)
class Lens:
    """Each pair is for x and y, with None for what the file leaves out.

    Attributes:
        size: that of the picture which was calibrated.
        focal: in pixels of that picture.
        angle: the field of view in radians, which stands in for `focal`.
        center: the principal point in pixels, from the picture's top left corner.
    """

    size: Size | None
    focal: tuple[float | None, float | None]
    angle: tuple[float | None, float | None] = (None, None)
    center: tuple[float | None, float | None] = (None, None)

    def camera(self, to_world: np.ndarray, found: Size, wanted: Size) -> Camera:
        """The camera at a pose `[4, 4]`, for a picture of size `found` that becomes `wanted`."""
        size = self.size or found
        x, y = (
            focal or (angle and side / 2 / math.tan(angle / 2))
            for focal, angle, side in zip(self.focal, self.angle, size)
        )
        center = np.array([s / 2 if c is None else c for c, s in zip(self.center, size)])
        scale = np.divide(wanted, size)
        focal_x, focal_y = scale * np.array([x or y, y or x])
        return Camera.from_matrix(
            to_world,
            math.degrees(2 * math.atan(wanted[1] / 2 / focal_y)),
            shift=(center * scale - np.divide(wanted, 2)) / wanted[1],
            pixel_aspect=focal_x / focal_y,
        )


def is_scaled(size: Size, other: Size) -> bool:
    """Whether one size is the other at some scale, with its sides rounded either way."""
    large, small = max(size, other), min(size, other)
    return abs(small[0] * large[1] - small[1] * large[0]) < sum(large)


def refuse_model(name: str) -> FileError:
    """The error for a camera model that is no pinhole, whatever its parameters are."""
    return FileError(f"the camera model {name!r} is not supported. {_UNDISTORT}")


def check_undistorted(parameters: Mapping[str, float]) -> None:
    """Require that these coefficients of distortion, by name, are all 0."""
    if bent := [f"{name} = {value:g}" for name, value in parameters.items() if value]:
        raise FileError(f"the lens has distortion: {', '.join(bent)}. {_UNDISTORT}")


def rigid(to_world: np.ndarray) -> np.ndarray:
    """A pose `[4, 4]` with its rounding and any uniform scale taken out."""
    if not np.allclose(to_world[3], (0, 0, 0, 1), atol=1e-4):
        raise FileError("its last row must be (0, 0, 0, 1); is it transposed?")
    left, stretches, right = np.linalg.svd(to_world[:3, :3])
    if not stretches[0] < _MOST_STRETCH * stretches[2]:
        raise FileError("it is not rigid: its axes are not of one length and at right angles")
    if np.linalg.det(left @ right) < 0:
        raise FileError("it is mirrored; +X must be right, +Y up and +Z behind the camera")
    pose = np.eye(4)
    pose[:3, :3], pose[:3, 3] = left @ right, to_world[:3, 3]
    return pose
