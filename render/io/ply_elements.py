"""The tables of a PLY file, whatever they mean.

pyminiply gives no list but the indices, no alpha and no comment, so the format is read here.
"""

import re
import struct
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from stillray.errors import FileError
from stillray.render.io.files import with_legacy_letters
from stillray.render.io.limits import check_limit

_OLD_TYPES = {"char": "i1", "short": "i2", "int": "i4", "float": "f4", "double": "f8"}
_OLD_TYPES |= {"uchar": "u1", "ushort": "u2", "uint": "u4"}
_TYPES = {name: np.dtype(code) for name, code in _OLD_TYPES.items()}
_TYPES |= {kind.name: kind for kind in [*_TYPES.values(), np.dtype("i8"), np.dtype("u8")]}
_FORMATS = {"ascii": "", "binary_little_endian": "<", "binary_big_endian": ">"}
_LIMITED = {"vertex": "vertices", "face": "triangles"}


@dataclass
class Property:
    """A column of `kind`. With a `size_kind` it holds a list a row."""

    name: str
    kind: np.dtype
    size_kind: np.dtype | None = None


@dataclass
class Element:
    """A table of `count` rows.

    Attributes:
        columns: values by property; a list property's are those of one row after another.
        sizes: by list property, how many values each row has.
    """

    name: str
    count: int
    properties: list[Property] = field(default_factory=list)
    columns: dict[str, np.ndarray] = field(default_factory=dict)
    sizes: dict[str, np.ndarray] = field(default_factory=dict)


def read_elements(path: Path) -> tuple[dict[str, Element], list[str]]:
    """A file's tables by name, in lower case, and its comments."""
    content = path.read_bytes()
    if not re.match(rb"(?i)(?:\xef\xbb\xbf)?\s*ply\s", content):
        raise FileError("it does not start with 'ply'")
    end = re.search(rb"(?i)[\r\n][ \t]*+end_header[ \t]*+(?:\r\n|\r|\n|\Z)", content)
    if end is None:
        raise FileError("its header has no end_header line")
    header = with_legacy_letters(content[: end.start()].decode("utf-8-sig", "surrogateescape"))
    order, elements, comments = _parse_header(header)
    body = _Body(content[end.end() :], order)
    for element in elements:
        body.read(element)
    body.check_end()
    return {element.name: element for element in reversed(elements)}, comments


def _parse_header(header: str) -> tuple[str, list[Element], list[str]]:
    """The byte order, which is "" for text, the empty elements and the comments."""
    order, elements, comments = None, list[Element](), []
    lines = [line.strip() for line in re.split(r"[\r\n]+", header.strip())[1:]]
    check_limit("lines in a PLY header", len(lines))
    for line in lines:
        match line.lower().split():
            case ["format", name, *_] if name in _FORMATS:
                order = _FORMATS[name]
            case ["element", name, count] if re.fullmatch("[0-9]{1,18}", count):
                if name in _LIMITED:
                    check_limit(_LIMITED[name], int(count))
                elements.append(Element(name, int(count)))
            case ["property", kind, name] if elements and kind in _TYPES:
                elements[-1].properties.append(Property(name, _TYPES[kind]))
            case ["property", "list", size, kind, name] if elements and {size, kind} <= {*_TYPES}:
                elements[-1].properties.append(Property(name, _TYPES[kind], _TYPES[size]))
            case ["format" | "element" | "property", *_]:
                raise FileError(f"its header's line {line[:80]!r} is malformed")
            case ["comment", *_]:
                comments.append(line[len("comment") :].strip())
    if order is None:
        raise FileError("its header has no format line")
    for element in elements:
        if len({column.name for column in element.properties}) < len(element.properties):
            raise FileError(f"its {element.name[:40]!r} element has two properties of one name")
    return order, elements, comments


class _Body:
    """The data after the header, read in order. Text is first turned into binary float64."""

    def __init__(self, content: bytes, order: str) -> None:
        self.content, self.order, self.place = content if order else _numbers(content), order, 0

    def read(self, element: Element) -> None:
        """Fill the element's columns from the rows that come next."""
        if not (element.properties and element.count):
            return
        places = self._row_starts(element)
        for column in element.properties:
            width = self._stored(column.kind).itemsize
            if column.size_kind is None:
                values, places = self._at(places, column.kind), places + width
            else:
                sizes = element.sizes[column.name] = self._at(places, column.size_kind).astype(int)
                places = places + self._stored(column.size_kind).itemsize
                items = np.repeat(places - (np.cumsum(sizes) - sizes) * width, sizes)
                values = self._at(items + np.arange(len(items)) * width, column.kind)
                places = places + sizes * width
            element.columns[column.name] = _as_declared(values, column, element)
        self.place = int(places[-1])

    def check_end(self) -> None:
        """Require that all was read, since a count that is too small shifts every later value."""
        rest = self.content[self.place :]
        if rest.strip(b"\0 \t\r\n") if self.order else rest:
            raise FileError("it holds more data than its header declares")

    def _stored(self, kind: np.dtype) -> np.dtype:
        return kind.newbyteorder(self.order) if self.order else np.dtype(np.float64)  # type: ignore[arg-type]

    def _at(self, places: np.ndarray, kind: np.dtype) -> np.ndarray:
        """The values that start at these bytes."""
        stored = self._stored(kind)
        count = max(len(self.content) - stored.itemsize + 1, 0)
        return np.ndarray(count, stored, self.content, strides=(1,))[places]

    def _row_starts(self, element: Element) -> np.ndarray:
        """Where each row starts. All of them are then known to lie inside the file."""
        lists, tail = self._layout(element)
        shortest = tail + sum(gap + self._stored(kind).itemsize for gap, kind, _ in lists)
        if self.place + element.count * shortest > len(self.content):
            raise _truncated(element)
        # Most files have lists of one length, and then no row needs to be walked but the first.
        stride = self._walk(element, 1)[1] - self.place
        if self.place + element.count * stride <= len(self.content):
            places = starts = self.place + np.arange(element.count) * stride
            for gap, kind, width in lists:
                sizes = self._at(places + gap, kind)
                if (sizes != sizes[0]).any():
                    break
                places = places + (gap + self._stored(kind).itemsize + int(sizes[0]) * width)
            else:
                return starts
        return self._walk(element, element.count)[:-1]

    def _layout(self, element: Element) -> tuple[list[tuple[int, np.dtype, int]], int]:
        """For each list the bytes before it, its size's type and an item's bytes; then the rest."""
        lists, gap = [], 0
        for column in element.properties:
            width = self._stored(column.kind).itemsize
            if column.size_kind is None:
                gap += width
            else:
                lists.append((gap, column.size_kind, width))
                gap = 0
        return lists, gap

    def _walk(self, element: Element, count: int) -> np.ndarray:
        """Where the first `count` rows start, and where the last of them ends."""
        lists, tail = self._layout(element)
        steps = [(gap, self._unpacker(kind), width) for gap, kind, width in lists]
        content, place, starts = self.content, self.place, np.empty(count + 1, int)
        for row in range(count):
            starts[row] = place
            for gap, unpacker, width in steps:
                if place + gap + unpacker.size > len(content):
                    raise _truncated(element)
                (size,) = unpacker.unpack_from(content, place + gap)
                if size < 0 or size % 1 != 0:
                    raise FileError(f"{element.name} {row} has a list of {size:g} values")
                place += gap + unpacker.size + int(size) * width
            place += tail
            if place > len(content):
                raise _truncated(element)
        starts[count] = place
        return starts

    def _unpacker(self, kind: np.dtype) -> struct.Struct:
        if not self.order:
            return struct.Struct("d")
        return struct.Struct(self.order + {"l": "q", "L": "Q"}.get(kind.char, kind.char))


def _numbers(text: bytes) -> bytes:
    """The words of a text as float64."""
    try:
        return np.fromstring(text, sep=" ").tobytes() if text.strip() else b""
    except ValueError as error:
        word = next(
            (word[0] for word in re.finditer(rb"\S+", text) if not _is_number(word[0])), b""
        )
        shown = word[:40].decode(errors="replace")
        raise FileError(f"its data holds {shown!r}, which is no number") from error


def _is_number(word: bytes) -> bool:
    return bool(re.fullmatch(rb"(?i)[-+]?(?:(?:\d++\.?\d*+|\.\d++)(?:e[-+]?\d++)?|nan|inf)", word))


def _as_declared(values: np.ndarray, column: Property, element: Element) -> np.ndarray:
    """Values in their property's type, if that is an integer, and else in float64."""
    if column.kind.kind == "f":
        return values.astype(np.float64)
    with np.errstate(invalid="ignore"):
        whole = values.astype(column.kind)
    if (wrong := values[whole != values]).size:
        raise FileError(f"a {element.name}'s {column.name} is {wrong[0]:g}, no {column.kind}")
    return whole


def _truncated(element: Element) -> FileError:
    return FileError(f"it is truncated: it declares {element.count:,} rows of {element.name!r}")
