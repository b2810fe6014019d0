"""XML text as a tree of elements, within limits."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from xml.parsers import expat

from stillray.errors import FileError

XML_LIMITS = {
    "characters": 100_000_000,
    "elements": 2_000_000,
    "includes": 1_000,
    "search paths": 64,
    "levels of nesting": 64,
}
"""For a file with all that it includes. What parameters expand to counts as characters."""


def check_xml_limit(what: str, count: int) -> None:
    """Require no more of `what`, a key of `XML_LIMITS`, than its limit."""
    if count > XML_LIMITS[what]:
        raise FileError(f"it has more than {XML_LIMITS[what]:,} {what}, which is the limit")


class Budget(Counter[str]):
    """How much of each limited thing a scene has used."""

    def spend(self, what: str, count: int = 1) -> None:
        self[what] += count
        check_xml_limit(what, self[what])


@dataclass(eq=False, slots=True)
class Element:
    """A tag in lower case, and `place`, which tells a user where it is."""

    tag: str
    attributes: dict[str, str]
    place: str
    children: list[Element] = field(default_factory=list)

    def __getitem__(self, name: str) -> str:
        if name not in self.attributes:
            raise self.error(f"it needs the attribute {name!r}")
        return self.attributes[name]

    def error(self, cause: str) -> FileError:
        """An error to raise, which says where this element is."""
        name = f" {self.attributes['name']!r}" if "name" in self.attributes else ""
        return FileError(f"{self.place}: <{self.tag}>{name}: {cause}")


def read_elements(path: Path, budget: Budget, prefix: str = "") -> Element:
    """A file's root element. Every place starts with `prefix`."""
    budget.spend("characters", path.stat().st_size)
    parser, open_elements = expat.ParserCreate(), [Element("", {}, "")]

    def start(tag: str, attributes: dict[str, str]) -> None:
        budget.spend("elements")
        check_xml_limit("levels of nesting", len(open_elements))
        element = Element(tag.lower(), attributes, f"{prefix}line {parser.CurrentLineNumber}")
        open_elements[-1].children.append(element)
        open_elements.append(element)

    def refuse_definitions(name: str, system: object, public: object, has_subset: int) -> None:
        if has_subset:  # a few lines of these can expand to gigabytes, or name any file
            raise FileError(f"{prefix}a DOCTYPE that defines entities is not allowed")

    parser.StartElementHandler = start
    parser.EndElementHandler = lambda _: open_elements.pop()
    parser.StartDoctypeDeclHandler = refuse_definitions
    content = path.read_bytes()
    if content.lstrip().startswith(b"<?xml"):  # Mitsuba allows blank lines before it, unlike XML
        blank, _, rest = content.partition(b"<?xml")
        content = b"<?xml" + blank + rest
    try:
        parser.Parse(content, True)
    except FileError:
        raise
    except (expat.ExpatError, LookupError, ValueError) as error:  # the last two, for encodings
        raise FileError(f"{prefix}it is not valid XML: {error}") from error
    return open_elements[0].children[0]
