"""What `stillray denoise` is to read: its keys `input`, `files` and `passes`, as clips."""

import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

from omegaconf import DictConfig, ListConfig

from stillray.errors import ArgumentError, FileError, warn
from stillray.render.checks import check_choice
from stillray.render.io.pass_names import folded
from stillray.render.io.passes import BUFFERS, Choices, Passes
from stillray.render.io.shots import Shot, find_shots, numbered_files


@dataclass(frozen=True)
class Clip:
    """A picture or a sequence: each frame's passes, by its number if it has one."""

    name: str
    frames: dict[int | None, Passes]

    @property
    def first(self) -> Passes:
        return next(iter(self.frames.values()))

    def after_gaps(self) -> list[int | None]:
        """The frames that do not directly follow the one before them."""
        return [b for a, b in pairwise(self.frames) if a is None or b != a + 1]


def find_clips(config: DictConfig, out: Path, without: Collection[str] = ()) -> list[Clip]:
    """Every frame's passes, from names and headers alone, so that a fault shows before the work.

    Shots with one of the words `without` in their name are left out, unless all have one.
    """
    choices = read_choices(config)
    paths = _set(config, "files", None).items()
    given = {name: numbered_files(_path(f"files.{name}", path)) for name, path in paths}
    if config.input is not None:
        shots = find_shots(_path("input", config.input), choices.names, choices.colors, out)
    elif "color" in given:
        shots = [Shot(frames={number: {} for number in given["color"]})]
    else:
        raise ArgumentError("give input=, a file, a folder or a name such as shot_####.exr")
    shots = [x for x in shots if set(x.name.split("_")).isdisjoint(without)] or shots
    shots = _with_color(shots, given, choices, config.input)
    return [_clip(shot, given, choices, shot.name if len(shots) > 1 else "") for shot in shots]


def read_choices(config: DictConfig) -> Choices:
    """What the keys say of the passes."""
    check_choice("lobes_hold_albedo", config.lobes_hold_albedo, (True, False))
    passes = {name: _names(name, one) for name, one in _set(config, "passes", "auto").items()}
    layer = None if config.layer is None else str(config.layer)
    return Choices(passes, layer, config.lobes_hold_albedo)


def _set(config: DictConfig, group: str, unset: str | None) -> dict[str, Any]:
    if not isinstance(config[group], DictConfig):
        raise ArgumentError(f"{group} holds keys such as {group}.albedo, not {config[group]}")
    for name in config[group]:
        check_choice(f"a key of {group}", name, BUFFERS)
    return {name: value for name, value in config[group].items() if value != unset}


def _names(buffer: str, value: Any) -> list[str]:
    if value is None or value is False or str(value).lower() == "none":
        return []
    names = list(value) if isinstance(value, ListConfig) else [value]
    if not all(isinstance(name, str) and folded(name) for name in names):
        raise ArgumentError(f"passes.{buffer} must be a name, a list of names or none, not {value}")
    return names


def _path(key: str, value: Any) -> Path:
    if not isinstance(value, str) or not value:
        raise ArgumentError(f"{key} must be a path, not {value!r}")
    return Path(os.path.expanduser(value))  # noqa: PTH111 (Path's raises for an unknown user)


Given = Mapping[str, Mapping[int | None, Path]]


def _with_color(shots: list[Shot], given: Given, choices: Choices, source: str) -> list[Shot]:
    """The shots worth denoising. Beside those with guides, a lone image is a stray pass."""
    if len(shots) == 1:
        return shots
    has_color, has_guides = [], []
    for shot in shots:
        number, files = next(iter(shot.frames.items()))
        try:
            sources = passes_of(number, files, given, choices).sources
        except FileError:
            if len(files) > 1 or files.keys() & set(choices.colors):
                raise
            continue
        has_color.append(shot)
        has_guides += [shot] if len(sources) > 1 else []
    kept = has_guides or has_color or shots
    if skipped := [shot for shot in shots if shot not in kept]:
        names = [next(iter(next(iter(x.frames.values())).values())).name for x in skipped]
        warn(f"{source}: left out for want of a colour or of guides: {', '.join(names)}")
    return kept


def passes_of(number: int | None, files: dict[str, Path], given: Given, choices: Choices) -> Passes:
    """A frame's passes, which must hold a colour."""
    own = {}
    for name, frames in given.items():
        if number not in frames and None not in frames:
            lack = "is a sequence, but the input is not" if number is None else f"lacks {number}"
            raise FileError(f"files.{name} {lack}")
        own[name] = frames[number if number in frames else None]
    passes = Passes.find(files, own, choices)
    if "color" not in passes.sources:
        there = [*(one[0] for one in passes.sources.values()), *passes.unused]
        raise FileError(
            f"no colour is among {', '.join(map(str, there))}: name it with passes.color= "
            "or files.color="
        )
    return passes


def _clip(shot: Shot, given: Given, choices: Choices, name: str) -> Clip:
    clip = Clip(name, {n: passes_of(n, files, given, choices) for n, files in shot.frames.items()})
    for number, passes in clip.frames.items():
        if odd := sorted(passes.sources.keys() ^ clip.first.sources.keys()):
            first = next(iter(clip.frames))
            raise FileError(
                f"{passes.sources['color'][0].file}: only one of frames {first} and {number} "
                f"has {', '.join(odd)}"
            )
    return clip
