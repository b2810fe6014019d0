"""Camera paths as CSV files of keyframes."""

import csv
import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from stillray.errors import FileError
from stillray.render import Camera
from stillray.render.io.files import PathLike, blaming, existing_file

_EYE, _TARGET, _UP = ([f"{name}_{axis}" for axis in "xyz"] for name in ("eye", "target", "up"))
_REQUIRED = ["time", *_EYE, *_TARGET]
_OPTICS = ["fov_y", "aperture", "focus_distance"]
_OPTIONAL = [*_OPTICS, *_UP]

Keyframe = dict[str, float]


def read_camera_file(path: PathLike, times: Sequence[float], like: Camera) -> list[Camera]:
    """The cameras at `times`, in seconds: linear between keyframes, and held beyond them.

    The camera `like` gives the field of view and the lens, where the file has no such column.
    """
    file = existing_file("camera path", path)
    defaults = {name: getattr(like, name).item() for name in _OPTICS}
    defaults |= {"up_x": 0.0, "up_y": 1.0, "up_z": 0.0}
    with blaming(file):
        keyframes = _read_keyframes(file, defaults)
        columns = {name: [keyframe[name] for keyframe in keyframes] for name in keyframes[0]}
        cameras = []
        for time in times:
            between = {k: float(np.interp(time, columns["time"], v)) for k, v in columns.items()}
            with blaming(f"at {time:g} s"):
                cameras.append(_camera(between))
    return cameras


def _camera(keyframe: Keyframe) -> Camera:
    eye, target, up = ([keyframe[name] for name in names] for names in (_EYE, _TARGET, _UP))
    return Camera.look_at(eye, target, up, **{name: keyframe[name] for name in _OPTICS})


def _read_keyframes(file: Path, defaults: Keyframe) -> list[Keyframe]:
    rows = _read_rows(file)
    header = [name.lower() for name in rows[0][1]] if rows else []
    _check_header(header)
    keyframes: list[Keyframe] = []
    for line, cells in rows[1:]:
        with blaming(f"line {line}"):
            if len(cells) != len(header):
                raise FileError(f"it has {len(cells)} values for {len(header)} columns")
            keyframe = defaults | {name: _number(name, cell) for name, cell in zip(header, cells)}
            if keyframes and keyframe["time"] <= keyframes[-1]["time"]:
                raise FileError("time must increase from row to row")
            if len({one["focus_distance"] == 0 for one in (*keyframes[-1:], keyframe)}) > 1:
                raise FileError("focus_distance must be 0, for auto focus, in all rows or in none")
            _camera(keyframe)  # a bad keyframe is named even if no frame falls on it
        keyframes.append(keyframe)
    if not keyframes:
        raise FileError("it has a header but no keyframes")
    return keyframes


def _read_rows(file: Path) -> list[tuple[int, list[str]]]:
    """The line number and cells of each row that is neither blank nor a comment."""
    try:
        lines = file.read_text(encoding="utf-8-sig").splitlines()
        rows = [next(csv.reader([line], skipinitialspace=True)) for line in lines]
    except (UnicodeDecodeError, csv.Error) as error:
        raise FileError("it is not CSV text in UTF-8") from error
    numbered = []
    for line, row in enumerate(rows, start=1):
        cells = [cell.strip() for cell in row]
        while cells and not cells[-1]:  # spreadsheets pad their rows
            cells.pop()
        if cells and cells[0].split()[:1] != ["#"]:  # "#REF!" is a bad value, not a comment
            numbered.append((line, cells))
    return numbered


def _check_header(header: list[str]) -> None:
    wanted = _REQUIRED + (_UP if set(_UP) & set(header) else [])
    if missing := [name for name in wanted if name not in header]:
        raise FileError(
            f"its first row must name the columns, with commas between: no {', '.join(missing)}"
        )
    for name in header:
        if name not in _REQUIRED + _OPTIONAL:
            raise FileError(f"column {name!r} is unknown; it may add {', '.join(_OPTIONAL)}")
        if header.count(name) > 1:
            raise FileError(f"it has two columns named {name}")


def _number(column: str, cell: str) -> float:
    try:
        value = float(cell)
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise FileError(f"{column} must be a number such as -1.5, not {cell!r}")
    return value
