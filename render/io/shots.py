"""Sorting a renderer's image files into shots, frames and passes, by their names alone."""

import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from stillray.errors import FileError
from stillray.render.io.files import blaming, existing_file
from stillray.render.io.pass_names import find_name

SUFFIXES = (".exr", ".pfm", ".hdr", ".tif", ".tiff", ".png", ".tga", ".webp", ".jpg", ".jpeg")
"""Of two files that differ in nothing else, the earlier kind is read."""

MOST_FILES = 200_000

Files = dict[str, Path]
"""One frame's files, by the pass that each is named for; "" for one that is named for none."""

_NUMBER = re.compile(r"(?<!\d)\d+(?![^\W_]|[\W_]spp)", re.IGNORECASE)  # not the 64 of 64spp


@dataclass
class Shot:
    """A picture or a sequence: each frame's files, by its number if it has one."""

    name: str = ""
    frames: dict[int | None, Files] = field(default_factory=dict)


def find_shots(path: Path, names: Sequence[str], colors: Sequence[str], skip: Path) -> list[Shot]:
    """The shots of a folder, or the one of a colour file or a pattern with # for digits.

    Args:
        names: those of all passes, and `colors` those of the colour.
        skip: a folder that holds no input.
    """
    with blaming(path):
        is_folder = path.is_dir()
    if is_folder:
        return _shots_in(path, names, skip)
    frames = numbered_files(path)
    beside = _sort(_images(next(iter(frames.values())).parent), names, lenient=True)
    shot = Shot()
    for number, file in frames.items():
        name, key, own_number = _parse(file.stem, colors)
        alike = beside.get(key, Shot()).frames.get(own_number, {})
        guides = {n: f for n, f in alike.items() if n and n not in colors and f != file}
        shot.frames[number] = {name: file, **guides}
    return [shot]


def numbered_files(path: Path) -> dict[int | None, Path]:
    """A file, or in order those whose names have a number where the path's has # or %04d."""
    parts = re.split(r"#+|%0?\d*d", path.name)
    with blaming(path):
        is_one = len(parts) != 2 or path.exists()
    if is_one:
        return {None: existing_file("path", path)}
    pattern = re.compile(r"(\d+)".join(map(re.escape, parts)), re.IGNORECASE)
    files: dict[int | None, Path] = {}
    with blaming(path):
        matches = [(pattern.fullmatch(file.name), file) for file in _entries(path.parent)]
        for number, file in sorted((int(match[1]), file) for match, file in matches if match):
            if files.setdefault(number, file) != file:
                raise FileError(f"{files[number].name} and {file.name} are both frame {number}")
        if not files:
            raise FileError("no file has such a name, with digits in that place")
    return files


def _shots_in(folder: Path, names: Sequence[str], skip: Path) -> list[Shot]:
    files = _images(folder)
    for inner in _entries(folder):
        if inner.is_dir() and find_name(inner.name, names) and inner.resolve() != skip.resolve():
            files |= {file: f"{inner.name}/{stem}" for file, stem in _images(inner).items()}
    if not files:
        raise FileError(f"{folder}: it holds no image ({', '.join(SUFFIXES)})")
    shots = list(_sort(files, names, lenient=False).values())
    for shot in shots:
        shot.frames = {number: shot.frames[number] for number in sorted(shot.frames, key=_rank)}
    return shots


def _rank(number: int | None) -> int:
    return -1 if number is None else number


def _entries(folder: Path) -> Iterator[Path]:
    with blaming(folder):
        for count, entry in enumerate(folder.iterdir()):
            if count == MOST_FILES:
                raise FileError(f"it holds more than {MOST_FILES:,} files")
            if not entry.name.startswith("."):
                yield entry


def _images(folder: Path) -> dict[Path, str]:
    """The stem of each image, those of the deepest formats first."""
    files = [f for f in _entries(folder) if f.suffix.lower() in SUFFIXES and f.is_file()]
    files.sort(key=lambda file: (SUFFIXES.index(file.suffix.lower()), file.name))
    return {file: file.stem for file in files}


def _sort(stems: Mapping[Path, str], names: Sequence[str], lenient: bool) -> dict[str, Shot]:
    shots: dict[str, Shot] = {}
    for file, stem in stems.items():
        name, key, number = _parse(stem, names)
        files = shots.setdefault(key, Shot(key)).frames.setdefault(number, {})
        first = files.setdefault(name, file)
        if first != file and first.suffix == file.suffix and not lenient:
            raise FileError(f"{first} and {file.name} are the same pass of the same frame")
    return shots


def _parse(stem: str, names: Sequence[str]) -> tuple[str, str, int | None]:
    """The pass, the shot and the frame that a file's name gives."""
    stem = unicodedata.normalize("NFC", stem)
    name, rest = find_name(stem, names) or ("", stem)
    number = None
    if numbers := list(_NUMBER.finditer(rest)):
        last = numbers[-1]
        number, rest = int(last[0]), f"{rest[: last.start()]}/{rest[last.end() :]}"
    return name, "_".join(re.findall(r"[^\W_]+", rest.casefold())), number
