"""`Results` on disk: `results.json`, with its PNG files under `pictures/`.

The JSON is strict, so a float that is not finite is written as `{"float": "nan"}`.
"""

import io
import json
import math
from dataclasses import MISSING, fields, is_dataclass
from functools import cache
from pathlib import Path
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import numpy
from PIL import Image

from stillray.errors import ArgumentError, FileError
from stillray.experiments.reporting.names import stems
from stillray.experiments.results import Results
from stillray.render.io.files import blaming, existing_file

STORE = "results.json"
FORMAT = 1
MOST_BYTES = 256 * 2**20
"""The largest `results.json` or picture that is read."""

_NOT_FINITE = [{"float": name} for name in ("nan", "inf", "-inf")]
_hints = cache(get_type_hints)


def write_store(results: Results, folder: Path) -> None:
    """Write into a folder that exists. Equal pictures share a file."""
    pictures = {one.png: one.name for gallery in results.galleries for one in gallery.pictures}
    files = {png: f"pictures/{stem}.png" for png, stem in zip(pictures, stems(pictures.values()))}
    stored = {"stillray_results": FORMAT, **_encode(results, files)}
    for png, name in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(png)
    (folder / STORE).write_text(json.dumps(stored, allow_nan=False), encoding="utf-8")


def read_store(folder: Path) -> Results:
    """What `write_store` wrote."""
    file = existing_file("folder", folder / STORE)
    with blaming(file):
        content = _read(file)
        try:
            stored = json.loads(content)
        except (ValueError, RecursionError) as error:
            raise FileError(f"it is not valid JSON: {error}") from error
        version = stored.pop("stillray_results", None) if isinstance(stored, dict) else None
        if type(version) is not int or version < 1:
            raise FileError("it does not hold Stillray's results")
        if version > FORMAT:
            raise FileError(f"its format {version} is newer than {FORMAT}: upgrade Stillray")
        results = _decode(stored, Results, "results", file.parent)
        results.check()
    return results


def _encode(value: Any, files: dict[bytes, str]) -> Any:
    if isinstance(value, numpy.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, bytes):
        return files[value]
    if isinstance(value, list | tuple):
        return [_encode(one, files) for one in value]
    if isinstance(value, dict):
        return {key: _encode(one, files) for key, one in value.items()}
    if is_dataclass(value):
        return {one.name: _encode(getattr(value, one.name), files) for one in fields(value)}
    raise ArgumentError(f"results hold text and Python's numbers, not {type(value).__name__}")


def _decode(value: Any, kind: Any, place: str, folder: Path) -> Any:
    """`value` as the annotation `kind`. `place` names it in errors."""
    kind = next((one for one in _choices(kind) if _fits(value, one)), None)
    if kind is None:
        raise FileError(f"{place} cannot be {json.dumps(value)[:60]}")
    if kind is bytes:
        return _read_picture(folder, value)
    if not isinstance(value, list | dict):
        return value
    if kind is float:
        return float(value["float"])  # type: ignore[call-overload]
    if isinstance(value, list):
        item = get_args(kind)[0]
        return [_decode(one, item, f"{place}[{index}]", folder) for index, one in enumerate(value)]
    if get_origin(kind) is dict:
        item = get_args(kind)[1]
        return {key: _decode(one, item, f"{place}.{key}", folder) for key, one in value.items()}
    for one in fields(kind):
        if one.name not in value and one.default is one.default_factory is MISSING:
            raise FileError(f"{place} lacks {one.name}")
    # Unknown keys are passed over, so that a later release can add some within this format.
    known = {key: item for key, item in _hints(kind).items() if key in value}
    return kind(**{key: _decode(value[key], known[key], f"{place}.{key}", folder) for key in known})


@cache
def _choices(kind: Any) -> tuple[Any, ...]:
    return get_args(kind) if get_origin(kind) in (Union, UnionType) else (kind,)


def _fits(value: Any, kind: Any) -> bool:
    if kind is float:
        is_whole = type(value) is int and abs(value) < 2**1000
        return type(value) is float or is_whole or value in _NOT_FINITE
    if get_origin(kind) is Literal:
        return value in get_args(kind)
    stored_as = str if kind is bytes else dict if is_dataclass(kind) else get_origin(kind) or kind
    return type(value) is stored_as


def _read_picture(folder: Path, name: str) -> bytes:
    with blaming(f"picture {name!r}"):
        file = folder / name
        if "\0" in name or not file.resolve().is_relative_to(folder.resolve()):
            raise FileError("it lies outside the run's folder")
        if not file.is_file():
            raise FileError("there is no such file")
        png = _read(file)
        try:
            Image.open(io.BytesIO(png), formats=["PNG"]).verify()
        except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
            raise FileError("it is not a whole PNG file") from error
    return png


def _read(file: Path) -> bytes:
    if file.stat().st_size > MOST_BYTES:
        raise FileError(f"it is larger than {MOST_BYTES // 2**20} MiB")
    return file.read_bytes()
