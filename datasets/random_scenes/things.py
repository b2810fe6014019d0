"""Random things. Each stands on the origin and faces +Z; lengths are metres."""

import math
from collections.abc import Callable

import torch

from stillray.datasets import furniture
from stillray.datasets.random_scenes.assets import load_model
from stillray.datasets.random_scenes.forms import (
    Span,
    boxes,
    copies,
    extent,
    grid,
    smooth_sheet,
    stood,
    tubes,
    xyz,
)
from stillray.datasets.random_scenes.palette import Palette
from stillray.datasets.shapes import box, lathe, quad, sphere, vector
from stillray.render import Material, Mesh

Thing = Callable[[Palette], list[Mesh]]


def ball(palette: Palette) -> list[Mesh]:
    return [sphere((0, 0.5, 0), 0.5, palette.anything(), segments=24)]


def block(palette: Palette) -> list[Mesh]:
    dice = palette.dice
    x, y, z = dice.uniform(0.15, 0.5), dice.uniform(0.3, 1), dice.uniform(0.15, 0.5)
    bevel = dice.scale(0.01, 0.14) if dice.chance(0.4) else 0.0
    return [box((-x, 0.002, -z), (x, y, z), palette.anything(), bevel=bevel)]


def vessel(palette: Palette) -> list[Mesh]:
    """A bottle, bowl or chess piece."""
    dice, rise = palette.dice, torch.linspace(0, 1, 12)
    wave = (rise * dice.uniform(2, 12) + dice.angle()).sin()
    radii = (dice.uniform(0.12, 0.35) * (1 + dice.uniform(0, 0.7) * wave)).tolist()
    side = list(zip(radii, (0.002 + rise).tolist()))
    hollow = [(0.85 * radii[-1], 1.0), (0.0, dice.choice((1.0, 0.85)))]
    profile = [(0.0, 0.002), side[0], *side, side[-1], *hollow]
    mesh = lathe(profile, palette.anything(), segments=dice.choice((6, 16, 20)))
    if dice.chance(0.15):
        mesh.normals = torch.zeros_like(mesh.normals)
    return [mesh]


def lump(palette: Palette, material: Material | None = None) -> list[Mesh]:
    """A rock or a sculpture."""
    dice = palette.dice
    u, v = grid(*dice.choice(((9, 6), (25, 16), (33, 22))))
    around, ring = u % 1 * math.tau, (math.pi * v).sin().clamp(min=0)
    unit = xyz(ring * around.sin(), -(math.pi * v).cos(), ring * around.cos())
    waves = dice.tensor(3, 8, low=-1) * dice.scale(2, 9)
    bulge = (unit @ waves + dice.tensor(8, high=math.tau)).sin().mean(dim=2, keepdim=True)
    points = unit * (0.42 + dice.uniform(0.1, 0.3) * bulge) + vector((0, 0.36, 0))
    mesh = smooth_sheet(points, material or palette.anything(), closed=True)
    if len(u) < 10:
        mesh.normals = torch.zeros_like(mesh.normals)
    return [mesh]


def knot(palette: Palette) -> list[Mesh]:
    """A ring, a knot or a spring, of wire or of thick tube."""
    dice, along = palette.dice, torch.linspace(0, math.tau, 72)
    laps, twists = dice.choice(((1, 0), (2, 3), (3, 2), (1, 7), (2, 5)))
    ring, depth = 0.32 + 0.12 * (twists * along).cos(), 0.15 * (twists * along).sin()
    path = xyz(ring * (laps * along).cos(), 0.48 + ring * (laps * along).sin(), depth)
    if dice.chance(0.25):
        path = xyz(0.25 * (6 * along).cos(), along / math.tau, 0.25 * (6 * along).sin())
    return [tubes(path, dice.scale(0.008, 0.08), palette.solid())]


def cage(palette: Palette) -> list[Mesh]:
    """A basket of bent wires."""
    dice, rise = palette.dice, torch.linspace(0, 1, 8)
    count, radius = dice.randint(8, 24), 0.12 + 0.3 * (rise * dice.uniform(1.5, 3.1)).sin()
    around = torch.arange(count)[:, None] * (math.tau / count) + rise * dice.about(2)
    wires = xyz(radius * around.cos(), rise, radius * around.sin())
    return [tubes(wires, dice.scale(0.004, 0.02), palette.metal(), sides=4)]


def heap(palette: Palette) -> list[Mesh]:
    """Crates or books, one on another."""
    dice, count = palette.dice, palette.dice.randint(2, 7)
    tall = dice.uniform(0.4, 1) / count
    slabs = [boxes([(-0.35, 0, -0.25, 0.35, tall, 0.25)], palette.solid()) for _ in range(2)]
    at = xyz(dice.tensor(count, high=0.1), torch.arange(count) * tall * 1.01, 0)
    return [copies(s, at[i::2], yaw=dice.tensor(count)[i::2]) for i, s in enumerate(slabs)]


def ornament(palette: Palette, size: float) -> list[Mesh]:
    """A small thing, or one of the user's models, about `size` across."""
    dice = palette.dice
    if palette.assets.models and dice.chance(0.2):
        meshes = load_model(dice.choice(palette.assets.models), palette.textures)
    else:
        kinds = {ball: 2, block: 2.5, vessel: 3.5, lump: 2, knot: 1.5, cage: 1, heap: 1.5}
        meshes = dice.weighted(kinds)(palette)
    return stood(meshes, (0, 0, 0), dice.angle(), size)


def sculpture(palette: Palette) -> list[Mesh]:
    return ornament(palette, palette.dice.scale(0.2, 1.2))


def table(palette: Palette, height: float | None = None) -> list[Mesh]:
    """A table and what stands on it."""
    dice = palette.dice
    x, z, y = dice.uniform(0.35, 0.8), dice.uniform(0.3, 0.5), height or dice.uniform(0.4, 0.9)
    top = palette.glass(thin=True) if dice.chance(0.08) else palette.solid()
    meshes = [boxes([(-x, y - dice.uniform(0.02, 0.07), -z, x, y, z)], top)]
    meshes.append(_legs(palette, x - 0.05, y - 0.02, z - 0.05))
    for _ in range(dice.count(1, 7)):
        at = dice.about(x - 0.1), y, dice.about(z - 0.1)
        meshes += stood(ornament(palette, dice.scale(0.08, 0.4)), at)
    return meshes


def chair(palette: Palette) -> list[Mesh]:
    dice, frame = palette.dice, palette.solid()
    top, slats = dice.uniform(0.75, 1.1), torch.linspace(-0.2, 0.2, dice.randint(2, 8))
    back = tubes(xyz(slats[:, None], [0.45, top], [-0.2, -0.26]), dice.scale(0.006, 0.02), frame)
    parts = [(-0.23, 0.42, -0.23, 0.23, 0.46, 0.23), (-0.23, top - 0.08, -0.28, 0.23, top, -0.24)]
    return [boxes(parts, palette.solid()), back, _legs(palette, 0.19, 0.43, 0.19)]


def shelves(palette: Palette) -> list[Mesh]:
    """A bookcase."""
    dice = palette.dice
    half, rows, gap = dice.uniform(0.3, 0.7), dice.randint(2, 5), dice.uniform(0.3, 0.42)
    boards: list[Span] = [
        (-half, row * gap + 0.03, -0.16, half, row * gap + 0.055, 0.16) for row in range(rows + 1)
    ]
    boards += [(x, 0, -0.17, x + 0.025, rows * gap + 0.06, 0.17) for x in (-half - 0.025, half)]
    count = int(half * dice.scale(20, 60))
    left = (torch.arange(count) * (2 * half / count) - half).repeat(rows)
    foot = (torch.arange(rows) * gap + 0.055).repeat_interleave(count)
    tall, deep = dice.tensor(2, rows * count, low=0.45, high=0.85)
    low, high = xyz(left, foot, -0.13), xyz(left + 1.8 * half / count, foot + tall * gap, deep / 6)
    books = torch.cat([low, high], dim=1)[dice.tensor(rows * count).argsort()]
    covers = [boxes(part, palette.matte()) for part in books.chunk(4)[:3]]
    return [boxes(boards, palette.solid()), *covers]


def seat(palette: Palette) -> list[Mesh]:
    return furniture.sofa(palette.dice.randint(1, 2), palette.matte(), palette.timber())


def cabinet(palette: Palette) -> list[Mesh]:
    body = furniture.sideboard(palette.dice.uniform(0.8, 1.6), palette.solid(), palette.metal())
    return body + stood(ornament(palette, palette.dice.uniform(0.2, 0.5)), (0, 0.7, 0))


def fence(palette: Palette) -> list[Mesh]:
    """Railings, slats, or wire mesh in a frame."""
    dice, material = palette.dice, palette.solid()
    half, top = dice.uniform(0.4, 1.2), dice.uniform(0.7, 2)
    frame: list[Span] = [(-half, y, -0.02, half, y + 0.04, 0.02) for y in (0.08, top)]
    frame += [(x - 0.025, 0, -0.025, x + 0.025, top + 0.06, 0.025) for x in (-half, half)]
    if dice.chance(0.35):
        mesh = smooth_sheet(xyz([-half, half], [[0.1], [top]], 0), palette.grille())
        return [boxes(frame, material), mesh]
    step = dice.scale(0.04, 0.2)
    x, bar = torch.arange(step - half, half, step), step * dice.scale(0.04, 0.35)
    bars = torch.cat([xyz(x - bar, 0.1, -0.008), xyz(x + bar, top, 0.008)], dim=1)
    return [boxes(frame, material), boxes(bars, material)]


def stairs(palette: Palette) -> list[Mesh]:
    dice = palette.dice
    count, half = dice.randint(3, 8), dice.uniform(0.3, 0.6)
    step = torch.arange(count)
    y, z = 0.18 * (step + 1), 0.25 * (count / 2 - step)
    low = xyz(-half, y - 0.04 if dice.chance(0.5) else 0, z - 0.25)
    posts = xyz(half - 0.03, torch.stack([y, y + 0.8], dim=1), z[:, None] - 0.12)
    rails = torch.cat([posts, posts[[0, -1], 1][None]])
    treads = boxes(torch.cat([low, xyz(half, y, z)], dim=1), palette.solid())
    return [treads, tubes(rails, dice.scale(0.008, 0.025), palette.metal())]


def panel(palette: Palette) -> list[Mesh]:
    """A standing mirror, pane or poster."""
    dice = palette.dice
    half, top = dice.uniform(0.25, 0.7), dice.uniform(0.8, 1.9)
    face = dice.choice((palette.mirror(), palette.glass(thin=True), palette.picture()))
    posts = [(x - 0.02, 0, -0.03, x + 0.02, top, 0.03) for x in (-half, half)]
    sheet = quad((-half, 0.05, 0), (2 * half, 0, 0), (0, top - 0.05, 0), face)
    return [boxes(posts, palette.solid()), sheet]


def hanging(palette: Palette, half: float, low: float, high: float, fold: float) -> Mesh:
    """A curtain or a flag in the plane z = 0, with folds `fold` deep."""
    dice, (u, v) = palette.dice, grid(36, 8)
    folds = (u * dice.uniform(10, 40) + 2 * (u * 9 + v + dice.angle()).sin()).sin()
    points = xyz((2 * u - 1) * half, low + (high - low) * v, fold * folds * (1 - 0.5 * v))
    return smooth_sheet(points, palette.drape())


def foliage(palette: Palette, radius: float, leaf: float, count: int) -> Mesh:
    """Clumps of leaves, or of cards of them, within about `radius` of the origin."""
    dice = palette.dice
    if dice.chance(0.5):
        blade = quad((-0.9, 0, 0), (1.8, 0, 0), (0, 2, 0), palette.leaf(cut=True))
        count = count // 2
    else:
        width = dice.uniform(0.1, 0.35)
        corners = [(0, 0, 0), (width, 0.45, 0.1), (0, 1, 0), (-width, 0.45, 0.1)]
        blade = Mesh(corners, [(0, 1, 2), (0, 2, 3)], palette.leaf())
    clumps = dice.tensor(12, 3, low=-0.6, high=0.6)[torch.arange(count) % 12]
    at = radius * (clumps + dice.tensor(count, 3, low=-0.3, high=0.3))
    yaw, pitch = dice.tensor(count, high=math.tau), dice.tensor(count, low=0.3, high=2.4)
    return copies(blade, at, yaw=yaw, pitch=pitch, size=dice.tensor(count, low=0.6) * leaf)


def tree(palette: Palette, height: float | None = None) -> list[Mesh]:
    dice = palette.dice
    height, rise = height or dice.uniform(2, 5), torch.linspace(0, 1, 6)
    crown, count = height * dice.uniform(0.25, 0.4), dice.randint(4, 12)
    tips = dice.tensor(count, 1, 3, low=-0.7, high=0.7) * crown
    limbs = xyz(0, rise * (height - crown), 0) + tips * rise[:, None] ** 4
    wood = tubes(limbs, height * dice.uniform(0.01, 0.03) * (1.1 - rise), palette.timber(), sides=5)
    leaves = foliage(palette, crown, crown * dice.scale(0.12, 0.3), dice.count(150, 900))
    return [wood, *stood([leaves], (0, height - crown, 0))]


def bush(palette: Palette) -> list[Mesh]:
    radius = palette.dice.uniform(0.25, 0.8)
    leaves = foliage(palette, radius, palette.dice.scale(0.07, 0.22), palette.dice.count(120, 600))
    return stood([leaves], (0, 0.7 * radius, 0))


def tuft(palette: Palette) -> list[Mesh]:
    """Long blades that arch from one root."""
    dice, (u, v) = palette.dice, grid(2, 6)
    width, count = dice.scale(0.008, 0.08), dice.randint(15, 60)
    points = xyz((2 * u - 1) * width * (0.2 + 3 * v) * (1.02 - v), v - 0.3 * v**3, 0.5 * v**2)
    yaw, pitch, size = dice.tensor(3, count)
    blade, roots = smooth_sheet(points, palette.leaf()), torch.zeros(count, 3)
    size = (0.5 + size) * dice.uniform(0.35, 0.8)
    return [copies(blade, roots, yaw=yaw * math.tau, pitch=0.8 * pitch - 0.2, size=size)]


def potted(palette: Palette) -> list[Mesh]:
    dice = palette.dice
    plant = tuft(palette) if dice.chance(0.5) else tree(palette, dice.uniform(0.6, 1.6))
    rim = 0.06 + 0.1 * extent(plant)[1]
    pot = [(0.7 * rim, 0), (rim, 1.6 * rim), (rim, 1.6 * rim), (0, 1.4 * rim)]
    return [lathe(pot, palette.solid(), segments=16), *stood(plant, (0, 1.4 * rim, 0))]


def boulder(palette: Palette) -> list[Mesh]:
    return stood(lump(palette, palette.wall()), (0, 0, 0), size=palette.dice.scale(0.3, 1.8))


def vehicle(palette: Palette) -> list[Mesh]:
    dice, long = palette.dice, palette.dice.uniform(1.2, 1.9)
    body = box((-0.7, 0.2, -long), (0.7, 0.8, long), palette.plastic(), bevel=0.2)
    cabin = box((-0.6, 0.5, -0.6 * long), (0.6, 1.3, 0.4 * long), palette.metal(), bevel=0.25)
    tyre = lathe(
        [(0, -0.1), (0.27, -0.1), (0.3, 0), (0.27, 0.1), (0, 0.1)], palette.matte(), segments=14
    )
    hubs = xyz([[-0.65], [0.65]], 0.3, [-0.6 * long, 0.6 * long])
    wheels = copies(tyre, hubs, yaw=math.pi / 2, pitch=math.pi / 2)
    return stood([body, cabin, wheels], (0, 0, 0), size=dice.uniform(0.7, 1))


def _legs(palette: Palette, x: float, y: float, z: float) -> Mesh:
    dice = palette.dice
    splay = vector((dice.uniform(1, 1.15), 1))
    corners = xyz(vector([[[-x]], [[x]]]) * splay, [0, y], vector([[-z], [z]]) * splay)
    return tubes(corners, dice.scale(0.008, 0.035), palette.solid(), dice.choice((4, 8)))


PLANTS: tuple[Thing, ...] = (tree, bush, tuft, potted)
INDOORS: dict[Thing, float] = {
    **{sculpture: 6, table: 2, chair: 3, shelves: 1, seat: 0.5, cabinet: 0.5},
    **{fence: 0.8, stairs: 0.5, panel: 1, potted: 2},
}
STREET: dict[Thing, float] = {
    **{sculpture: 4, table: 1, chair: 2, fence: 3, stairs: 1, panel: 1, vehicle: 1.5},
    **{tree: 2.5, bush: 1, potted: 1},
}
WILD: dict[Thing, float] = {
    tree: 4,
    bush: 4,
    tuft: 4,
    boulder: 3,
    fence: 1.5,
    sculpture: 2,
    chair: 0.5,
}
STAGE: dict[Thing, float] = {
    sculpture: 10,
    table: 1,
    chair: 1,
    fence: 1,
    panel: 1,
    potted: 1,
    vehicle: 0.4,
}
