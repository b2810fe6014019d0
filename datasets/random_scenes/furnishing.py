"""Filling a plot with things, most thickly where the camera looks."""

import math

import torch

from stillray.datasets.random_scenes import things
from stillray.datasets.random_scenes.forms import copies, extent, stood, xyz
from stillray.datasets.random_scenes.movers import enliven, in_wind
from stillray.datasets.random_scenes.plot import Plot

_FEWEST_TRIANGLES, _MOST_TRIANGLES = 5_000, 30_000  # the last thing may pass the latter
_MOST_TRIES = 80


def furnish(plot: Plot, kinds: dict[things.Thing, float], most: int, spread: float) -> None:
    """Up to about `most` things, of which the most lie `spread` metres from the subject."""
    dice = plot.dice
    _centrepiece(plot)
    if plot.lively and dice.chance(0.85):
        enliven(plot)
    if dice.chance(0.3):
        litter(plot, spread)
    wanted, windy = dice.randint(most // 4, most), 3 * (plot.lively and dice.chance(0.6))
    for index in range(_MOST_TRIES):
        enough = index >= wanted and plot.triangles >= _FEWEST_TRIANGLES
        if enough or plot.triangles > _MOST_TRIANGLES:
            break
        kind = dice.weighted(kinds)
        near = spread * dice.scale(0.4, 1.6) if dice.chance(0.75) else None
        meshes = plot.settle(kind(plot.palette), near)
        if meshes and windy and kind in things.PLANTS:
            in_wind(plot, meshes, dice.scale(0.02, 0.1))
            windy -= 1
        else:
            plot.add(meshes)


def litter(plot: Plot, spread: float) -> None:
    """Many small copies of one thing, on the floor about the subject."""
    dice = plot.dice
    mesh = dice.choice((things.lump, things.block, things.heap, things.ball))(plot.palette)[0]
    count = min(dice.count(10, 200), 4000 // len(mesh.faces))
    x, z = dice.tensor(2, count, low=-spread, high=spread) + torch.tensor(plot.subject[::2, None])
    at = xyz(x.clamp(-plot.half_x, plot.half_x), 0, z.clamp(-plot.half_z, plot.half_z))
    size = dice.tensor(count, low=0.3) * dice.scale(0.05, 0.14)
    plot.add([copies(mesh, at, yaw=dice.tensor(count, high=math.tau), size=size)])


def _centrepiece(plot: Plot) -> None:
    """A laid table under a subject of that height, or often something else."""
    dice, (x, y, z) = plot.dice, plot.subject
    if 0.55 < y < 1.1 and dice.chance(0.6):
        meshes = things.table(plot.palette, y - 0.1)
    elif dice.chance(0.5):
        meshes = things.ornament(plot.palette, min(max(1.5 * y, 0.3), 1.1))
    else:
        return
    if plot.claim((x, z, extent(meshes)[0]), 0.0):
        plot.add(stood(meshes, (x, 0, z), dice.angle()))
