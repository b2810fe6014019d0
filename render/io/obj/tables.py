"""The numbers of an OBJ file's `v`, `vn`, `vt` and `f` statements, many lines at a time.

Each text holds statements of one kind, with a line break before each.
"""

import re

import numpy as np

from stillray.errors import FileError
from stillray.render.io.obj.text import NUMBER, malformed

TABLES = ("v", "vt", "vn")
"""What a corner indexes, in the order in which it does."""

_INDEX = r"[-+]?+[0-9]{1,9}+"
_GRAMMAR = {
    "v": (rf"(?: ++{NUMBER}){{3,7}}", "three finite numbers"),
    "vn": (rf"(?: ++{NUMBER}){{3,7}}", "three finite numbers"),
    "vt": (rf"(?: ++{NUMBER}){{1,3}}", "one to three finite numbers"),
    "f": (rf"(?: ++{_INDEX}(?:/(?:{_INDEX})?+){{0,2}}+){{3,}}+", "three corners or more"),
}
_AS_SPACES = bytes.maketrans(b"\nf/", b"   ")


def read_rows(keyword: str, text: str) -> np.ndarray:
    """Float32 `[N, K]`, with NaN where a statement has fewer numbers than the longest."""
    _check(keyword, text)
    numbers = np.fromstring(text.replace(f"\n{keyword} ", " nan "), np.float32, sep=" ")
    is_start = np.isnan(numbers)
    sizes = np.diff(np.flatnonzero(is_start), append=len(numbers)) - 1
    rows = np.full((len(sizes), sizes.max()), np.nan, np.float32)
    rows[np.arange(rows.shape[1]) < sizes[:, None]] = numbers[~is_start]
    return rows


def read_faces(text: str, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each corner's rows in the `TABLES` `[N, 3]`, or -1 for none, and each face's size `[P]`.

    `counts` `[P, 3]` are the tables' lengths at each face, from which negative indices count back.
    """
    _check("f", text)
    content = text.encode()
    spaced = content.translate(_AS_SPACES)
    letters, is_gap = np.frombuffer(content, np.uint8), np.frombuffer(spaced, np.uint8) == ord(" ")
    before = np.flatnonzero(is_gap[:-1] & ~is_gap[1:])  # the letter before each number
    is_first = letters[before] == ord(" ")
    corner = is_first.cumsum() - 1
    slashes = (letters == ord("/")).cumsum(dtype=np.int32)[before]
    indices = np.zeros((corner[-1] + 1, 3), np.int32)
    indices[corner, slashes - slashes[is_first][corner]] = np.fromstring(spaced, np.int32, sep=" ")
    firsts = before[is_first].searchsorted(np.flatnonzero(letters == ord("f")))
    sizes = np.diff(firsts, append=len(indices))
    return _from_zero(indices, counts.repeat(sizes, axis=0)), sizes


def _from_zero(indices: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Indices `[N, 3]` as rows. Exporters write 0 for a vt or vn that a corner lacks."""
    rows = np.where(indices < 0, indices + counts, indices - 1)
    is_wrong = (rows < 0) & ((indices < 0) | [True, False, False])
    if is_wrong.any():
        corner, table = np.argwhere(is_wrong)[0]
        index = indices[corner, table]
        raise FileError(f"a face's {TABLES[table]} index, {index}, is zero or out of range")
    return rows


def _check(keyword: str, text: str) -> None:
    arguments, wanted = _GRAMMAR[keyword]
    if bad := re.search(rf"\n(?!{keyword}{arguments} *+(?:\n|\Z)).*", text):
        raise malformed(bad[0], wanted)
