"""Sorting a renderer's image files into shots, frames and passes, by their names alone."""

import os
import re
import unicodedata
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from stillray.errors import FileError
from stillray.render.io.files import blaming, existing_file
from stillray.render.io.pass_names import find_name

SUFFIXES = (".exr", ".pfm", ".hdr", ".tif", ".tiff", ".png", ".tga", ".webp", ".jpg", ".jpeg")
"""Of two files that differ in nothing else, the earlier kind is read."""

MOST_FILES = 200_000

DIGITS = re.compile(r"#+|%0?\d*d")
"""What stands for the frame's number in a sequence's name."""

Files = dict[str, Path]
"""One frame's files, by the pass that each is named for; "" for one that is named for none."""

_NUMBER = re.compile(r"(?<!\d)\d+(?![^\W_]|[\W_]spp)", re.IGNORECASE)  # not the 64 of 64spp


@dataclass
class Shot:
    """A picture or a sequence: each frame's files, by its number if it has one."""

    name: str = ""
    frames: dict[int | None, Files] = field(default_factory=dict)


class _Place(NamedTuple):
    """The pass, the shot and the frame that a file's name gives."""

    name: str
    shot: str
    number: int | None


def find_shots(path: Path, names: Sequence[str], colors: Sequence[str], skip: Path) -> list[Shot]:
    """The shots of a folder, or the one of a colour file or a pattern with # for digits.

    Args:
        names: those of all passes, and `colors` those of the colour.
        skip: a folder that holds no input.
    """
    with blaming(path):
        is_folder = path.is_dir()
    if is_folder:
        folder, places = path, _places(path, names, colors, skip)
        if not places:
            raise FileError(f"{path}: it holds no image ({', '.join(SUFFIXES)})")
        shots, homes = list(_sort(places, colors, lenient=False).values()), []
    else:
        files = numbered_files(path)
        frames = {n: {_parse(file.stem, colors).name: file} for n, file in files.items()}
        folder = path.parent
        shots, homes = [Shot(frames=frames)], [folder]
    whole = Path(os.path.abspath(folder))  # noqa: PTH100 (a link's own name counts)
    if find_name(whole.name, colors):
        homes.append(whole.parent)
    for home in homes:
        _add_guides(shots, _places(home, names, colors, skip), colors)
    return shots


def numbered_files(path: Path) -> dict[int | None, Path]:
    """A file, or in order those whose names have a number where the path's has # or %04d."""
    parts = DIGITS.split(path.name)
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


def _add_guides(shots: list[Shot], places: Mapping[Path, _Place], colors: Sequence[str]) -> None:
    """Give each frame the passes that it lacks, of the files that belong with its colour's."""
    around = _sort(places, colors, lenient=True)
    known = {os.path.abspath(file): place for file, place in places.items()}  # noqa: PTH100
    for files in (files for shot in shots for files in shot.frames.values()):
        for file in [file for name, file in files.items() if _has_color([name], colors)]:
            own = place = known.get(os.path.abspath(file))  # noqa: PTH100
            if place is None or not _has_color([place.name], colors):
                place = _parse(file.stem, colors)
            for name, guide in around.get(place.shot, Shot()).frames.get(place.number, {}).items():
                if not _has_color([name], colors) and places[guide] != own:
                    files.setdefault(name, guide)


def _has_color(passes: Collection[str], colors: Sequence[str]) -> bool:
    return any(name in passes for name in ("", *colors))


def _places(
    folder: Path, names: Sequence[str], colors: Sequence[str], skip: Path
) -> dict[Path, _Place]:
    """Of the images in a folder, and in its folders that are named for a pass."""
    places = _name_shots({f: _parse(f.stem, names) for f in _images(folder)}, colors)
    for inner in sorted(_entries(folder)):
        found = inner.is_dir() and find_name(inner.name, names)
        if found and inner.resolve() != skip.resolve():
            places |= _places_of_pass(inner, *found, names)
    return places


def _places_of_pass(folder: Path, name: str, rest: str, names: Sequence[str]) -> dict[Path, _Place]:
    """The folder's name gives the pass, unless its files' names give several."""
    files = _images(folder)
    places = {file: _parse(f"{folder.name}/{file.stem}", names) for file in files}
    if len({place.name for place in places.values()}) > 1:
        return places
    stems = {file: (find_name(file.stem, [name]) or ("", file.stem))[1] for file in files}
    return {file: _parse(f"{rest}/{stem}", ())._replace(name=name) for file, stem in stems.items()}


def _name_shots(places: dict[Path, _Place], colors: Sequence[str]) -> dict[Path, _Place]:
    """Beside motion_blur_albedo, motion_blur is that shot's colour and not the motion of "blur"."""
    passes: dict[str, set[str]] = {}
    for place in places.values():
        passes.setdefault(place.shot, set()).add(place.name)
    colorless = {shot for shot, own in passes.items() if not _has_color(own, colors)}
    whole = {shot for shot, own in passes.items() if len(own) > 1} - colorless
    plain = {file: _parse(file.stem, ()) for file in places if places[file].shot not in whole}
    return places | {file: place for file, place in plain.items() if place.shot in colorless}


def _rank(number: int | None) -> int:
    return -1 if number is None else number


def _entries(folder: Path) -> Iterator[Path]:
    with blaming(folder):
        for count, entry in enumerate(folder.iterdir()):
            if count == MOST_FILES:
                raise FileError(f"it holds more than {MOST_FILES:,} files")
            if not entry.name.startswith("."):
                yield entry


def _images(folder: Path) -> list[Path]:
    """Those of the deepest formats first."""
    files = [f for f in _entries(folder) if f.suffix.lower() in SUFFIXES and f.is_file()]
    return sorted(files, key=lambda file: (SUFFIXES.index(file.suffix.lower()), file.name))


def _sort(places: Mapping[Path, _Place], colors: Sequence[str], lenient: bool) -> dict[str, Shot]:
    shots: dict[str, Shot] = {}
    for file, (name, key, number) in places.items():
        files = shots.setdefault(key, Shot(key)).frames.setdefault(number, {})
        first = files.setdefault(name, file)
        if first != file and first.suffix == file.suffix and not lenient:
            raise FileError(f"{first} and {file.name} are the same pass of the same frame")
    for shot in shots.values():
        shot.frames = {number: shot.frames[number] for number in sorted(shot.frames, key=_rank)}
        _share_guides(shot, colors)
    return shots


def _share_guides(shot: Shot, colors: Sequence[str]) -> None:
    """Guides with no number and no colour of their own serve every frame, if none has its own."""
    if len(shot.frames) > 1 and None in shot.frames and not _has_color(shot.frames[None], colors):
        single = shot.frames.pop(None)
        numbered = {name for files in shot.frames.values() for name in files}
        for files in shot.frames.values():
            files |= {name: file for name, file in single.items() if name not in numbered}


def _parse(stem: str, names: Sequence[str]) -> _Place:
    stem = unicodedata.normalize("NFC", stem)
    name, rest = find_name(stem, names) or ("", stem)
    number = None
    if numbers := list(_NUMBER.finditer(rest)):
        last = numbers[-1]
        number, rest = int(last[0]), f"{rest[: last.start()]}/{rest[last.end() :]}"
    return _Place(name, "_".join(re.findall(r"[^\W_]+", rest.casefold())), number)
