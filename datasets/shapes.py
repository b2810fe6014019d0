"""Small meshes to build scenes from. Lengths are metres, angles degrees, and fronts face out."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from stillray.render import Material, Mesh

Point = Sequence[float] | Tensor


def vector(point: Sequence[Any] | Tensor | float) -> Tensor:
    """A point, a direction or any other numbers as float32."""
    return torch.as_tensor(point, dtype=torch.float32)


def placement(
    at: Point = (0, 0, 0), *, turn: float = 0.0, axis: Point = (0, 1, 0), scale: Point = (1, 1, 1)
) -> Tensor:
    """`[4, 4]`: scale, then turn counter-clockwise as seen from the tip of `axis`, then move."""
    spin = normalize(vector(axis), dim=0) * math.radians(turn)
    matrix = torch.eye(4)
    matrix[:3, :3] = torch.linalg.cross(torch.eye(3), spin[None]).matrix_exp() * vector(scale)
    matrix[:3, 3] = vector(at)
    return matrix


def placed(meshes: Sequence[Mesh], matrix: Tensor) -> list[Mesh]:
    """A group of meshes under one `[4, 4]` matrix."""
    return [mesh.transformed(matrix) for mesh in meshes]


def sheet(points: Tensor, uvs: Tensor, material: Material, normals: Tensor | None = None) -> Mesh:
    """Grids of points `[..., R, C, 3]` as one mesh, with `uvs` `[..., R, C, 2]`.

    Seen from the front, columns run to the right and rows upwards.
    """
    index = torch.arange(points[..., 0].numel()).view(points.shape[:-1])
    a, b, c, d = index[..., :-1, :-1], index[..., :-1, 1:], index[..., 1:, 1:], index[..., 1:, :-1]
    vertices, faces = points.reshape(-1, 3), torch.stack([a, b, c, a, c, d], dim=-1).view(-1, 3)
    corners = vertices[faces]
    has_area = (corners != corners.roll(1, dims=1)).any(dim=2).all(dim=1)  # rows meet at a pole
    return Mesh(
        vertices,
        faces[has_area],
        material,
        normals=None if normals is None else normals.reshape(-1, 3),
        uvs=uvs.reshape(-1, 2),
        name=material.name,
    )


def quad(corner: Point, right: Point, up: Point, material: Material) -> Mesh:
    """A parallelogram from its bottom left corner, seen from the front. A texture fits it once."""
    steps = torch.tensor([[[0.0, 0], [1, 0]], [[0, 1], [1, 1]]])
    points = vector(corner) + steps @ torch.stack([vector(right), vector(up)])
    return sheet(points, steps.flip(0), material)


def box(low: Point, high: Point, material: Material, *, bevel: float = 0.0) -> Mesh:
    """A box along the axes, its edges rounded to the radius `bevel`. A texture spans a metre."""
    low, high = vector(low), vector(high)
    inset = bevel * (1 - torch.linspace(math.pi / 4, 0, 4 if bevel else 1).tan())[:, None]
    ticks = torch.cat([low + inset, high - inset.flip(0)])
    sides, uvs = [], []
    for axis, (right, up) in enumerate([(1, 2), (2, 0), (0, 1)]):
        for level, columns in ((high[axis], ticks[:, right]), (low[axis], ticks[:, right].flip(0))):
            side = torch.empty(len(ticks), len(ticks), 3)
            side[..., axis], side[..., right], side[..., up] = level, columns, ticks[:, up, None]
            sides.append(side)
            uvs.append(side[..., [[2, 1], [0, 2], [0, 1]][axis]] * torch.tensor([1, -1]))
    points = torch.stack(sides)
    if not bevel:
        return sheet(points, torch.stack(uvs), material)
    core = points.clamp(low + bevel, high - bevel)
    normals = normalize(points - core, dim=-1)
    return sheet(core + bevel * normals, torch.stack(uvs), material, normals)


def lathe(
    profile: Sequence[tuple[float, float]] | Tensor, material: Material, *, segments: int = 40
) -> Mesh:
    """`(radius, height)` points, from the bottom up, turned about +Y. A texture wraps it once.

    The shading is smooth; a point given twice makes a crease.
    """
    outline = torch.as_tensor(profile, dtype=torch.float32)
    edges = outline.diff(dim=0)
    directions = pad(normalize(edges, dim=1), (0, 0, 1, 1))
    tangents = normalize(directions[:-1] + directions[1:], dim=1)
    turns = torch.linspace(0, 1, segments + 1)
    angles = turns % 1 * math.tau  # the seam's two sides are the same points

    def swept(radius: Tensor, height: Tensor) -> Tensor:
        x, z = radius[:, None] * angles.sin(), radius[:, None] * angles.cos()
        return torch.stack([x, height[:, None].expand_as(x), z], dim=-1)

    along = pad(edges.norm(dim=1).cumsum(0), (1, 0))
    uvs = torch.stack(torch.meshgrid(turns, 1 - along / along[-1], indexing="xy"), dim=-1)
    return sheet(swept(*outline.T), uvs, material, swept(tangents[:, 1], -tangents[:, 0]))


def sphere(centre: Point, radius: float, material: Material, *, segments: int = 40) -> Mesh:
    """A sphere with its poles on the Y axis."""
    angles = torch.linspace(0, math.pi, segments // 2 + 1)
    profile = radius * torch.stack([angles.sin().clamp(min=0), -angles.cos()], dim=1)
    return lathe(profile, material, segments=segments).transformed(placement(centre))


def cylinder(
    start: Point, end: Point, radius: float, material: Material, *, segments: int = 40
) -> Mesh:
    """A closed cylinder between the centres of its caps."""
    x, y, z = (vector(end) - vector(start)).tolist()
    length = math.hypot(x, y, z)
    profile = [(0, 0), (radius, 0), (radius, 0), (radius, length), (radius, length), (0, length)]
    tilt = math.degrees(math.atan2(math.hypot(x, z), y))
    matrix = placement(start, turn=tilt, axis=(z, 0, -x) if x or z else (1, 0, 0))
    return lathe(profile, material, segments=segments).transformed(matrix)
