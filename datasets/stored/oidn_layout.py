"""The folders of EXR files on which Open Image Denoise trains.

A file is named `<view>_<sample>.<feature>.exr`. A view's samples are numbers, as in `0001` or
`64spp`, and the highest is its reference unless one is called that.
"""

import json
import re
from dataclasses import dataclass
from pathlib import Path

from stillray.datasets.compact import Clip
from stillray.errors import FileError
from stillray.render.io import write_exr
from stillray.render.io.files import blaming
from stillray.render.io.shots import MOST_FILES, Files

FOLDERS = {"train": "train", "validation": "valid", "test": "test"}
"""What its scripts call each split."""

REFERENCE_NAMES = ("ref", "reference", "gt", "target")

_SPLIT_OF = {name: split for split, own in FOLDERS.items() for name in (split, own)}
_NAME = re.compile(
    rf"(.+)_(?:(\d+)(?:spp)?|{'|'.join(REFERENCE_NAMES)})\.([^.]+)\.exr", re.IGNORECASE
)


def export_clip(clip: Clip, folder: Path) -> None:
    """Write each frame as a view, with a sample for each noisy version."""
    for version in range(len(clip.noisy)):
        pair = clip.take(version)
        noisy, albedo = pair.noisy, pair.noisy.albedo
        if albedo is not None and noisy.specular_albedo is not None:
            albedo = (albedo + noisy.specular_albedo).clamp(max=1)
        features = {"hdr": noisy.color, "alb": albedo, "nrm": noisy.normal}
        images = {f"{version + 1:04}.{name}": one for name, one in features.items()}
        for name, frames in (images | {"ref.hdr": None if version else pair.reference}).items():
            for index, image in enumerate(() if frames is None else frames):
                write_exr(folder / f"frame_{index:04}_{name}.exr", image)
    # A view's metadata is looked for under ever shorter starts of its name.
    with blaming(f"{folder} cannot be written"):
        (folder / "frame.json").write_text(json.dumps({"exposure": clip.exposure}))


@dataclass(frozen=True)
class View:
    """One picture's files.

    Attributes:
        scene: the folder that it lies in, if it has one below its split's; or else its name.
        split: the one that a folder on its path is named for, as `train` or `rt_valid` are.
    """

    name: str
    scene: str
    split: str | None
    noisy: list[Files]
    reference: Files


def find_views(folder: Path) -> list[View]:
    """Every view in and below a folder, by the files' names alone."""
    samples: dict[Path, dict[float, Files]] = {}
    with blaming(folder):
        if not folder.is_dir():
            raise FileError("there is no such folder")
        for count, file in enumerate(folder.rglob("*")):
            if count == MOST_FILES:
                raise FileError(f"it holds more than {MOST_FILES:,} files")
            path, match = file.relative_to(folder), _NAME.fullmatch(file.name)
            if match and not any(part.startswith(".") for part in path.parts):
                view, number, feature = match.groups()
                files = samples.setdefault(path.parent / view, {}).setdefault(
                    float(number or "inf"), {}
                )
                if (other := files.setdefault(feature.lower(), file)) != file:
                    raise FileError(f"{other.name} and {path} are the same sample")
        if not samples:
            raise FileError(
                "no file is named like view_0001.hdr.exr; for other names give reference= too, "
                "which may be the same folder"
            )
    return [_view(folder, path, samples[path]) for path in sorted(samples)]


def _view(folder: Path, path: Path, samples: dict[float, Files]) -> View:
    *noisy, reference = (dict(sorted(samples[number].items())) for number in sorted(samples))
    if not noisy:
        raise FileError(f"{folder / path} needs a noisy sample and a reference, but has only one")
    top, *below = path.parts
    split = _SPLIT_OF.get(top.lower().rpartition("_")[2]) if below else None
    scene = "/".join(path.parts[: 2 if split else 1])
    return View(path.as_posix(), scene, split, noisy, reference)
