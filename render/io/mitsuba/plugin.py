"""An object of a Mitsuba scene, with checked access to its properties."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from stillray.errors import FileError


@dataclass(eq=False)
class Plugin:
    """An element such as `<bsdf type="diffuse">`. It remembers which properties were asked for.

    Attributes:
        place: its line, and its file if that is an included one.
        properties: each one's tag and value, by name. Nested plugins are among them.
    """

    tag: str
    kind: str
    id: str = ""
    place: str = ""
    properties: dict[str, tuple[str, Any]] = field(default_factory=dict)
    asked: set[str] = field(default_factory=set)

    def __contains__(self, name: str) -> bool:
        return name in self.properties

    def __str__(self) -> str:
        return f"{self.kind} {self.tag}"

    def error(self, cause: str) -> FileError:
        """An error to raise, which says where this plugin is."""
        return FileError(f"{self.place}: {self}{f' {self.id!r}' if self.id else ''}: {cause}")

    def get(self, name: str, tags: Collection[str], default: Any = None) -> Any:
        """A property written with one of these tags. It is required unless it has a default."""
        self.asked.add(name)
        if name not in self and default is None:
            raise self.error(f"it needs a {name}")
        if name not in self:
            return default
        tag, value = self.properties[name]
        if tag not in tags:
            raise self.error(f"{name} must be a <{'> or <'.join(tags)}>, not a <{tag}>")
        return value

    def number(self, name: str, default: float | None = None) -> float:
        return float(self.get(name, ("float", "integer"), default))

    def positive(self, name: str, default: float | None = None) -> float:
        if (value := self.number(name, default)) <= 0:
            raise self.error(f"{name} must be above 0, not {value:g}")
        return value

    def flag(self, name: str, default: bool = False) -> bool:
        return self.get(name, ("boolean",), default)

    def text(self, name: str, default: str | None = None) -> str:
        return self.get(name, ("string",), default)

    def choice(self, name: str, choices: Collection[str], default: str) -> str:
        """The one of `choices` that a string names, in any letter case."""
        given = self.text(name, default)
        for choice in choices:
            if choice.lower() == given.strip().lower():
                return choice
        raise self.error(f"{name} must be one of {', '.join(choices)}, not {given!r}")

    def vector(self, name: str, default: tuple[float, float, float]) -> np.ndarray:
        return np.array(self.get(name, ("point", "vector"), default), float)

    def transform(self, name: str = "to_world") -> np.ndarray:
        """An affine `[4, 4]` that acts on columns."""
        return self.get(name, ("transform",), np.eye(4))

    def tag_of(self, name: str) -> str | None:
        return self.properties[name][0] if name in self else None

    def children(self, tag: str) -> list[Plugin]:
        """The nested plugins of one tag, whatever their names."""
        return [self.get(name, (tag,)) for name in self.properties if self.tag_of(name) == tag]

    def child(self, tag: str) -> Plugin | None:
        """The nested plugin of a tag that may appear once."""
        found = self.children(tag)
        if len(found) > 1:
            raise self.error(f"it holds {len(found)} <{tag}>s, but takes one")
        return found[0] if found else None

    def skip(self, *names: str) -> None:
        """Count properties as read which have no bearing on the picture."""
        self.asked.update(names)

    def unread(self) -> Iterator[str]:
        """What nobody has asked for: a value's name, or a nested plugin's kind."""
        for name, (_, value) in self.properties.items():
            if name not in self.asked:
                yield str(value) if name.startswith("_arg_") else name
