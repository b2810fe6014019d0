"""The market's materials. Masonry, wood and metal get their finish from their names."""

from dataclasses import replace
from typing import Any

from stillray.datasets.night_market.textures import SCREEN_FRAMES
from stillray.datasets.patterns import Color
from stillray.render import Material, TextureMapping

_GUESSED = ("brick", "concrete", "stone paving", "tile", "wood", "metal shutter")

_BLACK, _WHITE = (0.0, 0.0, 0.0), (1.0, 1.0, 1.0)
# Each one's colour and roughness.
_PLAIN: dict[str, tuple[Color, float]] = {
    "iron": ((0.03, 0.035, 0.04), 0.5),
    "board": ((0.012, 0.01, 0.016), 0.8),
    "cord": ((0.015, 0.012, 0.01), 1.0),
    "dark pane": ((0.01, 0.014, 0.02), 0.15),
    "china": ((0.8, 0.8, 0.75), 0.3),
    "lantern": ((0.05, 0.02, 0.01), 1.0),
    "oranges": ((0.9, 0.27, 0.015), 0.45),
    "limes": ((0.2, 0.5, 0.03), 0.4),
    "apples": ((0.6, 0.025, 0.02), 0.3),
    "lemons": ((0.9, 0.68, 0.04), 0.4),
    "plums": ((0.18, 0.03, 0.25), 0.3),
    "dark coat": ((0.025, 0.035, 0.06), 0.8),
    "yellow coat": ((0.75, 0.48, 0.03), 0.5),
    "pale coat": ((0.75, 0.75, 0.72), 0.9),
    "skin": ((0.5, 0.3, 0.2), 0.7),
    "straw": ((0.6, 0.45, 0.2), 0.9),
    "red umbrella": ((0.7, 0.03, 0.025), 0.4),
    "pale umbrella": ((0.55, 0.65, 0.7), 0.4),
}


def market_materials() -> dict[str, Material]:
    """By name. Those that glow in many colours are white here."""
    made = {name: Material(base_color=c, roughness=r) for name, (c, r) in _PLAIN.items()}
    made |= {name: _masonry(name.split()[0]) for name in _GUESSED}
    for color in ("red", "teal", "gold"):
        made[f"{color} awning"] = _painted(f"{color} stripes", roughness=0.8)
    ticker = TextureMapping(matrix=((0.9, 0, 0), (0, 1, 0)), pan=(0.12, 0))
    screen = TextureMapping(frames=[f"screen {i}" for i in range(SCREEN_FRAMES)], frame_rate=6)
    ripples = TextureMapping(wave=(0.06, 0.04), wave_period=3.0)
    steam = _glow((0.55, 0.5, 0.5), "wisps", TextureMapping(pan=(0.03, 0.2)), additive=True)
    steam.textures = {**steam.textures, "alpha": "plume"}
    made |= {
        "steel": Material(base_color=(0.7, 0.7, 0.72), metallic=1.0, roughness=0.35),
        "mirror": Material(base_color=(0.9, 0.92, 0.92), metallic=1.0, roughness=0.0),
        "neon": _glow(_WHITE, glow_gain=10.0),
        "window": _glow(_WHITE, "window"),
        "menu": _glow((0.8, 0.7, 0.6), "menu"),
        "backlight": _glow((0.45, 1.1, 1.5)),
        "ticker": _glow((2.4, 1.2, 0.15), "ticker", ticker),
        "screen": _glow((1.0, 1.0, 1.0), "screen 0", screen, glow_gain=3.0),
        "water": replace(_glow((0.8, 0.8, 0.8), "ripples", ripples), specular=1.0, roughness=0.1),
        "bulb": _glow((9.0, 6.0, 3.0), additive=True),
        "lantern glow": _glow(_WHITE, "paper", additive=True),
        "halo": _glow(_WHITE, "halo", additive=True),
        "steam": steam,
        "stained glass": _painted("jewels", passes_light=True, emission=(1.1, 1.1, 1.1)),
        "graffiti": _painted("graffiti", decal=True),
        "stain": _painted("stain", modulated=True),
    }
    made["stained glass"].textures = dict.fromkeys(("base_color", "emission"), "jewels")
    return {name: replace(material, name=name) for name, material in made.items()}


def _painted(texture: str, **more: Any) -> Material:
    return Material(base_color=_WHITE, textures={"base_color": texture}, **more)


def _masonry(texture: str) -> Material:
    """Its texture spans two metres, and a fine grain shows from close by."""
    return Material(
        base_color=_WHITE,
        textures={"base_color": texture, "detail": "grain"},
        mappings={"base_color": _scaled(0.5), "detail": _scaled(1.5)},
    )


def _scaled(repeats: float) -> TextureMapping:
    return TextureMapping(matrix=((repeats, 0, 0), (0, repeats, 0)))


def _glow(
    radiance: Color, texture: str = "", mapping: TextureMapping | None = None, **more: Any
) -> Material:
    return Material(
        base_color=_BLACK,
        specular=0.0,
        emission=radiance,
        textures={"emission": texture} if texture else {},
        mappings={"emission": mapping} if mapping else {},
        **more,
    )
