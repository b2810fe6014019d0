"""The keys that make a scene a game's level: its weather, zones, roles and materials."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

from stillray.errors import ArgumentError
from stillray.experiments.config_values import given, plain
from stillray.render import Flashlight, HeightFog, Scene, Zone
from stillray.render.checks import as_number, check_choice
from stillray.render.scene.guessing import guess_materials
from stillray.render.scene.roles import OBJECT_FLAGS
from stillray.render.scene.scene import check_scene

GAME_KEYS = ("wetness", "flashlight", "height_fog", "zones", *OBJECT_FLAGS, "materials")

Changes = dict[str, Any] | bool | None
"""To a scene's flashlight or fog: some of its fields, False to remove it, or None to leave it."""


@dataclass(frozen=True)
class GameKeys:
    """Those that were given, checked as far as they can be without the scene.

    Attributes:
        attributes: values that take the place of the scene's, by name.
        guess, overrides: as `guess_materials` takes them.
    """

    attributes: dict[str, Any]
    flashlight: Changes
    height_fog: Changes
    guess: bool
    overrides: dict[str, Any]

    @classmethod
    def read(cls, own: Mapping[str, Any], typed: Mapping[Any, Any]) -> GameKeys:
        """From a scene's config, under the command's."""
        both = {key: [plain(one.get(key)) for one in (own, typed)] for key in GAME_KEYS}
        readers: dict[str, Any] = {"wetness": _wetness, "zones": _zones}
        readers |= dict.fromkeys(OBJECT_FLAGS, _objects)
        attributes = {
            key: read(key, value)
            for key, read in readers.items()
            for value in both[key]
            if value is not None
        }
        keys = cls(
            attributes,
            _changes("flashlight", Flashlight, both["flashlight"]),
            _changes("height_fog", HeightFog, both["height_fog"]),
            *_materials(both["materials"]),
        )
        _changed(Flashlight(), keys.flashlight)
        _changed(HeightFog(0.0), keys.height_fog)
        return keys

    def applied(self, scene: Scene) -> Scene:
        """The scene as the keys have it. The one that was given is left alone."""
        if self.guess or self.overrides:
            scene = guess_materials(scene, self.overrides, guess=self.guess)
        attributes = dict(self.attributes)
        if self.flashlight is not None:
            attributes["flashlight"] = _changed(scene.flashlight or Flashlight(), self.flashlight)
        if (fog := self.height_fog) is not None:
            if isinstance(fog, dict) and "density" not in fog and scene.height_fog is None:
                raise ArgumentError("the scene has no height fog, so give height_fog.density too")
            attributes["height_fog"] = _changed(scene.height_fog or HeightFog(0.0), fog)
        if attributes:
            scene = copy.copy(scene)
            vars(scene).update(attributes)
            check_scene(scene)
        return scene


def _wetness(key: str, value: Any) -> float:
    if not 0 <= as_number(key, value) <= 1:
        raise ArgumentError(f"{key} must be between 0 and 1, not {value}")
    return float(value)


def _objects(key: str, value: Any) -> list[str | int]:
    objects = value if isinstance(value, list) else [value]
    for one in objects:
        if isinstance(one, bool) or not isinstance(one, str | int):
            raise ArgumentError(f"{key} must list objects' names or indices, not {one!r}")
    return objects


def _zones(key: str, value: Any) -> list[Zone]:
    zones = []
    for index, one in enumerate(value if isinstance(value, list) else [value]):
        if not isinstance(one, dict) or None in (one.get("low"), one.get("high")):
            raise ArgumentError(
                f"{key}[{index}] must have two corners, as in {{low:[0,0,0],high:[4,3,4],fog:0.1}}"
            )
        arguments = given(one, "zone", _field_names(Zone))
        try:
            zones.append(Zone(**arguments))
        except ArgumentError as error:
            raise ArgumentError(f"{key}[{index}]: {error}") from error
    return zones


def _changes(key: str, kind: type, nodes: list[Any]) -> Changes:
    """Each node is some fields and `enabled`, or that alone, and goes over those before it."""
    enabled = None
    changes: dict[str, Any] = {}
    for node in nodes:
        known = [*_field_names(kind), "enabled"]
        own = {"enabled": node} if isinstance(node, bool) else given(node, key, known)
        if own:
            enabled = own.pop("enabled", True)
            check_choice(f"{key}.enabled", enabled, (True, False))
        changes |= own
    return changes if enabled else enabled


def _changed(record: Any, changes: Changes) -> Any:
    return replace(record, **changes) if isinstance(changes, dict) else None


def _materials(nodes: list[Any]) -> tuple[bool, dict[str, Any]]:
    """Whether to guess, and the overrides. Later nodes' come last, where they win."""
    guess = False
    overrides: dict[str, Any] = {}
    for keys in (given(node, "materials", ("guess", "overrides")) for node in nodes):
        guess, own = keys.get("guess", guess), keys.get("overrides", {})
        check_choice("materials.guess", guess, (True, False))
        if not isinstance(own, dict):
            raise ArgumentError(
                f"materials.overrides must be by pattern, as in {{floor*:tile}}, not {own!r}"
            )
        overrides = {key: rule for key, rule in overrides.items() if key not in own} | own
    return guess, overrides


def _field_names(kind: type) -> list[str]:
    return [field.name for field in fields(kind)]
