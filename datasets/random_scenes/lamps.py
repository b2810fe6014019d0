"""Lamps. Each takes the flux that it gives: irradiance times the area that would receive it."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch

from stillray.datasets.patterns import Color
from stillray.datasets.random_scenes import things
from stillray.datasets.random_scenes.dice import brighter
from stillray.datasets.random_scenes.forms import boxes, copies, stood, tubes, xyz
from stillray.datasets.random_scenes.movers import swing
from stillray.datasets.random_scenes.plot import Plot
from stillray.datasets.shapes import lathe, quad, sphere
from stillray.render import Material, Mesh, PointLight, SpotLight

Lamp = Callable[[Plot, Color], None]

_MOST_CHANGING = 2  # each costs `Scene.at` and the device several calls
_NEAR = 1.8  # metres from the subject, for a lamp that should shape its shadows


@dataclass(frozen=True)
class Changing:
    """A light that goes to and fro by `travel` metres, and is dimmed by its `signal`."""

    light: PointLight | SpotLight
    travel: np.ndarray
    rate: float
    signal: str
    period: float
    phase: float

    def __call__(self, seconds: float) -> PointLight | SpotLight:
        turns = seconds / self.period + self.phase
        level = {
            "steady": 1.0,
            "switch": float(turns % 2 < 1),
            "pulse": 1 + 0.8 * math.sin(math.pi * turns),
            "flicker": 1 + 0.25 * math.sin(23 * turns) + 0.2 * math.sin(37 * turns),
        }[self.signal]
        position = self.light.position + self.travel * math.sin(self.rate * (seconds - 0.4))
        return replace(
            self.light, position=position, intensity=brighter(self.light.intensity, level)
        )


def glowing_quad(plot: Plot, flux: Color, width: float, depth: float) -> Mesh:
    """A panel about the origin that shines down."""
    glow = plot.palette.glow(brighter(flux, 1 / (math.pi * width * depth)))
    return quad((-width / 2, 0, -depth / 2), (width, 0, 0), (0, 0, depth), glow)


def panel(plot: Plot, flux: Color) -> None:
    """One panel overhead, small or large, which may glide."""
    dice, most = plot.dice, min(plot.half_x, plot.half_z, 2)
    mesh = glowing_quad(plot, flux, dice.scale(0.15, most), dice.scale(0.15, most))
    x, _, z = airborne(plot, 0.1)
    x, z = x * (1 - most / 2 / plot.half_x), z * (1 - most / 2 / plot.half_z)
    if plot.lively and dice.chance(0.2):
        path = swing(plot, 0.5, 2 * plot.speed())[:, None] * (0.6, 0, 0.8) + (
            x,
            plot.height - 0.03,
            z,
        )
        plot.add([mesh], plot.node(translation=path))
    else:
        plot.add(stood([mesh], (x, plot.height - 0.03, z)))


def panels(plot: Plot, flux: Color) -> None:
    """Rows of tiles or strips overhead."""
    dice, step = plot.dice, plot.dice.uniform(1.5, 4)
    across, along = (min(math.ceil(2 * half / step), 6) for half in (plot.half_x, plot.half_z))
    x, z = ((2 * torch.arange(n) + 1) / n - 1 for n in (across, along))
    width, depth = dice.choice(((0.6, 0.6), (0.08, 1.2), (1.0, 0.1), (0.18, 0.18)))
    mesh = glowing_quad(plot, brighter(flux, 1 / (across * along)), width, depth)
    plot.add([copies(mesh, xyz(x[:, None] * plot.half_x, plot.height - 0.02, z * plot.half_z))])


def softbox(plot: Plot, flux: Color) -> None:
    """A screen or a studio lamp that faces the subject."""
    dice, size = plot.dice, plot.dice.scale(0.25, 1.3)
    at = airborne(plot, 0.75 * size, lowest=0.8)
    x, y, z = plot.subject - at
    mesh = glowing_quad(plot, brighter(flux, 0.6), size, size * dice.uniform(0.3, 1))
    mesh.material = plot.palette.glow(mesh.material.emission, patterned=dice.chance(0.6))
    plot.add([copies(mesh, at, yaw=math.atan2(x, z), pitch=-math.atan2(math.hypot(x, z), -y))])


def globe(plot: Plot, flux: Color) -> None:
    """A glowing ball, bare or under a shade."""
    radius, at = plot.dice.scale(0.06, 0.22), airborne(plot, 0.45)
    glow = plot.palette.glow(brighter(flux, 1 / (4 * (math.pi * radius) ** 2)))
    plot.add([sphere(at.tolist(), radius, glow, segments=10)])
    _fit(plot, at, radius)


def cove(plot: Plot, flux: Color) -> None:
    """A tray that lights the ceiling."""
    size, (x, _, z) = plot.dice.uniform(0.3, 0.8), airborne(plot, 0.6)
    y = plot.height - plot.dice.uniform(0.3, 0.5)
    tray = boxes([(-size / 2, -0.04, -size / 2, size / 2, -0.005, size / 2)], plot.palette.solid())
    plot.add([copies(glowing_quad(plot, flux, size, size), (x, y, z), pitch=math.pi)])
    plot.add(stood([tray], (x, y, z)))


def garland(plot: Plot, flux: Color) -> None:
    """A string of many small lamps, or a neon tube."""
    dice, at = plot.dice, airborne(plot, 0.95)
    along, heading = torch.linspace(-0.9, 0.9, 24), dice.angle()
    path = xyz(along, 0.2 * (along * dice.uniform(2, 9)).cos(), 0)
    if dice.chance(0.5):
        glow = plot.palette.glow(brighter(dice.light_color(0.9), sum(flux) / 3 / 1.2))
        meshes = [tubes(path, 0.03, glow, sides=4)]
    else:
        colors = [brighter(dice.light_color(0.8), sum(flux) / 3 / 1.5) for _ in range(3)]
        bulbs = [sphere((0, 0, 0), 0.045, plot.palette.glow(color), segments=6) for color in colors]
        meshes = [copies(bulb, path[index::3]) for index, bulb in enumerate(bulbs)]
    plot.add(stood(meshes, at.tolist(), heading))


def bulb(plot: Plot, flux: Color) -> None:
    """A point light, bare or in a fitting."""
    at, radius = airborne(plot, 0.45), _bulb_radius(plot)
    light = PointLight(position=at, intensity=brighter(flux, 1 / (4 * math.pi)), radius=radius)
    if not _switch_on(plot, light):
        _fit(plot, at, radius)


def spotlight(plot: Plot, flux: Color, *, upward: bool = False) -> None:
    dice, at = plot.dice, airborne(plot, 0.1, lowest=0.8 if upward else 1.9)
    aim = plot.subject * (1, 0.5, 1) + (dice.about(0.7), 0, dice.about(0.7)) - at
    outer = dice.uniform(40, 80) if upward else dice.uniform(18, 70)
    spot = SpotLight(
        position=at,
        direction=(dice.about(0.6), 1, dice.about(0.6)) if upward else aim,
        intensity=brighter(flux, 0.6 if upward else 0.25),
        radius=_bulb_radius(plot),
        inner_angle=outer * dice.uniform(0.2, 0.95),
        outer_angle=outer,
    )
    _switch_on(plot, spot)


def uplight(plot: Plot, flux: Color) -> None:
    spotlight(plot, flux, upward=True)


def swarm(plot: Plot, flux: Color) -> None:
    """Many weak point lights."""
    dice, count = plot.dice, plot.dice.count(4, 24)
    vivid, radius = dice.choice((0, 0.9)), _bulb_radius(plot)
    for _ in range(count):
        color = brighter(dice.light_color(vivid), sum(flux) / (12 * math.pi * count))
        at = airborne(plot, 0.1, lowest=0.5, spread=3)
        plot.lights.append(PointLight(position=at, intensity=color, radius=radius))


def light_up(plot: Plot, lamps: dict[Lamp, float], flux: float, most: int = 3) -> None:
    """One or more of these lamps, which share the flux."""
    dice, count = plot.dice, plot.dice.count(1, most)
    for _ in range(count):
        dice.weighted(lamps)(
            plot, brighter(dice.light_color(), flux / count * dice.scale(0.6, 1.6))
        )


def _bulb_radius(plot: Plot) -> float:
    return 0.0 if plot.dice.chance(0.3) else plot.dice.scale(0.03, 0.25)


def airborne(plot: Plot, radius: float, lowest: float = 1.5, spread: float = _NEAR) -> np.ndarray:
    """`[3]` in the air. Where there is no room, the ceiling is out of the camera's way."""
    spot = plot.spot(radius, spread=spread, top=plot.height, floor=False)
    if spot is None:
        return np.array([plot.subject[0], plot.height - 0.12, plot.subject[2]])
    return np.array([spot[0], plot.dice.uniform(lowest, max(plot.height - 0.35, lowest)), spot[1]])


def _switch_on(plot: Plot, light: PointLight | SpotLight) -> bool:
    """Add a light, which may change. Whether it moves."""
    dice = plot.dice
    if not (plot.lively and plot.changing < _MOST_CHANGING and dice.chance(0.55)):
        plot.lights.append(light)
        return False
    signal = dice.weighted({"steady": 5, "switch": 2.5, "pulse": 1.2, "flicker": 1.2})
    moves, heading = signal == "steady", dice.angle()
    x, _, z = light.position
    reach = max(min(plot.half_x - abs(x) - 0.1, plot.half_z - abs(z) - 0.1, 0.9), 0.05)
    travel = moves * reach * np.array([math.cos(heading), 0, math.sin(heading)])
    rate = min(1.5 * plot.speed() / reach, 5)
    plot.lights.append(Changing(light, travel, rate, signal, dice.uniform(0.4, 1.1), dice.random()))
    plot.changing += 1
    return moves


def _fit(plot: Plot, at: np.ndarray, radius: float) -> None:
    """A cord, and often a shade or a cage, for a lamp."""
    dice, wide = plot.dice, radius + plot.dice.uniform(0.08, 0.18)
    pale = Material(name="shade", base_color=dice.color(0.85, dice.uniform(0, 0.4)))
    cord = tubes(xyz(0, [wide, max(plot.height - at[1], wide + 0.01)], 0), 0.006, pale, sides=4)
    profiles = {"drum": [(wide, -0.7 * wide), (0.8 * wide, 0.7 * wide)]}
    profiles["cone"] = [(1.1 * wide, -0.3 * wide), (0.8 * wide, 0.7 * wide), (0, wide)]
    kind, parts = dice.weighted({"bare": 4, "drum": 2, "cone": 2, "cage": 1}), [cord]
    if kind in profiles:
        parts.append(lathe(profiles[kind], pale, segments=16))
    elif kind == "cage":
        parts += stood(things.cage(plot.palette), (0, -wide, 0), size=2.4 * wide)
    plot.add(stood(parts, at.tolist()))


GLOWING: dict[Lamp, float] = {panel: 4, softbox: 2, globe: 2, garland: 1}
PUNCTUAL: dict[Lamp, float] = {bulb: 5, spotlight: 3, swarm: 1}
