"""The statements of an MTL file."""

import re
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from stillray.render.io.files import blaming
from stillray.render.io.obj.text import NUMBER, as_statements, malformed, read_blocks

_SYNONYMS = {
    "map_bump": "bump",
    "map_norm": "norm",
    "map_normal": "norm",
    "map_kn": "norm",
    "map_opacity": "map_d",
    "map_refl": "refl",
    "kt": "tf",
}
_XYZ_TO_RGB = [[3.2406, -1.5372, -0.4986], [-0.9689, 1.8758, 0.0415], [0.0557, -0.2040, 1.0570]]


@dataclass
class Definition:
    """One `newmtl` block.

    Attributes:
        by_blender: Blender wrote it, which gives several statements meanings of its own.
        statements: each statement's keyword and the text after it, by the keyword in lower case.
    """

    name: str
    file: Path
    by_blender: bool
    statements: dict[str, tuple[str, str]] = field(default_factory=dict)

    def __contains__(self, key: str) -> bool:
        return key in self.statements

    def text(self, key: str) -> str:
        """What follows a keyword; nothing if the statement is absent."""
        return self.statements.get(key, ("", ""))[1]

    def number(self, key: str, default: float) -> float:
        """A statement's first number."""
        return self._numbers(key, self.text(key).split()[:1], 1)[0] if key in self else default

    def color(self, key: str, default: float) -> list[float]:
        """A statement's RGB, none below 0. A single number stands for all three."""
        if key not in self:
            return [default] * 3
        words = self.text(key).lower().split()
        if words[0] == "xyz":
            return np.dot(_XYZ_TO_RGB, self._numbers(key, words[1:], 3)).clip(min=0).tolist()
        return [max(value, 0.0) for value in self._numbers(key, words, 3)]

    def _numbers(self, key: str, words: list[str], count: int) -> list[float]:
        words = words * count if len(words) == 1 else words[:count]
        if len(words) < count or not all(re.fullmatch(NUMBER, word) for word in words):
            wanted = "a number" if count == 1 else "one number or three"
            raise malformed(" ".join(self.statements[key]), wanted)
        return list(map(float, words))


def read_library(path: Path) -> dict[str, Definition]:
    """An MTL file's definitions by name; the first of each holds."""
    with blaming(path.name):
        text = "".join(read_blocks(path))
    by_blender = bool(re.match(r"\s*# Blender\b", text))
    definitions, current = dict[str, Definition](), Definition("", path, by_blender)
    for line in as_statements(text).split("\n"):
        keyword, _, rest = map(str.strip, line.partition(" "))
        key = _SYNONYMS.get(keyword.lower(), keyword.lower())
        if key == "newmtl":
            current = Definition(rest, path, by_blender)
            definitions.setdefault(rest, current)
        elif rest:
            current.statements[key] = keyword, rest
    return definitions
