"""What `stillray import` is to read: which files make each clip, from names and headers alone."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from omegaconf import DictConfig

from stillray.datasets.stored.oidn_layout import REFERENCE_NAMES, View, find_views
from stillray.errors import ArgumentError, FileError
from stillray.experiments import footage
from stillray.render.checks import as_count, check_choice
from stillray.render.io.files import as_path
from stillray.render.io.passes import Choices, Passes
from stillray.render.io.shots import Files, Shot, find_shots

_CLEAN_NAMES = (*REFERENCE_NAMES, "clean")
_CLEAN = Choices({"color": list(_CLEAN_NAMES)})
_SAMPLE_COUNT = re.compile(r"(^|_)\d+_?spp(?=_|$)")


@dataclass(frozen=True, kw_only=True)
class Source:
    """One clip's files.

    Attributes:
        scene: clips of one scene go to one split.
        split: None to leave it to the shares.
        versions: each noisy version's frames.
    """

    name: str
    scene: str
    split: str | None = None
    versions: list[list[Passes]]
    references: list[Passes]


def find_sources(config: DictConfig, out: Path) -> list[Source]:
    """The clips of `input` and `reference`, or of `input` alone in OIDN's layout."""
    if config.input is None and config.reference is None:
        raise ArgumentError("give input=, a folder in OIDN's layout, or input= and reference=")
    check_choice("temporal", config.temporal, ("auto", True, False))
    frames, choices = as_count("frames", config.frames, 1), footage.read_choices(config)
    if config.reference is None:
        return [_of_view(view, choices) for view in find_views(as_path("input", config.input))]
    path = as_path("reference", config.reference)
    is_mixed = isinstance(config.input, str) and _same_place(as_path("input", config.input), path)
    clips = footage.find_clips(config, out, _CLEAN_NAMES if is_mixed else ())
    shots = {shot.name: shot for shot in find_shots(path, _CLEAN.names, _CLEAN.colors, out)}
    sources: list[Source] = []
    for clip in clips:
        shot = _clean_shot(clip, shots, len(clips) == 1, is_mixed)
        references = _references(clip, shot, path, choices)
        is_temporal = (
            "motion" in clip.first.sources if config.temporal == "auto" else config.temporal
        )
        for run in _runs(clip, frames if is_temporal else 1):
            name = " ".join([clip.name or "shot", *([] if run[0] is None else [str(run[0])])])
            source = Source(
                name=name,
                scene=_scene(clip.name) + (f" {run[0]}" if config.temporal is False else ""),
                versions=[[clip.frames[number] for number in run]],
                references=[references[number] for number in run],
            )
            sources.append(source)
    return sources


def _same_place(one: Path, other: Path) -> bool:
    return os.path.realpath(one) == os.path.realpath(other)


def _scene(shot: str) -> str:
    """A shot's name without its number of samples: hall_4spp and hall_4096spp show one thing."""
    return _SAMPLE_COUNT.sub("", shot).strip("_")


def _clean_shot(clip: footage.Clip, shots: dict[str, Shot], alone: bool, is_mixed: bool) -> Shot:
    """The shot of a clip's references. Among the noisy files, only those named as such count."""
    if is_mixed:
        named = {
            name: Shot(frames={n: one for n, one in shot.frames.items() if _named_clean(one)})
            for name, shot in shots.items()
        }
        shots = {name: shot for name, shot in named.items() if shot.frames} or shots
    if clip.name in shots:
        return shots[clip.name]
    alike = [x for name, x in shots.items() if _scene(name) == _scene(clip.name)]
    candidates = alike or (list(shots.values()) if alone else [])
    return candidates[0] if len(candidates) == 1 else Shot()


def _named_clean(files: Files) -> Files:
    """The file that is named as a reference, if one is, as a frame's colour."""
    return next(({"": file} for name, file in files.items() if name in _CLEAN_NAMES), {})


def _of_view(view: View, choices: Choices) -> Source:
    noisy = [footage.passes_of(None, files, {}, choices) for files in view.noisy]
    for passes in noisy:
        if odd := sorted(passes.sources.keys() ^ noisy[0].sources.keys()):
            both = f"{color_file(noisy[0])} and {color_file(passes).name}"
            raise FileError(f"only one of {both} has {', '.join(odd)}")
    return Source(
        name=view.name,
        scene=view.scene,
        split=view.split,
        versions=[[passes] for passes in noisy],
        references=[_color_of(view.reference, choices)],
    )


def _references(
    clip: footage.Clip, shot: Shot, path: Path, choices: Choices
) -> dict[int | None, Passes]:
    """For each frame. One picture goes with one picture, whatever their names."""
    files = shot.frames
    if len(files) == len(clip.frames) == 1:
        files = dict(zip(clip.frames, files.values()))
    references = {}
    for number, passes in clip.frames.items():
        if number not in files:
            raise FileError(f"{path} has no reference for {color_file(passes)}")
        references[number] = _color_of(files[number], choices)
        if color_file(references[number]).samefile(color_file(passes)):
            raise FileError(f"{color_file(passes)} is its own reference; keep the two kinds apart")
    return references


def _color_of(files: Files, choices: Choices) -> Passes:
    files = _named_clean(files) or files
    try:
        found = footage.passes_of(None, files, {}, Choices({}, choices.layer))
    except FileError:
        own = {name: one for name, one in choices.passes.items() if name == "color"}
        found = footage.passes_of(None, files, {}, Choices(own, choices.layer))
    return Passes({"color": found.sources["color"]}, [], False)


def _runs(clip: footage.Clip, most: int) -> Iterator[list[int | None]]:
    """Consecutive frames, at most so many at a time."""
    run: list[int | None] = []
    cuts = set(clip.after_gaps())
    for number in clip.frames:
        if len(run) == most or number in cuts:
            yield run
            run = []
        run.append(number)
    yield run


def color_file(passes: Passes) -> Path:
    return passes.sources["color"][0].file
