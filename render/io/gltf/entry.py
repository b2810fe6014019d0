"""glTF's JSON, read with the type of every value checked."""

from __future__ import annotations

import json
import math
import reprlib
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

from stillray.errors import FileError

_LARGEST_FLOAT = 3.4e38


@dataclass(eq=False)
class Entry:
    """A JSON object that knows where it is, such as `meshes[2].primitives[0]`.

    A getter without a default requires its key. A null counts as absent. Each item of a list is
    made once, so it can key a dict, and knows its `index`.
    """

    fields: dict[str, Any]
    where: str = ""
    index: int = 0
    _lists: dict[str, list[Entry]] = field(default_factory=dict)

    @classmethod
    def parse(cls, text: bytes) -> Entry:
        """The object at the top of a JSON text."""
        try:
            fields = json.loads(text)
        except ValueError as error:
            raise FileError(f"it is not valid JSON: {error}") from error
        except RecursionError as error:
            raise FileError("its JSON is nested too deeply") from error
        if not isinstance(fields, dict):
            raise FileError("its JSON is not an object")
        return cls(fields)

    def __contains__(self, key: str) -> bool:
        return self.fields.get(key) is not None

    @property
    def name(self) -> str:
        """The name that the author gave it, or else its place."""
        return self.text("name", "") or self.where

    def text(self, key: str, default: str | None = None) -> str:
        return self._get(key, default, "a string", _is_text)

    def flag(self, key: str) -> bool:
        return self._get(key, False, "true or false", lambda value: isinstance(value, bool))

    def count(self, key: str, default: int | None = None) -> int:
        return int(self._get(key, default, "a whole number, 0 or more", _is_count))

    def number(self, key: str, default: float | None = None) -> float:
        return float(self._get(key, default, "a finite number", _is_number))

    def length(self, key: str) -> float:
        """A number that is infinite by default. Exporters write their largest float for that."""
        value = self.fields.get(key)
        if isinstance(value, int | float) and value > _LARGEST_FLOAT:
            return math.inf
        return self.number(key, math.inf)

    def choice(self, key: str, choices: Collection[Any], default: Any = None) -> Any:
        wanted = f"one of {', '.join(map(str, choices))}"
        return self._get(key, default, wanted, lambda value: value in list(choices))

    def numbers(self, key: str, default: Sequence[float]) -> list[float]:
        """As many numbers as `default` has."""

        def fits(value: Any) -> bool:
            return _list_of(_is_number)(value) and len(value) == len(default)

        return list(map(float, self._get(key, default, f"{len(default)} finite numbers", fits)))

    def texts(self, key: str) -> list[str]:
        return self._get(key, [], "a list of strings", _list_of(_is_text))

    def child(self, key: str) -> Entry:
        """The object under `key`; an empty one if it is absent."""
        return Entry(self._get(key, {}, "an object", _is_object), self._place(key))

    def extension(self, name: str) -> Entry:
        return self.child("extensions").child(name)

    def children(self, key: str) -> list[Entry]:
        """The list of objects under `key`; an empty one if it is absent."""
        if key not in self._lists:
            items = self._get(key, [], "a list of objects", _list_of(_is_object))
            place = self._place(key)
            self._lists[key] = [Entry(item, f"{place}[{i}]", i) for i, item in enumerate(items)]
        return self._lists[key]

    def target(self, key: str, entries: list[Entry]) -> Entry:
        """The one of `entries` whose index is under `key`."""
        return self._pick(key, self.count(key), entries)

    def targets(self, key: str, entries: list[Entry]) -> list[Entry]:
        """Those of `entries` whose indices are listed under `key`."""
        indices = self._get(key, [], "a list of indices", _list_of(_is_count))
        return [self._pick(key, int(index), entries) for index in indices]

    def _pick(self, key: str, index: int, entries: list[Entry]) -> Entry:
        if index >= len(entries):
            place = self._place(key)
            raise FileError(f"{place} holds index {index}, out of range: there are {len(entries)}")
        return entries[index]

    def _place(self, key: str) -> str:
        return f"{self.where}.{key}" if self.where else key

    def _get(self, key: str, default: Any, wanted: str, fits: Callable[[Any], bool]) -> Any:
        if key not in self:
            if default is None:
                raise FileError(f"{self._place(key)} is missing")
            return default
        value = self.fields[key]
        if not fits(value):
            raise FileError(f"{self._place(key)} must be {wanted}, not {reprlib.repr(value)}")
        return value


def _is_text(value: Any) -> bool:
    return isinstance(value, str)


def _is_object(value: Any) -> bool:
    return isinstance(value, dict)


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) <= _LARGEST_FLOAT


def _is_count(value: Any) -> bool:
    return _is_number(value) and value >= 0 and value == int(value)


def _list_of(fits: Callable[[Any], bool]) -> Callable[[Any], bool]:
    return lambda value: isinstance(value, list) and all(map(fits, value))
