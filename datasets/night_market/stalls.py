"""Stalls and their wares. A stall's parts face +Z from a wall at z = 0."""

import math

import torch

from stillray.datasets.night_market.lanterns import AMBER, RED, hang_lantern
from stillray.datasets.night_market.lot import HALF_WIDTH, LEFT, RIGHT, Lot, card, mat
from stillray.datasets.random_scenes.dice import brighter
from stillray.datasets.random_scenes.forms import Span, boxes, copies, grid, stood, tubes, xyz
from stillray.datasets.shapes import cylinder, lathe, sheet, sphere
from stillray.render import Material, Mesh, PointLight, SpotLight

_FRUITS = ("oranges", "limes", "apples", "lemons", "plums")
_DEPTH, _EAVES, _RIDGE = 1.9, 2.25, 2.95  # an awning's reach from the wall, and its two heights
_STRIPE = 0.4  # metres, for a pair
_BULB = (1.0, 0.66, 0.34)


def add_stalls(lot: Lot) -> None:
    """Fruit on the left and a kitchen on the right, then more of both down the street."""
    _stall(lot, LEFT, 2.0, "red awning", _fruit_stand(lot, segments=8), bulb=5.0)
    _stall(lot, RIGHT, -0.6, "teal awning", _kitchen(lot))
    _stall(lot, LEFT, -3.0, "gold awning", _fruit_stand(lot, segments=4))
    _stall(lot, RIGHT, -6.0, "red awning", _fruit_stand(lot, segments=4))
    _stall(lot, LEFT, -8.8, "teal awning", _kitchen(lot))
    _stall(lot, RIGHT, -12.4, "gold awning", _kitchen(lot))
    for at, height in (((2.0, 1.2, 0.2), 1.5), ((1.75, 1.2, -1.2), 2.4), ((-1.2, 0, -5.5), 3.0)):
        lot.add([card((0, height / 2, 0), 0.6 * height, height, lot["steam"])], at)
    for x, z, yaw, fruit in ((-2.0, 3.95, 0.3, "oranges"), (-1.4, -0.3, 1.2, "limes")):
        lot.add(_crate(lot, 0.3), (x, 0, z), yaw)
        lot.add([*_crate(lot, 0.2), _heap(lot, lot[fruit], 0.17, 8)], (x, 0.3, z), yaw + 0.25)
    hang_lantern(lot, (-2.35, 2.32, 3.85), RED, 0.3, shape="torch_waver")
    hang_lantern(lot, (1.75, 2.18, 1.25), AMBER, 0.4, shape="fire_waver")
    _fish_tub(lot, 2.55, 3.6)


def _stall(lot: Lot, side: int, z: float, cloth: str, wares: list[Mesh], bulb: float = 3.2) -> None:
    """An awning on poles over the wares, and beneath it a `bulb` of this intensity."""
    half = 1.6
    feet = xyz([[-half], [half]], [0, _EAVES], _DEPTH - 0.03)
    lot.front([*_awning(half, lot[cloth]), tubes(feet, 0.017, lot["straw"]), *wares], side, z)
    at = side * (HALF_WIDTH - 1.6), 1.95, z + 0.6
    glow = brighter(_BULB, bulb)
    lot.lights.append(PointLight(position=at, intensity=glow, radius=0.05, reach=4.0, baked=True))
    lot.add([sphere(at, 0.05, lot["bulb"], segments=8)])
    lot.add([tubes(xyz(at[0], [at[1] + 0.07, 2.3], at[2]), 0.006, lot["cord"], sides=3)])
    lot.halo((at[0], at[1], at[2] + 0.06), (1.1, 1.1), _BULB, 1.2)
    board = card((0, 0, 0), 0.24, 0.58, lot["menu"])
    lot.add([board], (side * (HALF_WIDTH - _DEPTH + 0.2), 1.7, z - half + 0.05))


def _awning(half: float, cloth: Material) -> list[Mesh]:
    """A sagging roof, with a scalloped valance along its front and its sides."""
    u, v = grid(9, 6)
    sag = 0.1 * (math.pi * v).sin() * (0.6 + 0.4 * (2 * math.pi * u).sin().abs())
    points = xyz(half * (2 * u - 1), _EAVES + (_RIDGE - _EAVES) * v - sag, _DEPTH * (1 - v))
    meshes = [sheet(points, torch.stack([2 * half * u / _STRIPE, v], dim=-1), cloth)]
    for edge in (points[0], points[:, 0], points[:, -1]):
        stripes = round(2 * float((edge[-1] - edge[0]).norm()) / _STRIPE)
        top = torch.nn.functional.interpolate(
            edge.T[None], 4 * stripes + 1, mode="linear", align_corners=True
        )[0].T
        along = torch.arange(len(top)) / 8
        hem = top - xyz(0, 0.13 + 0.07 * (math.tau * along).sin().abs(), 0)
        uvs = xyz(along, [[1], [0]], 0)[..., :2]
        meshes.append(sheet(torch.stack([hem, top]), uvs, cloth))
    return meshes


def _crate(lot: Lot, height: float) -> list[Mesh]:
    """Slats about a floor of 0.6 by 0.44."""
    x, z = 0.3, 0.22
    spans: list[Span] = [(-x, 0, -z, x, 0.02, z)]
    for y in torch.arange(0.02, height - 0.03, 0.1).tolist():
        spans += [(-x, y, a - 0.008, x, y + 0.075, a + 0.008) for a in (-z, z)]
        spans += [(a - 0.008, y, -z, a + 0.008, y + 0.075, z) for a in (-x, x)]
    posts = [(a, b) for a in (0.02 - x, x - 0.02) for b in (0.02 - z, z - 0.02)]
    spans += [(a - 0.02, 0, b - 0.02, a + 0.02, height, b + 0.02) for a, b in posts]
    return [boxes(spans, lot["wood"])]


def _heap(lot: Lot, fruit: Material, height: float, segments: int) -> Mesh:
    """Two layers of fruit that fill a crate, the lower at this height."""
    layers = []
    for layer, (columns, rows) in enumerate(((5, 4), (4, 2))):
        x, z = (torch.arange(n) - (n - 1) / 2 for n in (columns, rows))
        layers.append(xyz(0.112 * x[:, None], height + 0.075 * layer, 0.102 * z).view(-1, 3))
    at = torch.cat(layers)
    at, size = at + lot.dice.tensor(len(at), 3, low=-1) * 0.01, lot.dice.tensor(len(at), low=0.85)
    return copies(sphere((0, 0, 0), 0.06, fruit, segments=segments), at, size=size)


def _fruit_stand(lot: Lot, segments: int) -> list[Mesh]:
    """Two tiers of crates that tip towards the street."""
    steps: list[Span] = [(-1.35, 0, 1.1, 1.35, 0.62, 1.6), (-1.35, 0, 0.55, 1.35, 0.92, 1.1)]
    meshes = [boxes(steps, lot["wood"])]
    for tier, (y, z) in enumerate(((0.7, 1.42), (1.0, 0.9))):
        for place in range(4):
            fruit = lot[_FRUITS[(place + 2 * tier) % len(_FRUITS)]]
            parts = [*_crate(lot, 0.12), _heap(lot, fruit, 0.1, segments)]
            meshes += [copies(part, (0.66 * place - 0.99, y, z), pitch=0.4) for part in parts]
    return meshes


def _kitchen(lot: Lot) -> list[Mesh]:
    """A tiled counter with pots and bowls, and stools before it."""
    meshes = [boxes([(-1.3, 0, 0.9, 1.3, 0.92, 1.55)], lot["tile"])]
    meshes.append(boxes([(-1.4, 0.92, 0.85, 1.4, 0.97, 1.75)], lot["wood"]))
    pot = [(0.19, 0), (0.21, 0.28), (0.21, 0.28), (0.19, 0.28), (0, 0.22)]
    meshes.append(copies(lathe(pot, lot["steel"], segments=14), xyz([0.8, -0.6], 0.97, 1.4)))
    bowl = lathe([(0.04, 0), (0.09, 0.04), (0.1, 0.08)], lot["china"], segments=8)
    meshes.append(
        copies(bowl, xyz([1.25, 1.25, 0.3, 0, -1.1], [0.97, 1.01, 0.97, 0.97, 0.97], 1.6))
    )
    stool = [cylinder((0, 0.56, 0), (0, 0.62, 0), 0.17, lot["apples"], segments=12)]
    feet = torch.arange(3)[:, None] * math.tau / 3
    spread = torch.tensor([0.2, 0.1])
    stool.append(
        tubes(xyz(spread * feet.cos(), [0, 0.56], spread * feet.sin()), 0.014, lot["iron"], 4)
    )
    return meshes + [part for x in (-0.9, 0.1, 1.0) for part in stood(stool, (x, 0, 2.05))]


def _fish_tub(lot: Lot, x: float, z: float) -> None:
    """Wavy water, whose light shimmers on what is near."""
    half, rim = 0.36, 0.32
    walls: list[Span] = [(-half, 0, a - 0.03, half, rim, a + 0.03) for a in (-half, half)]
    walls += [
        (a - 0.03, 0, -half - 0.03, a + 0.03, rim + 0.002, half + 0.03) for a in (-half, half)
    ]
    water = mat(0, 0, 2 * half, 2 * half, lot["water"], rim - 0.05)
    lot.add([boxes(walls, lot["tile"]), water], (x, 0, z), 0.15)
    shimmer = SpotLight(
        position=(x, rim + 0.05, z),
        direction=(0.3, 1, 0),
        intensity=(0.1, 0.7, 0.9),
        inner_angle=40,
        outer_angle=85,
        reach=3.5,
        shape="water_shimmer",
    )
    lot.lights.append(shimmer)
