"""Materials from names, for levels that bring nothing but a picture for each surface."""

import copy
import math
from collections.abc import Mapping
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Any

from stillray.errors import ArgumentError, warn
from stillray.render.checks import as_floats, check_choice
from stillray.render.scene.kinds import GLOWS, KINDS, kind_of
from stillray.render.scene.mapping import PLAIN, TextureMapping
from stillray.render.scene.materials import (
    LAYER_KINDS,
    MATERIAL_SHAPES,
    SWITCHES,
    WIDE_RANGES,
    Material,
    check_materials,
    stack_materials,
    unstack_materials,
)
from stillray.render.scene.scene import Scene, check_scene

Values = dict[str, Any]
Verdict = tuple[str | None, tuple[str, ...]]
"""The kind that is guessed for an object's material, and the patterns that match it."""

_SIGNED = ("anisotropy_angle", "normal_scale", "clearcoat_normal_scale", "bump_scale")
_RANGES = {
    **WIDE_RANGES,
    **dict.fromkeys(["emission", "absorption", "glow_gain"], (0, math.inf)),
    **dict.fromkeys([*_SIGNED, "brightness_bump"], (-math.inf, math.inf)),
}


def guess_materials(
    scene: Scene, overrides: Mapping[str, Any] | None = None, *, guess: bool = True
) -> Scene:
    """The scene with each material set to the kind, such as brick or glass, that its names tell.

    The base colour texture's name counts first, then the material's, then the object's. A kind
    leaves alone what a material has a map for. A material that objects share is copied if they
    come to differ. All else is shared with `scene`, and gradients flow back to it.

    Args:
        overrides: by a pattern such as "sign*", which any of those names may match in any case, a
            kind or a dict of `Material`'s values, with a "kind" or without. Later ones win.
        guess: if false, only the overrides are applied.
    """
    check_scene(scene)
    check_choice("guess", guess, (True, False))
    rules, originals = checked_overrides(overrides), unstack_materials(scene.materials)
    pairs = scene.material_ids.long() * len(scene.object_names) + scene.object_ids
    pairs, pair_of_face = pairs.unique(return_inverse=True)
    # A file without groups is one object, named after the file; that tells none of its materials.
    grouped = len(set(scene.object_names)) > 1 or len(originals) == 1
    materials, kept = list(originals), set()
    rows: dict[tuple[int, Verdict], int] = {}
    row_of_pair = []
    for row, owner in (divmod(pair, len(scene.object_names)) for pair in pairs.tolist()):
        material, name = originals[row], scene.object_names[owner]
        kind = _guessed(material, name if grouped else "") if guess else None
        verdict = kind, _matching(material, name, rules)
        if (row, verdict) not in rows:
            changed = _changed(material, verdict, rules)
            rows[row, verdict] = place = len(materials) if row in kept else row
            materials[place : place + 1] = [changed]
            kept.add(row)
        row_of_pair.append(rows[row, verdict])
    result = copy.copy(scene)
    result.materials = stack_materials(materials, scene.device)
    result.material_ids = scene.material_ids.new_tensor(row_of_pair)[pair_of_face]
    check_materials(result.materials, scene.textures)
    matched = {pattern for _, (_, patterns) in rows for pattern in patterns}
    for pattern in rules:
        if pattern not in matched:
            warn(f"the override {pattern!r} matches no material, texture or object of the scene")
    return result


def checked_overrides(overrides: Mapping[str, Any] | None) -> dict[str, Values]:
    """The overrides, checked, each as a dict."""
    if not isinstance(overrides, Mapping | None):
        raise ArgumentError(f"overrides must be a dict by pattern, not {type(overrides).__name__}")
    rules = {}
    for pattern, rule in (overrides or {}).items():
        label = f"the override {pattern!r}"
        if not isinstance(rule, str | Mapping):
            raise ArgumentError(f"{label} must be a kind or a dict of values, not {rule!r}")
        rules[str(pattern)] = rule = {"kind": rule} if isinstance(rule, str) else dict(rule)
        check_choice(f"{label}: its kind", rule.get("kind", "plain"), KINDS)
        for key in rule:
            check_choice(f"{label}: a key", key, ("kind", "textures", "mappings", *MATERIAL_SHAPES))
        for key in ("textures", "mappings"):
            if not isinstance(rule.get(key, {}), Mapping):
                raise ArgumentError(f"{label}: its {key} must be a dict by slot")
        for key in filter(MATERIAL_SHAPES.__contains__, rule):
            _check_value(f"{label}: its {key}", key, rule)
    return rules


def _check_value(label: str, key: str, rule: Values) -> None:
    """Require what the material takes as it is, since rendering would clamp the rest unnoticed."""
    value, shape = rule[key], MATERIAL_SHAPES[key]
    low, high = _RANGES.get(key, (0, 1))
    if key == "base_color" and rule.get("unlit") is True:  # it is then a radiance
        high = math.inf
    span = f" from {low:g} to {high:g}" if high < math.inf else " of 0 or more" * (low == 0)
    wanted = f"three numbers{span}, linear [r,g,b]" if shape else f"a number{span}"
    fault = f"{label} must be {'true or false' if key in SWITCHES else wanted}, not {value!r}"
    try:
        numbers = as_floats(label, value, shape)
    except ArgumentError as error:
        raise ArgumentError(fault) from error
    fits = (numbers >= low) & (numbers <= high)
    if key in SWITCHES:
        fits &= numbers == numbers.round()
    if not fits.all() and not numbers.requires_grad:  # an optimiser may overshoot
        raise ArgumentError(fault)


def _guessed(material: Material, owner: str) -> str | None:
    names = [material.textures.get("base_color", ""), material.name, owner]
    kind = next(filter(None, map(kind_of, names)), None)
    # Glass, layers and lamps are what someone has made them, whatever they are called.
    special = any(getattr(material, key) > 0 for key in ("transmission", "unlit", *LAYER_KINDS))
    return None if special or (material.emission.any() and kind not in GLOWS) else kind


def _matching(material: Material, owner: str, rules: dict[str, Values]) -> tuple[str, ...]:
    names = [name.lower() for name in (material.name, owner, *material.textures.values())]
    return tuple(
        pattern
        for pattern in rules
        if any(name == pattern.lower() or fnmatchcase(name, pattern.lower()) for name in names)
    )


def _changed(material: Material, verdict: Verdict, rules: dict[str, Values]) -> Material:
    """The material as the last kind named makes it, and then as the overrides' values do."""
    kind, patterns = verdict
    for pattern in patterns:
        kind = rules[pattern].get("kind", kind)
    material = replace(material, **_values_of_kind(material, kind or "plain"))
    for pattern in patterns:
        values = {key: value for key, value in rules[pattern].items() if key != "kind"}
        values["textures"] = {**material.textures, **values.get("textures", {})}
        values["mappings"] = dict(material.mappings) | {
            slot: _remapped(material.mappings.get(slot, PLAIN), fields, pattern)
            for slot, fields in values.get("mappings", {}).items()
        }
        material = replace(material, **values)
    return material


def _values_of_kind(material: Material, kind: str) -> Values:
    """Without those that would spoil a map or a glow that the material has."""
    maps = material.textures
    values = {key: value for key, value in KINDS[kind].items() if key not in maps}
    if "normal" in maps or "bump" in maps or material.brightness_bump != 0:
        values.pop("brightness_bump", None)
    if kind in GLOWS and not material.emission.any():
        values["emission"] = material.base_color * GLOWS[kind]
        if "base_color" in maps and "emission" not in maps:
            values["textures"] = {**maps, "emission": maps["base_color"]}
            mapping = material.mappings.get("base_color", PLAIN)
            values["mappings"] = {**material.mappings, "emission": mapping}
    return values


def _remapped(mapping: TextureMapping, fields: Any, pattern: str) -> TextureMapping:
    """Another mapping, or this one with a dict of its fields changed."""
    if not isinstance(fields, Mapping):
        return fields
    for key in fields:
        public = [name for name in vars(mapping) if not name.startswith("_")]
        check_choice(f"the override {pattern!r}: a mapping's key", key, public)
    return replace(mapping, **fields)
