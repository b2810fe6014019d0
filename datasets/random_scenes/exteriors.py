"""Streets, open country and stages."""

import math
from itertools import pairwise

import numpy as np
import torch

from stillray.datasets.random_scenes import lamps, things
from stillray.datasets.random_scenes.forms import (
    Span,
    boxes,
    copies,
    grid,
    smooth_sheet,
    stood,
    tubes,
    xyz,
)
from stillray.datasets.random_scenes.furnishing import furnish
from stillray.datasets.random_scenes.movers import in_wind
from stillray.datasets.random_scenes.palette import Palette
from stillray.datasets.random_scenes.plot import Plot
from stillray.datasets.random_scenes.skies import add_key_light, add_sky, add_sun, overhead
from stillray.datasets.random_scenes.walls import Wall, fittings
from stillray.render import Mesh

_LAMP_FLUX = 130.0  # an irradiance of about 1, three metres away


def street(palette: Palette, seconds: float) -> Plot:
    dice = palette.dice
    plot = Plot(palette, seconds, (dice.uniform(4, 11), dice.uniform(3.5, 5), dice.uniform(14, 26)))
    plot.aim(dice.weighted({dice.uniform(0, 1.2): 3, dice.uniform(1, 3.5): 1.3}), 12)
    x, z = plot.half_x, plot.half_z
    plot.add([boxes([(-x - 5, -0.2, -z - 8, x + 5, 0, z + 8)], palette.floor(0.35))])
    kerbs: list[Span] = [(at - 0.9, 0, -z, at + 0.9, 0.04, z) for at in (-x, x)]
    plot.add([boxes(kerbs, palette.floor(0.2))])
    for wall in Wall.around(plot):
        if wall.half == z or dice.chance(0.7):
            edges = np.linspace(-wall.half, wall.half, max(round(wall.half / 3.5), 1) + 1).tolist()
            for left, right in pairwise(edges):
                plot.add(wall.holding(_house(palette, left, right)))
    if dice.chance(0.5):
        along, at = torch.linspace(-1, 1, 10), dice.tensor(dice.randint(2, 8), 1, low=-z, high=z)
        wires = xyz(along * x, plot.height + 0.5 * along**2, at + along * dice.about(2))
        plot.add([tubes(wires, dice.scale(0.006, 0.025), palette.matte(), sides=4)])
    _light(plot, night=0.3)
    furnish(plot, things.STREET, 24, 2.2)
    return plot


def country(palette: Palette, seconds: float) -> Plot:
    """Level ground among hills, with plants."""
    dice = palette.dice
    plot = Plot(palette, seconds, (16, dice.uniform(3, 4.5), 16))
    plot.aim(dice.weighted({dice.uniform(0, 1): 3, dice.uniform(1, 2.5): 1}), 8)
    u, v = grid(32, 32)
    x, z = 50 * (u - 0.5), 50 * (0.5 - v)
    swell = (xyz(x, 0, z) @ dice.tensor(3, 6, low=-0.5, high=0.5) + dice.tensor(6, high=6)).sin()
    rise = (x.abs().maximum(z.abs()) / 10 - 1).clamp(min=0) * dice.uniform(0, 4)
    plot.add([smooth_sheet(xyz(x, rise * (0.6 + swell.mean(dim=2)), z), palette.floor(0.15))])
    if dice.chance(0.55):
        _grass(plot)
    _light(plot, night=0.15)
    furnish(plot, things.WILD, 30, 2.5)
    return plot


def stage(palette: Palette, seconds: float) -> Plot:
    """Things on an open floor, which often curves up behind them or has walls."""
    dice = palette.dice
    plot = Plot(palette, seconds, (8, dice.uniform(2.6, 4.5), 8))
    plot.aim(dice.uniform(0, 0.9), 5)
    plot.add([boxes([(-9, -0.2, -9, 9, 0, 9)], palette.floor())])
    for wall in dice.sample(Wall.around(plot), dice.randint(0, 3)):
        bend = torch.linspace(0, math.pi / 2, 10)[:, None]
        sweep = smooth_sheet(xyz([-6, 6], 3 - 3 * bend.cos(), -3 * bend.sin()), palette.wall())
        flat = [wall.masonry(dice.uniform(1.5, 3), palette.wall())]
        plot.add(wall.holding([sweep] if dice.chance(0.5) else flat))
    _light(plot, night=0.42)
    furnish(plot, things.STAGE, 18, 0.9)
    return plot


def _light(plot: Plot, night: float) -> None:
    """Sun, cloud, or with the chance `night` lamps alone."""
    dice = plot.dice
    if dice.chance(0.8 if plot.palette.nightly else night):
        share = dice.choice((0.1, 0.9, dice.uniform(0.2, 0.8)))
        add_sky(plot, dice.scale(0.002, 0.04))
        lamps.light_up(plot, lamps.PUNCTUAL, _LAMP_FLUX * (1 - share))
        lamps.light_up(plot, lamps.GLOWING, 0.5 * _LAMP_FLUX * share, 4)
        return
    weather = dice.weighted({"sun": 4, "key": 3.5, "painted": 1.2, "cloud": 1.3})
    add_sky(plot, {"cloud": 0.5, "key": dice.scale(0.01, 0.15)}.get(weather, dice.scale(0.03, 0.3)))
    if weather == "key":
        add_key_light(plot, dice.scale(1.5, 4), overhead(dice))
        return
    if weather != "cloud":
        add_sun(plot, dice.scale(2, 5), overhead(dice), painted=weather == "painted")
    if not plot.lights:
        lamps.light_up(plot, lamps.PUNCTUAL, 0.4 * _LAMP_FLUX)
    lamps.light_up(plot, lamps.GLOWING, 0.15 * _LAMP_FLUX, 1)


def _house(palette: Palette, left: float, right: float) -> list[Mesh]:
    """A front of piers and bands before dark glass, in a wall's frame."""
    dice = palette.dice
    storey, storeys = dice.uniform(2.4, 3.2), dice.count(1, 4)
    top, pier, front = storey * storeys + 0.6, dice.uniform(0.15, 0.6), -dice.uniform(0, 0.5)
    bays = np.linspace(left + pier, right - pier, dice.randint(2, 6)).tolist()
    levels = [storey * index for index in range(storeys + 1)]
    spans: list[Span] = [(x - pier, 0, -4, x + pier, top, front) for x in bays]
    spans += [(left + 0.01, y - 0.3, -3.9, right - 0.01, y + 0.7, front - 0.03) for y in levels]
    sills: list[Span] = [(left, y + 0.7, -1, right, y + 0.77, front + 0.15) for y in levels]
    bars = np.linspace(left, right, dice.randint(6, 24)).tolist()
    sills += [(x - 0.02, 0, front - 0.2, x + 0.02, top, front - 0.15) for x in bars]
    glazing = dice.choice((palette.plastic, palette.metal))()
    meshes = [boxes(spans, palette.wall()), boxes(sills, palette.solid())]
    meshes.append(boxes([(left + 0.02, 0, -3.8, right - 0.02, top, front - 0.22)], glazing))
    if dice.chance(0.3):
        meshes += stood(
            fittings(palette, (right - left) / 2, storey), ((left + right) / 2, 0, front)
        )
    return meshes


def _grass(plot: Plot) -> None:
    """Blades about the subject, all lower than the camera goes."""
    dice, count = plot.dice, plot.dice.count(1500, 7000)
    width = dice.scale(0.03, 0.12)
    blade = Mesh([(-width, 0, 0), (width, 0, 0), (0, 1, 0.2)], [(0, 1, 2)], plot.palette.leaf())
    around, away, yaw, pitch, size = dice.tensor(5, count)
    away, around = away**0.7 * dice.uniform(1.5, 4), around * math.tau
    at = xyz(plot.subject[0] + away * around.cos(), 0, plot.subject[2] + away * around.sin())
    size = (0.4 + 0.6 * size) * dice.uniform(0.1, 0.2)
    blades = [copies(blade, at, yaw=yaw * math.tau, pitch=0.6 * pitch, size=size)]
    if plot.lively and dice.chance(0.3):
        in_wind(plot, blades, 0.04)
    else:
        plot.add(blades)
