"""The text conventions that OBJ and MTL files share."""

import re
from collections.abc import Iterator
from pathlib import Path

from stillray.errors import FileError
from stillray.render.io.files import with_legacy_letters

NUMBER = r"[-+]?+(?:[0-9]++\.?+[0-9]*+|\.[0-9]++)(?:[eE][-+]?+[0-9]{1,3}+)?+"
_NAMING_KEYWORDS = r"(?i:newmtl|usemtl|mtllib|map_|norm|bump|refl|[og] )"
_BLOCK_LETTERS = 1 << 20


def read_blocks(path: Path) -> Iterator[str]:
    """The file's text, cut between statements. Bytes that are no UTF-8 are Windows-1252."""
    with path.open(encoding="utf-8-sig", errors="surrogateescape") as file:
        while lines := file.readlines(_BLOCK_LETTERS):
            while "\\" in lines[-1]:  # it may be continued
                lines.append(file.readline())
            text = "".join(lines).rstrip("\0\x1a")  # some exporters pad it, or end it as DOS did
            if "\0" in text:
                raise FileError("it holds zero bytes, so it is binary or UTF-16, not UTF-8 text")
            yield with_legacy_letters(text)


def as_statements(text: str) -> str:
    """Each statement between two line breaks, without comments, indentation or continuations.

    Where a line holds a name, only a # that stands alone starts a comment: exporters write names
    such as `Material #25`.
    """
    text = re.sub(r"\n(?:[^\S\n]|\ufeff)+", "\n", f"\n{text}\n".replace("\t", " "))
    if "#" in text:
        text = re.sub(rf"(\n(?!{_NAMING_KEYWORDS})[^\n#]*+)#.*", r"\1", text)
        text = re.sub(r" #(?!\S).*", "", text)
    return re.sub(r"\\ *+\n(?!\Z)", " ", text)


def malformed(statement: str, wanted: str) -> FileError:
    """The error for a statement that is not as it should be."""
    return FileError(f"{statement.strip()[:80]!r} must be {wanted}")
