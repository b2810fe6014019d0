"""The kinds of material that game levels have, and the words that they are known by."""

import re
from typing import Any

from stillray.render.scene.units import UNITS_A_METRE


def _solid(roughness: float, bump_units: float = 0.0, **more: Any) -> dict[str, Any]:
    plain = {"roughness": roughness, "metallic": 0.0, "specular": 1.0}
    return plain | {"brightness_bump": bump_units / UNITS_A_METRE} | more


def _clear(roughness: float, ior: float) -> dict[str, Any]:
    return _solid(roughness, ior=ior, transmission=1.0, thin=True, passes_light=True)


KINDS: dict[str, dict[str, Any]] = {
    "brick": _solid(0.9, 3),
    "stone": _solid(0.8, 3),
    "concrete": _solid(0.85, 1.5),
    "tile": _solid(0.25, 1.5),
    "metal": _solid(0.4, 1, metallic=1.0),
    "wood": _solid(0.6, 1),
    "rust": _solid(0.85, 1),
    "earth": _solid(1.0, 1.5, specular=0.3),
    "marble": _solid(0.15),
    "plastic": _solid(0.35),
    "rubber": _solid(0.7),
    "cloth": _solid(1.0, specular=0.0, sheen_color=(0.2, 0.2, 0.2)),
    "mirror": _solid(0.0, metallic=1.0),
    "glass": _clear(0.0, 1.5),
    "water": _clear(0.0, 1.33),
    "ice": _solid(0.1, ior=1.31),
    "neon": {"glow_gain": 10.0},
    "lava": {"glow_gain": 2.0},
    "plain": {},
}
"""Each kind's `Material` values."""

GLOWS = {"neon": 4.0, "lava": 2.0}
"""The kinds that emit their base colour, and by what factor."""

_OTHER_WORDS = {
    "brick": "brickwork masonry",
    "stone": "rock cobble cobblestone granite slate sandstone limestone flagstone boulder cliff",
    "concrete": "cement asphalt tarmac pavement sidewalk plaster stucco",
    "tile": "tiled ceramic porcelain mosaic",
    "metal": "metallic steel iron aluminium aluminum brass bronze copper tin chrome",
    "wood": "wooden plank timber oak plywood parquet",
    "rust": "rusty rusted",
    "earth": "dirt mud soil sand gravel grass",
    "plastic": "vinyl",
    "rubber": "tyre tire",
    "cloth": "fabric carpet rug curtain canvas velvet",
    "lava": "magma",
}
_KIND_OF_WORD = {
    word + ending: kind
    for kind in KINDS
    if kind != "plain"
    for word in (kind, *_OTHER_WORDS.get(kind, "").split())
    for ending in ("", "s")
}
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")


def kind_of(name: str) -> str | None:
    """The kind that a name's last telling word stands for: a "StoneTile_02" is tile."""
    kinds = (_KIND_OF_WORD.get(word.lower()) for word in reversed(_WORD.findall(name)))
    return next(filter(None, kinds), None)
