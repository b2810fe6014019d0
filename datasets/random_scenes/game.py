"""What makes a plot a game's level. Each feature has a chance of its own."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from stillray.datasets import patterns
from stillray.datasets.random_scenes import game_layers, game_lights, things
from stillray.datasets.random_scenes.dice import brighter
from stillray.datasets.random_scenes.movers import walker
from stillray.datasets.random_scenes.plot import Plot
from stillray.datasets.shapes import quad
from stillray.datasets.skyline import skyline
from stillray.render import Flashlight, HeightFog, Skybox, TextureMapping, Zone
from stillray.render.scene.units import UNITS_A_METRE

_SKYLINE_RADIANCE = 0.04  # about its mean


def add_game(plot: Plot, *, outdoors: bool) -> None:
    """Add to a plot that is furnished and lit."""
    chances: dict[Callable[[Plot], None], float] = {
        **{_bumps: 0.6, _detail: 0.4, _flow: 0.25, _characters: 0.5, _unseen: 0.25},
        **{game_lights.crowd: 0.65, game_lights.restless_lamp: 0.6, game_lights.tinted_pane: 0.3},
        **{game_layers.smoke: 0.35, game_layers.decals: 0.45, game_layers.screen: 0.35},
        **{_neon: 0.55, _mist: 0.45, _height_fog: 0.3, _flashlight: 0.25, _lens: 0.2},
        **{_rain: 0.7 * outdoors, _skybox: 0.6 if outdoors else 0.15},
    }
    _ambient(plot)
    for add, chance in chances.items():
        if plot.dice.chance(chance):
            add(plot)


def _ambient(plot: Plot) -> None:
    """One zone about everything, and often another that ends at the subject."""
    dice, cuts = plot.dice, [-100.0, float(plot.subject[0])]
    plot.settings["zones"] = [
        Zone((x, -100, -100), (100, 100, 100), ambient=dice.color(dice.uniform(0.1, 0.35), 0.4))
        for x in cuts[: dice.randint(1, 2)]
    ]


def _mist(plot: Plot) -> None:
    """A zone of fog about the subject, with one or two lights to show it."""
    dice, (x, _, z) = plot.dice, plot.subject
    half, zones = dice.uniform(2, 8), plot.settings["zones"]
    low, high = (x - half, -0.1, z - half), (x + half, plot.height, z + half)
    fog, color = dice.scale(0.02, 0.15), dice.color(1, dice.uniform(0, 0.4))
    zones.append(Zone(low, high, ambient=zones[-1].ambient, fog=fog, fog_color=color))
    for _ in range(dice.randint(1, 2)):
        game_lights.shafts(plot)


def _height_fog(plot: Plot) -> None:
    dice = plot.dice
    color = brighter(dice.light_color(0.15), dice.scale(0.015, 0.15))
    density = dice.scale(0.1, 0.7) / max(plot.shots[0].distance, 3)
    fog = HeightFog(density, falloff=dice.scale(0.4, 4), color=color)
    plot.settings["height_fog"] = fog


def _flashlight(plot: Plot) -> None:
    dice = plot.dice
    color = brighter(dice.light_color(0), min(plot.shots[0].distance, 4) ** 2 * dice.scale(0.5, 2))
    plot.settings["flashlight"] = Flashlight(intensity=color, haze=dice.choice((0.0, 0.02)))


def _skybox(plot: Plot) -> None:
    """A city as bright as the sky that it hides, which may turn."""
    assert plot.sky is not None
    dice, brightness = plot.dice, float(plot.sky.mean()) / _SKYLINE_RADIANCE
    city = skyline(dice, (1.0, dice.uniform(0.2, 0.8), 0.0), brightness, dice.count(20, 90))
    rotation = partial(_turning, dice.uniform(0, 360), dice.choice((0.0, dice.about(6))))
    plot.settings["skybox"] = Skybox(city, rotation=rotation)


def _turning(start: float, rate: float, seconds: float) -> float:
    return start + rate * seconds


def _rain(plot: Plot) -> None:
    plot.settings["wetness"] = plot.dice.uniform(0.3, 1)


def _lens(plot: Plot) -> None:
    """Focused on the subject, or by itself."""
    aperture, auto = plot.dice.scale(0.01, 0.06), plot.dice.chance(0.5)
    plot.shots = [
        replace(shot, aperture=aperture, focus_distance=0.0 if auto else shot.distance)
        for shot in plot.shots
    ]


def _neon(plot: Plot) -> None:
    for _ in range(plot.dice.count(1, 4)):
        game_lights.neon_sign(plot)


def _characters(plot: Plot) -> None:
    with plot.flagged("characters"):
        for _ in range(plot.dice.count(1, 3)):
            walker(plot)


def _unseen(plot: Plot) -> None:
    """A thing that is hidden from the camera, and a mirror that may show it."""
    with plot.flagged("hidden"):
        plot.add(plot.settle(things.ornament(plot.palette, plot.dice.uniform(0.5, 1)), 0.6))
    mirror = quad((-0.5, 0.02, 0), (1, 0, 0), (0, 1.5, 0), plot.palette.mirror())
    plot.add(plot.settle([mirror], 1.2))


def _bumps(plot: Plot) -> None:
    for material in plot.materials():
        if "base_color" in material.textures and not {"normal", "bump"} & {*material.textures}:
            units = plot.dice.choice((1, 1.5, 3)) * plot.dice.scale(0.1, 1)
            material.brightness_bump = units / UNITS_A_METRE


def _detail(plot: Plot) -> None:
    dice = plot.dice
    field = patterns.noise(64, dice.key(), dice.scale(4, 20), dice.scale(4, 20))
    grain = plot.palette.stored(0.5 + dice.uniform(0.03, 0.1) * field[None])
    for material in plot.materials():
        if "base_color" in material.textures and dice.chance(0.8):
            material.textures = {**material.textures, "detail": grain}


def _flow(plot: Plot) -> None:
    """Some surfaces' maps pan or wave, as a conveyor's or a pool's do."""
    dice = plot.dice
    for material in plot.materials():
        if "base_color" in material.textures and dice.chance(0.3):
            pans = TextureMapping(pan=(dice.about(0.4), dice.about(0.4)))
            waves = TextureMapping(
                wave=(dice.scale(0.02, 0.1),) * 2, wave_period=dice.uniform(1, 4)
            )
            material.mappings = dict.fromkeys(material.textures, dice.choice((pans, waves)))
