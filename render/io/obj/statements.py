"""An OBJ file's statements, sorted by kind.

It is read in blocks: tinyobjloader needs the whole text, and takes over 4 GiB for 3M triangles.
"""

import re
from collections import defaultdict
from pathlib import Path

import numpy as np

from stillray.render.io.limits import check_limit
from stillray.render.io.obj.tables import TABLES, read_faces, read_rows
from stillray.render.io.obj.text import as_statements, read_blocks

_RUN = re.compile(r"\n(v[tn]?|f)(?=\s).*(?:\n\1 .*)*+|\n(\S+)(.*)")


class Setting:
    """A kind of statement that holds for the faces after it, such as `usemtl`."""

    def __init__(self) -> None:
        self._numbers, self._labels, self._starts = {"": 0}, [0], [0]

    @property
    def names(self) -> list[str]:
        """The distinct arguments. The first is "", which holds until the first statement."""
        return list(self._numbers)

    def change(self, name: str, face: int) -> None:
        """Let a name hold from this face on."""
        self._labels.append(self._numbers.setdefault(name, len(self._numbers)))
        self._starts.append(face)

    def by_face(self, faces: int) -> np.ndarray:
        """`[faces]`: which of `names` holds at each."""
        return np.repeat(self._labels, np.diff(self._starts, append=faces))


class Statements:
    """All that a file says.

    Attributes:
        counts: how many `v`, `vt`, `vn` and `f` statements it has.
        rows: for each of the `TABLES`, the blocks that `read_rows` gives.
        faces: the blocks that `read_faces` gives.
        settings: by keyword. A name of `o` is the object's, and in a group, a line with that name.
        others: the other keywords, in order of first use.
    """

    def __init__(self, path: Path) -> None:
        self.counts = dict.fromkeys([*TABLES, "f"], 0)
        self.rows: dict[str, list[np.ndarray]] = {keyword: [] for keyword in TABLES}
        self.faces: list[tuple[np.ndarray, np.ndarray]] = []
        self.settings = {keyword: Setting() for keyword in ("o", "s", "usemtl", "mtllib")}
        self.others: dict[str, None] = {}
        self._object = ""
        for block in read_blocks(path):
            self._add(as_statements(block))

    def _start_part(self, keyword: str, name: str) -> None:
        """Objects stay apart even if their groups have one name, such as `default`."""
        self._object = name if keyword == "o" else self._object
        group = f"\n{name}" if keyword == "g" and name not in ("", self._object) else ""
        self.settings["o"].change(self._object + group, self.counts["f"])

    def _add(self, text: str) -> None:
        runs, counts, at_faces = defaultdict(list), self.counts, []
        for match in _RUN.finditer(text):
            if keyword := match[1]:
                runs[keyword].append(match[0])
                length = match[0].count("\n")
                counts[keyword] += length
                if keyword == "f":
                    at_faces.append([length, *(counts[table] for table in TABLES)])
            elif match[2] in ("o", "g"):
                self._start_part(match[2], match[3].strip())
            elif setting := self.settings.get(match[2]):
                setting.change(match[3].strip(), counts["f"])
            else:
                self.others[match[2]] = None
        check_limit("vertices", max(counts[table] for table in TABLES))
        check_limit("triangles", counts["f"])
        for keyword, lines in runs.items():
            if keyword == "f":
                lengths, tables = np.hsplit(np.array(at_faces, np.int32), [1])
                self.faces.append(read_faces("".join(lines), tables.repeat(lengths[:, 0], axis=0)))
            else:
                self.rows[keyword].append(read_rows(keyword, "".join(lines)))
