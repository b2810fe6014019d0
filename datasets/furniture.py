"""Furniture. Each piece stands on the origin and faces +Z; lengths are metres."""

import math
from collections.abc import Sequence

import torch

from stillray.datasets.patterns import seeded
from stillray.datasets.shapes import box, cylinder, lathe, placed, placement, quad, sheet, sphere
from stillray.render import Material, Mesh


def sofa(seats: int, cloth: Material, timber: Material) -> list[Mesh]:
    """A sofa on legs; with one seat, an armchair."""
    seat, arm = 0.7, 0.15
    half = seats * seat / 2
    meshes = [
        box((-half, 0.16, -0.42), (half, 0.31, 0.41), cloth, bevel=0.03),
        box((-half, 0.16, -0.45), (half, 0.74, -0.3), cloth, bevel=0.05),
    ]
    for left in (-half - arm, half):
        meshes.append(box((left, 0.16, -0.45), (left + arm, 0.6, 0.43), cloth, bevel=0.06))
    for left in (index * seat - half for index in range(seats)):
        meshes.append(box((left, 0.3, -0.3), (left + seat, 0.46, 0.45), cloth, bevel=0.06))
        back = box((0, 0, 0), (seat, 0.44, 0.18), cloth, bevel=0.08)
        meshes.append(back.transformed(placement((left, 0.42, -0.28), turn=-12, axis=(1, 0, 0))))
    for x, z in ((x, z) for x in (-half, half) for z in (-0.34, 0.34)):
        meshes.append(cylinder((x * 1.05, 0, z * 1.1), (x, 0.18, z), 0.02, timber, segments=12))
    return meshes


def cushion(cloth: Material) -> list[Mesh]:
    """A square cushion that leans back."""
    pad = box((-0.21, 0, -0.21), (0.21, 0.42, 0.21), cloth, bevel=0.13)
    return [pad.transformed(placement(turn=-22, axis=(1, 0, 0), scale=(1, 1, 0.3)))]


def round_table(radius: float, height: float, top: Material, legs: Material) -> list[Mesh]:
    """A round top on three splayed legs."""
    slab = cylinder((0, height - 0.035, 0), (0, height, 0), radius, top, segments=64)
    slab.uvs = slab.vertices[:, [0, 2]]  # cut from a sheet, not wrapped
    leg = cylinder((0.85 * radius, 0, 0), (0.6 * radius, height - 0.03, 0), 0.016, legs)
    return [slab, *(leg.transformed(placement(turn=turn)) for turn in (20, 140, 260))]


def sideboard(width: float, timber: Material, metal: Material) -> list[Mesh]:
    """A low cabinet with three doors; its top is 0.7 up."""
    half, door = width / 2, (width - 0.04) / 3
    meshes = [box((-half, 0.2, -0.2), (half, 0.7, 0.19), timber, bevel=0.01)]
    for left in (0.02 - half + index * door for index in range(3)):
        meshes.append(box((left + 0.005, 0.23, 0.19), (left + door - 0.005, 0.67, 0.21), timber))
        meshes.append(sphere((left + door / 2, 0.58, 0.225), 0.016, metal, segments=12))
    for x, z in ((x, z) for x in (0.1 - half, half - 0.1) for z in (-0.14, 0.14)):
        meshes.append(cylinder((x, 0, z), (x, 0.2, z), 0.014, metal, segments=12))
    return meshes


def vase(height: float, girth: float, material: Material) -> list[Mesh]:
    """A vase with a round belly of radius `girth` and a narrow neck."""
    rise = torch.linspace(0, 1, 24)
    radius = girth * (0.3 + 0.7 * (-(((rise - 0.33) / 0.3) ** 2)).exp())
    return [lathe(torch.stack([radius, rise * height], dim=1), material)]


def books(covers: Sequence[Material]) -> list[Mesh]:
    """A pile of books, each 0.03 thick."""
    return [
        box((-0.14, 0, -0.1), (0.14, 0.03, 0.1), cover, bevel=0.003).transformed(
            placement((0, 0.03 * index, 0), turn=14 * index)
        )
        for index, cover in enumerate(covers)
    ]


def lamp(height: float, radius: float, shade: Material, metal: Material) -> list[Mesh]:
    """A glowing drum shade on a stem."""
    drum = [(radius, height - 1.3 * radius), (0.78 * radius, height)]
    return [
        cylinder((0, 0, 0), (0, 0.02, 0), 0.6 * radius, metal),
        cylinder((0, 0, 0), (0, height - radius, 0), 0.011, metal, segments=12),
        lathe(drum, shade, segments=24),
    ]


def framed(size: float, picture: Material, frame: Material) -> list[Mesh]:
    """A square picture to hang on a wall at z = 0."""
    half, rim = size / 2, 0.02
    return [
        box((-half - rim, -rim, 0), (half + rim, size + rim, 0.03), frame),
        quad((-half, 0, 0.032), (size, 0, 0), (0, size, 0), picture),
    ]


def plant(height: float, foliage: Material, pot: Material, stem: Material, seed: int) -> list[Mesh]:
    """A potted tree whose broad leaves spiral up its stem."""
    bowl = [(0.13, 0), (0.19, 0.12), (0.21, 0.28), (0.2, 0.4), (0.2, 0.4), (0.18, 0.4), (0, 0.3)]
    meshes = [lathe(bowl, pot), cylinder((0, 0.3, 0), (0, height - 0.3, 0), 0.012, stem)]
    count = round(24 * height)
    for index, (size, tilt) in enumerate(torch.rand(count, 2, generator=seeded(seed)).tolist()):
        rise = index / (count - 1)
        lift = placement(turn=-(15 + 45 * rise**2 + 25 * tilt), axis=(1, 0, 0))
        spiral = placement((0, 0.6 + rise * (height - 0.9), 0), turn=137.5 * index)
        meshes += placed([_leaf(0.38 + 0.24 * size, foliage)], spiral @ lift)
    return meshes


def _leaf(length: float, material: Material) -> Mesh:
    """A drooping leaf on its stalk, along +Z and folded along its rib."""
    across, along = torch.meshgrid(
        torch.linspace(1, -1, 5), torch.linspace(0, 1, 15), indexing="xy"
    )
    blade = ((along - 0.28) / 0.72).clamp(min=0)
    x = across * (0.008 + 0.17 * (math.pi * blade).sin().clamp(min=0) ** 0.8)
    points = length * torch.stack([x, 0.3 * x.abs() - 0.35 * along**3, along], dim=-1)
    return sheet(points, torch.stack([(1 - across) / 2, along], dim=-1), material)
