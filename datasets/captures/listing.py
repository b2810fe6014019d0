"""What a capture's file says of each picture, and finding the pictures that it names."""

import os
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import numpy as np

from stillray.datasets.captures.lens import Lens
from stillray.errors import FileError
from stillray.render.io.files import find_file

REDUCTIONS = ("", "_2", "_4", "_8")
"""Endings of the folders in which tools keep smaller copies, as in `images_2`."""

_SUFFIXES = (".png", ".jpg", ".jpeg", ".exr", ".hdr", ".tif", ".tiff", ".webp", ".bmp", ".tga")


@dataclass(frozen=True, kw_only=True, eq=False)
class Listed:
    """A picture that is yet to be read. `to_world` is a rigid `[4, 4]`, as a `Camera`'s."""

    name: str
    picture: Path
    mask: Path | None
    lens: Lens
    to_world: np.ndarray
    held_out: bool = False


def plain_name(reference: str) -> str:
    """A path with forward slashes and no "./"."""
    return str(PurePosixPath(reference.replace("\\", "/")))


def find_picture(folder: Path, reference: str) -> Path:
    """The picture that a file in `folder` names, with or without its suffix, or a smaller copy."""
    name = plain_name(reference)
    top, slash, rest = name.partition("/")
    for reduction in REDUCTIONS if top and slash else REDUCTIONS[:1]:
        stem = f"{top}{reduction}{slash}{rest}"
        choices = [stem] if stem.lower().endswith(_SUFFIXES) else [stem + s for s in _SUFFIXES]
        # A miss in `find_file` lists the folder, so the name as it is spelled goes first.
        exact = [one for one in choices if top and os.path.isfile(folder / one)]  # noqa: PTH113
        for choice in [*exact, *choices, stem]:
            if found := find_file(folder, choice):
                return found
    raise FileError(f"the picture {reference!r} is not in {folder}")
