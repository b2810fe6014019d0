"""A scene's moving textures, as they are at its moment."""

from __future__ import annotations

import copy
from dataclasses import replace
from typing import TYPE_CHECKING

from stillray.render.scene.mapping import current_frame, mapping_at, moves
from stillray.render.scene.materials import Materials

if TYPE_CHECKING:
    from stillray.render.scene.scene import Scene


def materials_change(materials: Materials) -> bool:
    """Whether any texture pans, waves or has frames."""
    return any(
        moves(mapping)
        for slots, mappings in zip(materials.textures, materials.mappings)
        for slot, mapping in mappings.items()
        if slot in slots
    )


def dressed(scene: Scene) -> Scene:
    """A checked scene with its mappings set to its clock, and the frames now due in their slots.

    It is the scene itself if no texture moves, and else shares all but those two lists with it.
    """
    if not materials_change(given := scene.materials):
        return scene
    mappings = [{s: mapping_at(m, scene.time) for s, m in own.items()} for own in given.mappings]
    textures = [
        slots | {s: current_frame(m) for s, m in own.items() if m.frames and s in slots}
        for slots, own in zip(given.textures, mappings)
    ]
    scene = copy.copy(scene)
    scene.materials = replace(given, textures=textures, mappings=mappings)
    return scene
