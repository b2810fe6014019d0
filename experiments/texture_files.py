"""Image files that `materials.overrides` names in place of a scene's own textures."""

import copy
import hashlib
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from stillray.errors import ArgumentError
from stillray.render import Scene
from stillray.render.checks import names_near
from stillray.render.io.contents import Contents
from stillray.render.io.files import as_path, blaming, existing_file
from stillray.render.scene.materials import COLOR_SLOTS
from stillray.render.scene.textures import Textures

Rules = dict[str, dict[str, Any]]
"""Checked overrides, by pattern."""


def with_texture_files(
    scene: Scene, rules: Rules, folders: Mapping[str, Path]
) -> tuple[Scene, Rules]:
    """The scene with the files among its textures, and the rules with their names there.

    `folders` has, by pattern, where a relative path starts.
    """
    contents = Contents()

    def loaded(pattern: str, slot: str, name: str) -> str:
        if name in scene.textures:
            return name
        if not _is_file(file := folders[pattern] / as_path(slot, name)):
            raise ArgumentError(
                f"the override {pattern!r}: there is no file {file} for its {slot}, and the scene "
                f"has no texture {name!r}; {names_near(name, scene.textures)}"
            )
        return contents.add_texture(existing_file(slot, file), file.stem, slot in COLOR_SLOTS)

    # The scene's names are taken, so that a file's is never one of them.
    contents.textures = {name: scene.textures.stored(name) for name in scene.textures}
    rules = _renamed(rules, loaded)
    files = {name: one for name, one in contents.textures.items() if name not in scene.textures}
    result = copy.copy(scene)
    result.textures = scene.textures.joined(Textures(files).to(scene.device))[0]
    return result, rules


def by_content(rules: Rules, folders: Mapping[str, Path]) -> Rules:
    """The rules with each file as its name and a hash of its bytes, wherever it lies."""

    def hashed(pattern: str, slot: str, name: str) -> str:
        if not _is_file(file := folders[pattern] / as_path(slot, name)):
            return name
        with blaming(file):
            return f"{file.name} {hashlib.sha256(file.read_bytes()).hexdigest()}"

    return _renamed(rules, hashed)


def _is_file(path: Path) -> bool:
    return os.path.isfile(path)  # noqa: PTH113 (Path's raises for an overlong name)


def _renamed(rules: Rules, rename: Callable[[str, str, str], str]) -> Rules:
    """With `rename(pattern, slot, name)` for each texture and frame. What is no name stays."""

    def new(pattern: str, slot: str, name: Any) -> Any:
        return rename(pattern, slot, name) if isinstance(name, str) else name

    rules = copy.deepcopy(rules)
    for pattern, rule in rules.items():
        for slot, name in rule.get("textures", {}).items():
            rule["textures"][slot] = new(pattern, slot, name)
        for slot, fields in rule.get("mappings", {}).items():
            if isinstance(fields, dict) and isinstance(fields.get("frames"), list):
                fields["frames"] = [new(pattern, slot, name) for name in fields["frames"]]
    return rules
