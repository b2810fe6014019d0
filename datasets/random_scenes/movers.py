"""Things that move or change their shape."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from stillray.datasets.random_scenes import things
from stillray.datasets.random_scenes.forms import boxes, copies, extent, stood, tubes, xyz
from stillray.datasets.random_scenes.plot import Plot
from stillray.datasets.shapes import box, sphere, vector
from stillray.render import Mesh
from stillray.render.scene.binding import Targets


def turning(axis: Sequence[float], angles: np.ndarray) -> np.ndarray:
    """Quaternions `[K, 4]` for `angles` `[K]` in radians."""
    half = angles[:, None] / 2
    return np.hstack([np.sin(half) * axis / np.linalg.norm(axis), np.cos(half)])


def swing(plot: Plot, reach: float, speed: float) -> np.ndarray:
    """`[K]` within ± `reach`, changing by at most `speed` a second."""
    return reach * np.sin(min(speed / reach, 9) * (plot.times - 0.4) + plot.dice.about(0.8))


def ripple(plot: Plot, meshes: Sequence[Mesh], reach: float, anchor: float, way: Tensor) -> None:
    """Add meshes that a wave pushes by `reach` along the unit `way`, but not at height `anchor`."""
    dice = plot.dice
    phases = min(plot.speed() / reach, 9) * plot.times
    node = plot.node(weights=np.stack([np.cos(phases), np.sin(phases)], axis=1))
    wave = dice.tensor(3, low=-1) * min(dice.scale(1, 8), 0.5 / reach)
    span = max(float((mesh.vertices[:, 1] - anchor).abs().max()) for mesh in meshes)
    for mesh in meshes:
        phase = (mesh.vertices @ wave + torch.tensor([[0], [math.pi / 2]]))[..., None]
        amount = reach * (mesh.vertices[:, 1:2] - anchor).abs() / span
        tilt = -amount * phase.cos() * wave * (mesh.normals @ way)[:, None]
        plot.add([mesh], node, Targets(positions=amount * phase.sin() * way, normals=tilt))


def in_wind(plot: Plot, meshes: Sequence[Mesh], reach: float = 0.08) -> None:
    angle = plot.dice.angle()
    ripple(plot, meshes, reach, 0.0, vector((math.cos(angle), 0, math.sin(angle))))


def drifter(plot: Plot) -> None:
    """A thing that slides, hops or floats, and may tumble."""
    dice = plot.dice
    size, reach = dice.scale(0.2, 0.8), dice.uniform(0.15, 0.6)
    meshes = stood(things.ornament(plot.palette, size), (0, -size / 2, 0))
    if (spot := plot.spot(0.9 * size + reach, spread=0.4, floor=False)) is None:
        return
    floats, heading, speed = dice.chance(0.55), dice.angle(), plot.speed()
    along = swing(plot, reach, speed)
    height = size / 2 + floats * dice.uniform(0.1, 0.6 + plot.subject[1]) + 0 * along
    if dice.chance(0.35):
        height += abs(swing(plot, dice.uniform(0.1, 0.4), speed))
    path = [spot[0] + along * math.cos(heading), height, spot[1] + along * math.sin(heading)]
    axis = (dice.about(1), 1, dice.about(1)) if floats else (0, 1, 0)
    spin = turning(axis, plot.times * dice.choice((0, dice.about(min(2 * speed / size, 5)))))
    plot.add(meshes, plot.node(translation=np.stack(path, axis=1), rotation=spin))


def fan(plot: Plot) -> None:
    """Blades that turn, overhead or upright, and so sweep shadows over what is near."""
    dice = plot.dice
    radius, count = dice.uniform(0.3, 0.8), dice.randint(2, 8)
    if (spot := plot.spot(1.1 * radius, spread=0.6, floor=False)) is None:
        return
    half, upright = radius * dice.scale(0.03, 0.2), dice.chance(0.5)
    blade = boxes([(0.02, -0.008, -half, radius, 0.008, half)], plot.palette.solid())
    blades = copies(
        blade, torch.zeros(count, 3), yaw=torch.arange(count) * math.tau / count, pitch=0.3
    )
    hub = spot[0], dice.uniform(radius + 0.05, 1.9), spot[1]
    heading = dice.angle()
    tilt = turning((math.cos(heading), 0, math.sin(heading)), np.array([upright * math.pi / 2]))
    spin = turning((0, 1, 0), plot.times * min(plot.speed() / radius, 6))
    plot.add([blades], plot.node(plot.node(translation=hub, rotation=tilt[0]), rotation=spin))
    plot.add([tubes(xyz(hub[0], [0, hub[1]], hub[2]), 0.015, plot.palette.metal())])


def walker(plot: Plot) -> None:
    """A figure with swinging limbs."""
    dice, palette = plot.dice, plot.palette
    size, reach = dice.uniform(0.45, 1), dice.uniform(0.3, 0.6)
    if (spot := plot.spot(reach + 0.6 * size, spread=0.5, floor=False)) is None:
        return
    facing = turning((0, 1, 0), np.array([dice.angle()]))[0]
    ground = plot.node(translation=(spot[0], 0, spot[1]), rotation=facing, scale=(size,) * 3)
    along = swing(plot, reach, plot.speed()) / size
    body = plot.node(ground, translation=along[:, None] * (0, 0, 1))
    trunk = box((-0.18, 0.82, -0.11), (0.18, 1.45, 0.11), palette.solid(), bevel=0.09)
    plot.add([trunk, sphere((0, 1.58, 0), 0.12, palette.anything(), segments=16)], body)
    limb = tubes(
        xyz(0, [-1, -0.97, -0.5, 0, 0.05], 0), vector((0, 5, 7, 9, 0)) / 100, palette.solid(), 8
    )
    for x, y, length in (
        (-0.1, 0.86, 0.86),
        (0.1, 0.86, 0.86),
        (0.24, 1.38, -0.65),
        (-0.24, 1.38, -0.65),
    ):
        stride = turning((1, 0, 0), math.copysign(0.5, x * length) * np.sin(5 * along))
        joint = plot.node(body, translation=(x, y, 0), rotation=stride, scale=(abs(length),) * 3)
        plot.add([limb], joint)


def banner(plot: Plot) -> None:
    dice = plot.dice
    half, top, heading = dice.uniform(0.25, 0.7), dice.uniform(1, 2.1), dice.angle()
    if (spot := plot.spot(half + 0.15, spread=0.7, top=top, floor=False)) is not None:
        cloth = things.hanging(plot.palette, half, top * dice.uniform(0.1, 0.6), top, 0.03)
        way = vector((math.sin(heading), 0, math.cos(heading)))
        ripple(
            plot, stood([cloth], (spot[0], 0, spot[1]), heading), dice.uniform(0.05, 0.2), top, way
        )


def jelly(plot: Plot) -> None:
    meshes = stood(things.lump(plot.palette), (0, 0, 0), size=plot.dice.uniform(0.4, 1))
    if placed := plot.settle(meshes, 0.6):
        in_wind(plot, placed, 0.2 * extent(meshes)[0])


def enliven(plot: Plot) -> None:
    """A few movers about the subject."""
    for _ in range(plot.dice.count(1, 4)):
        plot.dice.weighted({drifter: 5, fan: 2, walker: 2, banner: 1.5, jelly: 1})(plot)
