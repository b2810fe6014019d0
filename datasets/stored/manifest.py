"""A dataset's folder: `manifest.json`, which lists its clips, and their files in `clips/`."""

from __future__ import annotations

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from stillray.errors import ArgumentError, FileError
from stillray.render.checks import as_count, as_number, check_choice
from stillray.render.io.files import blaming

MANIFEST, CLIPS = "manifest.json", "clips"
SPLITS = ("train", "validation", "test")
MOST_CLIPS = 1_000_000

_FORMAT, _VERSION = "stillray clips", 1
_MOST_BYTES = 1 << 28
_GOLDEN = 0x9E3779B97F4A7C15  # 2**64 over the golden ratio


@dataclass(frozen=True)
class Entry:
    """A clip that the dataset has, or will have once it is finished."""

    name: str
    split: str
    frames: int

    def __post_init__(self) -> None:
        check_choice("split", self.split, SPLITS)
        as_count("frames", self.frames, 1)


@dataclass(frozen=True)
class Manifest:
    """All the keys that gave a dataset's clips their meaning, and the clips in order."""

    config: dict[str, Any]
    clips: list[Entry]

    def encode(self) -> bytes:
        clips = [vars(entry) for entry in self.clips]
        stored = {"format": _FORMAT, "version": _VERSION, "config": self.config, "clips": clips}
        return json.dumps(stored, indent=1).encode() + b"\n"

    @staticmethod
    def read(folder: Path) -> Manifest:
        file = folder / MANIFEST
        with blaming(folder):
            if not file.is_file():
                cause = "it is not a folder" if folder.exists() else "there is no such folder"
                cause = f"it has no {MANIFEST}" if folder.is_dir() else cause
                raise FileError(f"{cause}; stillray generate and stillray import make datasets")
        with blaming(file):
            if file.stat().st_size > _MOST_BYTES:
                raise FileError(f"it is larger than {_MOST_BYTES:,} bytes")
            try:
                stored = json.loads(file.read_bytes())
                _check_format(stored)
                return Manifest(dict(stored["config"]), [Entry(**one) for one in stored["clips"]])
            except KeyError as error:
                raise FileError(f"it is damaged: it lacks {error}") from error
            except (ValueError, TypeError, RecursionError) as error:
                raise FileError(f"it is damaged: {error}") from error


def _check_format(stored: Any) -> None:
    if not isinstance(stored, dict) or stored.get("format") != _FORMAT:
        raise FileError("it is not the manifest of a Stillray dataset")
    if as_count("version", stored["version"], 1) > _VERSION:
        raise FileError(
            f"its format is version {stored['version']}, and this Stillray reads up to "
            f"{_VERSION}; upgrade Stillray"
        )


def clip_file(index: int) -> str:
    """A clip's path within its dataset."""
    return f"{CLIPS}/{index:06}.safetensors"


@dataclass(frozen=True)
class Shares:
    """The shares of the scenes that are kept out of training."""

    validation: float
    test: float

    def __post_init__(self) -> None:
        shares = [as_number(f"split.{name}", share) for name, share in vars(self).items()]
        if min(shares) < 0 or sum(shares) > 1:
            raise ArgumentError(
                f"split.validation and split.test must be 0 or more, and 1 at most in all: {shares}"
            )

    def split_at(self, place: float) -> str:
        """The split of a place in 0..1."""
        if place < self.validation:
            return "validation"
        return "test" if place > 1 - self.test else "train"

    def split_of(self, seed: int) -> str:
        """A scene's split. Steps of the golden ratio share out any run of seeds evenly."""
        return self.split_at((seed * _GOLDEN + 2**63) % 2**64 / 2**64)
