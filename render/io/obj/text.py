"""The text conventions that OBJ and MTL files share."""

import re
from pathlib import Path

from stillray.errors import FileError

NUMBER = r"[-+]?+(?:[0-9]++\.?+[0-9]*+|\.[0-9]++)(?:[eE][-+]?+[0-9]{1,3}+)?+"
_NAMING_KEYWORDS = r"newmtl|usemtl|mtllib|map_|norm|[og] "


def read_statements(path: Path) -> str:
    """The file's text without comments or indentation, and with continued lines joined.

    Where a line holds a name, only a # that stands alone starts a comment: exporters write names
    such as `Material #25`.
    """
    text = "\n" + path.read_text(encoding="utf-8-sig", errors="replace")
    text = re.sub(r"\n[ \t]+", "\n", text.replace("\t", " "))
    text = re.sub(rf"(\n(?!{_NAMING_KEYWORDS})[^\n#]*+)#.*", r"\1", text)
    text = re.sub(r" #(?!\S).*", "", text)
    return re.sub(r"\\ *\n", " ", text)[1:]


def malformed(statement: str, wanted: str) -> FileError:
    """The error for a statement that is not as it should be."""
    return FileError(f"{statement.strip()[:80]!r} must be {wanted}")
