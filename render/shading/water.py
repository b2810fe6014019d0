"""What a film of water, and a puddle, make of a material."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from stillray.render.vector import Vec3

if TYPE_CHECKING:
    from stillray.render.shading.material_table import Parameters

_DARKENING = 0.55  # the share of its colour that a soaked non-metal loses
_FILM_ROUGHNESS = 0.2
_WATER_IOR = 1.33


def wetted(given: Parameters, water: Vec3) -> Parameters:
    """The values under `water`, which is as `Wetness.at` gives it.

    The water takes the place of the material's own gloss, and is no layer above it. So it needs no
    lobe of its own, and the guides' roughness and normal are the water's.
    """
    soaked, film, puddle = water.x, water.y, water.z
    bare = 1 - puddle
    metallic = given.metallic * bare  # under water a metal's reflection counts as diffuse
    roughness = given.roughness + (_FILM_ROUGHNESS - given.roughness).clamp(max=0) * film
    changes: dict[str, Any] = {}
    for name in ("anisotropy", "clearcoat", "sheen_color"):
        if (share := getattr(given, name)) is not None:
            changes[name] = share * bare
    for name in ("normal_map", "bump_map"):
        if (relief := getattr(given, name)) is not None:
            changes[name] = relief[0], relief[1] * bare
    if given.specular_color is not None:
        changes["specular_color"] = given.specular_color * (1 - film) + film
    return replace(
        given,
        base_color=given.base_color * (1 - _DARKENING * soaked * (1 - metallic)),
        roughness=roughness * bare,
        metallic=metallic,
        specular=given.specular + (1 - given.specular) * film,
        ior=given.ior + (_WATER_IOR - given.ior) * film,
        puddle=puddle,
        **changes,
    )
