"""Filling a dataset's folder from any number of processes, each of which may be killed."""

import json
import os
import shutil
import uuid
from pathlib import Path

import filelock

from stillray.datasets.stored.manifest import CLIPS, MANIFEST, Manifest
from stillray.errors import FileError
from stillray.render.io.files import blaming

_WORK = ".stillray"


def check_folder(folder: Path, wanted: Manifest) -> Manifest | None:
    """The manifest in a folder, if it has one. Require that `wanted`'s clips would belong there."""
    with blaming(folder):
        # In this order, since another process may be writing the manifest and then a clip.
        has_clips = any((folder / CLIPS).glob("*.safetensors"))
        if not (folder / MANIFEST).exists():
            if has_clips:
                raise FileError(f"it has clips but no {MANIFEST}; choose another out")
            return None
    found, config = Manifest.read(folder), json.loads(json.dumps(wanted.config))
    if (command := found.config.get("command")) != config.get("command"):
        raise FileError(f"{folder} was made by stillray {command}; choose another out")
    for key in config | found.config:
        if found.config.get(key) != config.get(key):
            was, now = (
                json.dumps(one.get(key), separators=(",", ":")) for one in (found.config, config)
            )
            raise FileError(
                f"{folder} was made with {key}={was}, not {now}; give that, or choose another out"
            )
    return found


def begin(folder: Path, wanted: Manifest) -> None:
    """Start a dataset, or join one with the same config. Its list of clips only ever grows."""
    with blaming(f"{folder} cannot be written"):
        (folder / _WORK).mkdir(parents=True, exist_ok=True)
        held = filelock.FileLock(folder / _WORK / "manifest.lock").acquire()
    with held:
        found = check_folder(folder, wanted)
        if found is None or len(found.clips) < len(wanted.clips):
            publish(folder, MANIFEST, wanted.encode())


def publish(folder: Path, name: str, content: bytes) -> None:
    """Write a file whole or not at all, and clear away what killed writers left of it."""
    file, drafts = folder / name, folder / _WORK / Path(name).stem
    draft = drafts / uuid.uuid4().hex
    with blaming(f"{file} cannot be written"):
        try:
            file.parent.mkdir(exist_ok=True)
            drafts.mkdir(parents=True, exist_ok=True)
            draft.write_bytes(content)
            with draft.open("ab") as written:  # or a power cut could leave the name and no bytes
                os.fsync(written)
            draft.replace(file)
        except FileNotFoundError:
            if not file.is_file():  # or else another process wrote it, and cleared our draft away
                raise
        finally:
            draft.unlink(missing_ok=True)
    shutil.rmtree(drafts, ignore_errors=True)
