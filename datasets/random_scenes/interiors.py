"""Rooms, halls and corridors."""

import math

import numpy as np

from stillray.datasets.random_scenes import lamps, things
from stillray.datasets.random_scenes.dice import brighter
from stillray.datasets.random_scenes.forms import Span, boxes, copies, extent, stood, tubes, xyz
from stillray.datasets.random_scenes.furnishing import furnish
from stillray.datasets.random_scenes.movers import swing, turning
from stillray.datasets.random_scenes.palette import Palette
from stillray.datasets.random_scenes.plot import Plot
from stillray.datasets.random_scenes.skies import add_key_light, add_sky, add_sun
from stillray.datasets.random_scenes.walls import THICKNESS, Wall, fittings, window_dressing
from stillray.render import PointLight

_GLOWING = lamps.GLOWING | {lamps.panels: 3, lamps.cove: 1}
_PUNCTUAL = lamps.PUNCTUAL | {lamps.uplight: 1}


def room(palette: Palette, seconds: float) -> Plot:
    dice = palette.dice
    size = dice.uniform(3.2, 7), dice.uniform(2.4, 3.6), dice.uniform(3.5, 8)
    return _interior(Plot(palette, seconds, size), 20)


def hall(palette: Palette, seconds: float) -> Plot:
    """A large room with two rows of columns."""
    dice = palette.dice
    plot = Plot(palette, seconds, (dice.uniform(6, 11), dice.uniform(3.2, 6), dice.uniform(8, 15)))
    radius, inset = dice.uniform(0.08, 0.3), dice.uniform(0.4, 0.7) * plot.half_x
    rows = np.linspace(-plot.half_z, plot.half_z, dice.randint(4, 8))[1:-1]
    feet = [(x, 0, z) for x in (-inset, inset) for z in rows]
    shaft = tubes(xyz(0, [0, plot.height], 0), radius, palette.solid(), dice.choice((4, 16)))
    plot.add([copies(shaft, feet)])
    plot.taken += [(x, z, radius) for x, _, z in feet]
    return _interior(plot, 28)


def corridor(palette: Palette, seconds: float) -> Plot:
    dice = palette.dice
    size = dice.uniform(1.9, 3.2), dice.uniform(2.4, 3.8), dice.uniform(9, 20)
    return _interior(Plot(palette, seconds, size), 12)


def _interior(plot: Plot, most_things: int) -> Plot:
    dice, walls = plot.dice, Wall.around(plot)
    height = dice.weighted(
        {dice.uniform(0, 0.5): 4, dice.uniform(0.5, 1.1): 4, dice.uniform(1, 2.2): 2}
    )
    plot.aim(height, 1.3 * plot.half_z)
    lighting = dice.weighted(
        {"sun": 6, "sky": 2, "panes": 3, "lamps": 7, "indirect": 1.5, "door": 1.5}
    )
    outer, other = dice.sample(walls, 2)
    if lighting in ("sun", "sky") and outer.half < other.half:
        outer, other = other, outer
    _cut_windows(plot, outer)
    x, y, z = 2 * plot.half_x, plot.height, 2 * plot.half_z
    flux = 1.6 * (x * y + y * z + z * x)
    if lighting in ("sun", "sky"):
        _daylight(plot, outer, flux, sunny=lighting == "sun")
    else:
        add_sky(plot, dice.scale(0.003, 0.04))
        _lamplight(plot, other, flux, lighting)
    _enclose(plot, walls)
    furnish(plot, things.INDOORS, most_things, 1.3)
    return plot


def _cut_windows(plot: Plot, wall: Wall) -> None:
    dice = plot.dice
    count = max(round(wall.half / dice.uniform(0.9, 2.2)), 1)
    bay = 2 * wall.half / count
    half = bay * dice.uniform(0.22, 0.44)
    bottom, top = dice.choice((0.1, dice.uniform(0.5, 1.1))), plot.height - dice.uniform(0.15, 0.5)
    middles = [(index + 0.5) * bay - wall.half for index in range(count)]
    wall.openings = [(x - half, bottom, x + half, top) for x in middles]
    plot.add(wall.holding(window_dressing(plot.palette, wall.openings)))


def _daylight(plot: Plot, wall: Wall, flux: float, *, sunny: bool) -> None:
    dice = plot.dice
    area = sum((right - left) * (top - bottom) for left, bottom, right, top in wall.openings)
    add_sky(plot, flux / area * (dice.scale(0.03, 0.3) if sunny else 0.5))
    if sunny:
        # Through the nearest window, onto the floor about the subject.
        spots = [wall.point((o[0] + o[2]) / 2, 0.3 * o[1] + 0.7 * o[3], 0) for o in wall.openings]
        lit = plot.subject * (1, 0.4, 1) + (dice.about(0.4), 0, dice.about(0.4))
        toward = min((spot - lit for spot in spots), key=lambda way: float(way @ way))
        toward += wall.point(0, 0, -0.5) - wall.middle
        irradiance = min(flux / area, 12) * dice.scale(0.6, 1.5)
        if dice.chance(0.3):
            add_key_light(plot, irradiance, toward)
            return
        add_sun(plot, irradiance, toward)
    else:
        lamps.light_up(plot, _PUNCTUAL, flux * dice.scale(0.1, 0.5), 1)
    lamps.light_up(plot, _GLOWING, flux * dice.scale(0.08, 0.5), 1)


def _lamplight(plot: Plot, wall: Wall, flux: float, lighting: str) -> None:
    dice = plot.dice
    if lighting == "door":
        _door_ajar(plot, wall, flux)
    elif lighting == "indirect":
        lamps.light_up(plot, {lamps.cove: 1}, 0.7 * flux, 2)
        lamps.light_up(plot, {lamps.uplight: 1}, 0.7 * flux, 2)
    elif lighting == "panes":
        _cut_windows(plot, wall)
        left, bottom, right, top = wall.openings[0]
        each = brighter(dice.light_color(0.05), 1.3 * flux / len(wall.openings))
        pane = lamps.glowing_quad(plot, each, right - left, top - bottom)
        at = xyz([(o[0] + o[2]) / 2 for o in wall.openings], (bottom + top) / 2, 0.01 - THICKNESS)
        plot.add(wall.holding([copies(pane, at, pitch=-math.pi / 2)]))
        lamps.light_up(plot, _PUNCTUAL, flux * dice.scale(0.05, 0.4), 1)
    else:
        share = dice.choice((0.08, 0.92, dice.uniform(0.2, 0.8)))
        lamps.light_up(plot, _GLOWING, flux * share, 3 if share > 0.1 else 1)
        lamps.light_up(plot, _PUNCTUAL, flux * (1 - share), 3 if share < 0.9 else 1)


def _door_ajar(plot: Plot, wall: Wall, flux: float) -> None:
    """A bright closet behind a door that opens into it, and may swing."""
    dice, palette = plot.dice, plot.palette
    left = dice.uniform(0.2 - wall.half, wall.half - 1.2)
    wall.openings = [(left, 0.0, left + 1, 2.1)]
    a, b, back, front = left - 0.5, left + 1.5, -1.8, -THICKNESS
    shell: list[Span] = [(x - 0.1, 0, back, x + 0.1, 2.3, front) for x in (a, b)]
    shell += [(a, y - 0.1, back, b, y, front) for y in (0, 2.35)]
    plot.add(wall.holding([boxes([*shell, (a, 0, back - 0.1, b, 2.3, back)], palette.wall())]))
    color = brighter(dice.light_color(), 1.5 * flux)
    glow = copies(
        lamps.glowing_quad(plot, color, 1.2, 1.6),
        (left + 0.7, 1.2, back + 0.02),
        pitch=-math.pi / 2,
    )
    plot.add(wall.holding([glow]))
    at = wall.point(left + dice.uniform(0.8, 1.2), dice.uniform(1.2, 2), -1.1)
    plot.lights.append(PointLight(position=at, intensity=brighter(color, 0.1), radius=0.06))
    angles = wall.yaw + dice.uniform(0.6, 1.2) + plot.lively * swing(plot, 0.3, plot.speed() / 3)
    hinge = plot.node(translation=wall.point(left, 0, front), rotation=turning((0, 1, 0), angles))
    plot.add([boxes([(0, 0.01, 0, 1, 2.1, 0.04)], palette.solid())], hinge)


def _enclose(plot: Plot, walls: list[Wall]) -> None:
    dice, palette = plot.dice, plot.palette
    x, y, z = plot.half_x + THICKNESS, plot.height, plot.half_z + THICKNESS
    plot.add([boxes([(-x, -0.2, -z, x, 0, z)], palette.floor())])
    plot.add([boxes([(-x, y, -z, x, y + 0.2, z)], palette.wall())])
    if dice.chance(0.3):
        beams = np.linspace(-z, z, dice.randint(4, 14)).tolist()
        plot.add(
            [
                boxes(
                    [(-x, y - 0.2, at - 0.05, x, y - 0.06, at + 0.05) for at in beams],
                    palette.solid(),
                )
            ]
        )
    if dice.chance(0.25):
        a, b = plot.subject[0] + dice.about(1), plot.subject[2] + dice.about(1)
        plot.add(
            [
                boxes(
                    [(max(a - 1, -x), 0, max(b - 0.8, -z), a + 1, 0.012, b + 0.8)], palette.floor(0)
                )
            ]
        )
    for wall in walls:
        plot.add(wall.holding([wall.masonry(y, palette.wall())]))
        if not wall.openings:
            plot.add(wall.holding(fittings(palette, wall.half, y)))
            if dice.chance(0.5):
                _back_against(plot, wall)


def _back_against(plot: Plot, wall: Wall) -> None:
    kinds = {things.shelves: 3, things.cabinet: 1, things.seat: 0.7, things.chair: 1}
    meshes = plot.dice.weighted(kinds)(plot.palette)
    depth = -min(float(mesh.vertices[:, 2].min()) for mesh in meshes)
    radius, top = extent(meshes)
    at = wall.point(plot.dice.about(max(wall.half - radius, 0)), 0, depth + 0.04)
    if plot.claim((at[0], at[2], radius), top):
        plot.add(stood(meshes, at.tolist(), wall.yaw))
