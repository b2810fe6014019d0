"""Finding the files to read, and naming them in errors."""

import os
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from stillray.errors import ArgumentError, FileError

PathLike = str | os.PathLike[str]
_LONGEST_TAIL = 8  # parts of a foreign path that are tried below a scene's folder
_LEGACY_LETTERS = {
    0xDC00 + byte: bytes([byte]).decode("cp1252", "ignore") or chr(byte) for byte in range(128, 256)
}


@contextmanager
def blaming(source: object) -> Iterator[None]:
    """Raise what goes wrong with the input inside as a `FileError` that starts with `source`."""
    try:
        yield
    except (FileError, ArgumentError) as error:
        raise FileError(f"{source}: {error}") from error
    except OSError as error:
        raise FileError(f"{source}: {error.strerror or error}") from error
    except UnicodeDecodeError as error:  # from a C++ library that quotes a damaged header
        raise FileError(f"{source}: it holds a name that is not valid UTF-8") from error
    except MemoryError as error:
        raise FileError(f"{source}: it does not fit in memory") from error


def as_path(name: str, path: PathLike) -> Path:
    """The argument `name` as a path, with `~` expanded."""
    if not isinstance(path, str | os.PathLike):
        raise ArgumentError(f"{name} must be a path, not {type(path).__name__}")
    return Path(os.path.expanduser(path))  # noqa: PTH111 (Path's raises for an unknown user)


def existing_file(name: str, path: PathLike) -> Path:
    """The argument `name` as the path of a regular file that is not empty."""
    file = as_path(name, path)
    with blaming(file):
        if not file.is_file():
            raise FileError("it is not a file" if file.exists() else "there is no such file")
        if file.stat().st_size == 0:
            raise FileError("the file is empty")
    return file


def find_file(folder: Path, reference: str) -> Path | None:
    """The regular file that a scene in `folder` refers to, if there is one.

    Scenes made on Windows have backslashes, any letter case, and paths that were true only on
    their author's disk, so ever shorter tails of the path are tried in `folder`, down to the bare
    name. A network share is never looked at.
    """
    path = Path(reference.replace("\\", "/"))
    parts = path.parts[bool(path.anchor) :]
    is_share = path.as_posix().startswith("//")
    found = None if is_share else _descend(folder / path.anchor, parts)
    for length in range(min(len(parts), _LONGEST_TAIL), 0, -1):
        found = found or _descend(folder, parts[-length:])
    return found


def _descend(path: Path, parts: tuple[str, ...]) -> Path | None:
    for part in parts:
        if not path.is_dir():
            return None
        if os.path.exists(path / part):  # noqa: PTH110 (Path's raises for an overlong name)
            path /= part
        else:
            alike = (entry for entry in path.iterdir() if _folded(entry.name) == _folded(part))
            if (match := min(alike, default=None)) is None:
                return None
            path = match
    return path if path.is_file() else None


def _folded(name: str) -> str:
    """A name without its letter case, and with accents spelled one way: macOS has its own."""
    return unicodedata.normalize("NFC", with_legacy_letters(name).casefold())


def with_legacy_letters(text: str) -> str:
    """Text that was decoded with `surrogateescape`, with its bytes that are no UTF-8 as letters."""
    return text if text.isascii() else text.translate(_LEGACY_LETTERS)
