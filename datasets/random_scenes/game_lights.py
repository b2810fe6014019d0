"""Games' lamps: crowds of them, neon, beams in fog, and tinted panes. Each adds to a lit plot."""

from typing import Any

import numpy as np
import torch

from stillray.datasets import neon, patterns
from stillray.datasets.random_scenes.dice import brighter
from stillray.datasets.random_scenes.forms import boxes, copies, stood, xyz
from stillray.datasets.random_scenes.game_layers import glare
from stillray.datasets.random_scenes.lamps import airborne
from stillray.datasets.random_scenes.plot import Plot
from stillray.datasets.shapes import quad, sphere
from stillray.render import Material, PointLight, SpotLight
from stillray.render.scene.lights import SHAPES, SIGNALS


def crowd(plot: Plot) -> None:
    """Up to 96 short lights, often in fittings that cast no shadow, and the first with halos."""
    dice, count = plot.dice, plot.dice.count(12, 96)
    vivid, radius = dice.choice((0.1, 0.9)), dice.choice((0, 0.06))
    spread, level = dice.uniform(2, 6), dice.scale(2, 10) / count
    places = [airborne(plot, 0.15, lowest=0.8, spread=spread) for _ in range(count)]
    for at in places:
        color = brighter(dice.light_color(vivid), level * dice.scale(0.5, 2))
        plot.lights.append(PointLight(position=at, intensity=color, radius=radius, **_manner(plot)))
    if dice.chance(0.7):
        fitting = sphere((0, 0, 0), 0.05, plot.palette.glow(dice.light_color(0)), segments=6)
        with plot.flagged("shadowless"):
            plot.add([copies(fitting, np.stack(places))])
        if dice.chance(0.5):
            glare(plot, np.stack(places[:24]))


def restless_lamp(plot: Plot) -> None:
    """One strong light near the subject, with a signal, a shape or both."""
    dice, at = plot.dice, airborne(plot, 0.15)
    color = brighter(dice.light_color(0.5), dice.scale(1.5, 6))
    light = PointLight(position=at, intensity=color, radius=0.03, **_manner(plot, odd=0.8))
    plot.lights.append(light)


def neon_sign(plot: Plot) -> None:
    """Glyphs in tubes, which light far more than they seem to."""
    dice, size = plot.dice, plot.dice.uniform(0.15, 0.35)
    glyphs = [neon.invented_glyph(dice) for _ in range(dice.randint(1, 3))]
    glow = plot.palette.glow(brighter(dice.light_color(1), dice.scale(1, 3)))
    glow.glow_gain = dice.choice((10.0, 10.0, dice.scale(2, 10)))
    sign = neon.bent(neon.written(glyphs, size, downwards=dice.chance(0.4)), 0.05 * size, glow)
    x, y, z = airborne(plot, 0.7, lowest=0.7, spread=1.0)
    plot.add(stood([sign], (x, min(y, plot.subject[1] + dice.uniform(0.6, 1.2)), z), dice.angle()))


def shafts(plot: Plot) -> None:
    """A fog light above a grate."""
    at, step = _beam(plot, fog=plot.dice.scale(1, 5)), plot.dice.uniform(0.04, 0.1)
    x = torch.arange(-0.25, 0.25, step)
    bars = torch.cat([xyz(x, -0.22, -0.25), xyz(x + step / 2, -0.21, 0.25)], dim=1)
    plot.add(stood([boxes(bars, plot.palette.matte())], at.tolist(), plot.dice.angle()))


def tinted_pane(plot: Plot) -> None:
    """Stained, plainly tinted or grey glass below a lamp."""
    dice, at = plot.dice, _beam(plot, fog=plot.dice.choice((0, 1)))
    glass = Material(name="tinted pane", transmission=1, thin=True, roughness=0, passes_light=True)
    glass.base_color = dice.color(0.9, dice.choice((0, 0.8)))
    if dice.chance(0.7):
        colors = [dice.color(1, dice.uniform(0.6, 0.98)) for _ in range(5)]
        image = patterns.stained_glass(colors, dice.key(), dice.count(6, 40), size=64)
        glass.base_color = (1, 1, 1)
        glass.textures = {"base_color": plot.palette.stored(image, srgb=True)}
    pane = quad((-0.25, -0.22, -0.25), (0.5, 0, 0), (0, 0, 0.5), glass)
    plot.add(stood([pane], at.tolist(), dice.angle()))


def _beam(plot: Plot, fog: float) -> np.ndarray:
    """Add a spot that shines down near the subject; `[3]`, where it is."""
    dice, at = plot.dice, airborne(plot, 0.4, lowest=min(plot.height - 0.4, 2.6), spread=0.8)
    spot = SpotLight(
        position=at,
        direction=(dice.about(0.15), -1, dice.about(0.15)),
        intensity=brighter(dice.light_color(0.2), at[1] ** 2 * dice.scale(1, 4)),
        radius=dice.choice((0, 0.004)),
        inner_angle=25,
        outer_angle=40,
        reach=2.2 * at[1],
        fog=fog,
    )
    plot.lights.append(spot)
    return at


def _manner(plot: Plot, odd: float = 0.2) -> dict[str, Any]:
    """How a light behaves; `odd` is the chance of a signal, and that of a shape."""
    dice = plot.dice
    signal = dice.choice(SIGNALS[1:]) if dice.chance(odd) else "steady"
    shape = dice.choice(SHAPES[1:]) if dice.chance(odd) else "plain"
    return {
        "reach": dice.uniform(3, 8),
        "signal": signal,
        "shape": shape,
        "period": dice.scale(0.4, 3),
        "phase": dice.random(),
        "baked": signal == "steady" and dice.chance(0.4),
    }
