"""The text conventions that OBJ and MTL files share."""

import re
from pathlib import Path

from stillray.errors import FileError

NUMBER = r"[-+]?+(?:[0-9]++\.?+[0-9]*+|\.[0-9]++)(?:[eE][-+]?+[0-9]{1,3}+)?+"
_NAMING_KEYWORDS = r"(?i:newmtl|usemtl|mtllib|map_|norm|bump|refl|[og] )"


def read_text(path: Path) -> str:
    """The file's text. Some exporters pad it with zero bytes, or end it as DOS did."""
    text = path.read_text(encoding="utf-8-sig", errors="replace").rstrip("\0\x1a")
    if "\0" in text:
        raise FileError("it holds zero bytes, so it is binary or UTF-16; it must be UTF-8 text")
    return text


def as_statements(text: str) -> str:
    """Each statement between two line breaks, without comments, indentation or continuations.

    Where a line holds a name, only a # that stands alone starts a comment: exporters write names
    such as `Material #25`.
    """
    text = re.sub(r"\n[ \ufeff]+", "\n", f"\n{text}\n".replace("\t", " "))
    text = re.sub(rf"(\n(?!{_NAMING_KEYWORDS})[^\n#]*+)#.*", r"\1", text)
    text = re.sub(r" #(?!\S).*", "", text)
    return re.sub(r"\\ *+\n(?!\Z)", " ", text)


def malformed(statement: str, wanted: str) -> FileError:
    """The error for a statement that is not as it should be."""
    return FileError(f"{statement.strip()[:80]!r} must be {wanted}")
