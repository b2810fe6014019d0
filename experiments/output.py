"""A command's `out` folder.

A run replaces what the same command wrote there before and nobody has changed since. It never
replaces or removes anything else. Its files appear only once it has succeeded.
"""

import hashlib
import json
import os
import tempfile
from collections.abc import Container, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from stillray.errors import ArgumentError, FileError
from stillray.render.io import atomic_path
from stillray.render.io.files import blaming

RECORDS = ".stillray"
"""The folder inside `out` that lists each command's files with their digests."""


def as_folder(out: object) -> Path:
    """The key `out` as a path."""
    if not isinstance(out, str | Path) or not out:
        raise ArgumentError(f"out must be a folder's path, not {out!r}")
    return Path(os.path.expanduser(out))  # noqa: PTH111 (Path's raises for an unknown user)


def check_output(out: Path, command: str, names: Iterable[str]) -> None:
    """Require that files of these names, relative to `out`, would replace only our own."""
    recorded = _read_record(out, command)
    for name in names:
        file = out / name
        blockers = [one for one in file.parents if os.path.lexists(one) and not one.is_dir()]
        if blockers:
            raise FileError(f"{blockers[0]} is not a folder; choose another out")
        if os.path.lexists(file) and not _is_unchanged(file, recorded.get(name)):
            cause = "was changed after" if name in recorded else "is not from"
            raise FileError(f"{file} {cause} stillray {command}; move it, or choose another out")


@contextmanager
def output_folder(out: Path, command: str, names: Iterable[str]) -> Iterator[Path]:
    """An empty folder to write in, whose files move to `out` if the block ends well.

    `names` are the files to come, as far as they are known, so that a clash shows before the work.
    """
    check_output(out, command, names)
    made = [folder for folder in (out / RECORDS, out, *out.parents) if not folder.exists()]
    try:
        with blaming(f"{out} cannot be written"):
            (out / RECORDS).mkdir(parents=True, exist_ok=True)
            staging = tempfile.TemporaryDirectory(dir=out / RECORDS)
        with staging as folder:
            yield Path(folder)
            _publish(Path(folder), out, command)
    finally:
        _remove_if_empty(made)


def remove_output(out: Path, command: str) -> None:
    """Remove the command's unchanged files, and the folders that this leaves empty."""
    if _record(out, command).is_file():
        _remove_recorded(out, command)
        _record(out, command).unlink()
        _remove_if_empty([out / RECORDS, out])


def _publish(staging: Path, out: Path, command: str) -> None:
    files = sorted(file for file in staging.rglob("*") if file.is_file())
    digests = {file.relative_to(staging).as_posix(): _digest(file) for file in files}
    check_output(out, command, digests)
    with blaming(f"{out} cannot be written"):
        _remove_recorded(out, command, but=digests)
        # Files are swapped one by one, so none is ever missing. Meanwhile the record lists both
        # versions, so that a run killed here still knows its files next time.
        before = _read_record(out, command)
        both = {name: f"{before.get(name, '')} {digest}" for name, digest in digests.items()}
        _write_record(out, command, both)
        for name in digests:
            (out / name).parent.mkdir(parents=True, exist_ok=True)
            (staging / name).replace(out / name)
        _write_record(out, command, digests)


def _remove_recorded(out: Path, command: str, but: Container[str] = ()) -> None:
    for name, digests in _read_record(out, command).items():
        if name not in but and _is_unchanged(out / name, digests):
            (out / name).unlink()
            _remove_if_empty(out / folder for folder in Path(name).parents[:-1])


def _record(out: Path, command: str) -> Path:
    return out / RECORDS / f"{command}.json"


def _read_record(out: Path, command: str) -> dict[str, str]:
    """The files that the command last wrote. A missing or damaged record claims none."""
    try:
        return dict(json.loads(_record(out, command).read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}


def _write_record(out: Path, command: str, digests: dict[str, str]) -> None:
    with atomic_path(_record(out, command)) as record:
        record.write_text(json.dumps(digests, indent=1), encoding="utf-8")


def _is_unchanged(file: Path, digests: str | None) -> bool:
    is_plain = file.is_file() and not file.is_symlink()
    return digests is not None and is_plain and _digest(file) in str(digests).split()


def _digest(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def _remove_if_empty(folders: Iterable[Path]) -> None:
    for folder in folders:
        with suppress(OSError):
            folder.rmdir()
