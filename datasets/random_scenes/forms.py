"""Meshes of many parts at once, since a call for each would take too long. Angles are radians."""

import copy
import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import normalize

from stillray.datasets.shapes import box, sheet, vector
from stillray.render import Material, Mesh

_CUBE = box((0, 0, 0), (1, 1, 1), Material())
_CUBE_UV_AXES = torch.tensor([[2, 1], [0, 2], [0, 1]]).repeat_interleave(8, dim=0)

Span = tuple[float, float, float, float, float, float]
"""A box's lowest x, y and z, then its highest."""


def boxes(spans: Sequence[Span] | Tensor, material: Material) -> Mesh:
    """Boxes `[N, 6]` along the axes. A texture spans a metre, and runs on from box to box."""
    low, high = torch.as_tensor(spans, dtype=torch.float32)[:, None].split(3, dim=2)
    points = low.where(_CUBE.vertices == 0, high)
    uvs = points.gather(2, _CUBE_UV_AXES.expand(len(points), -1, -1)) * vector((1, -1))
    return Mesh(points.flatten(0, 1), _repeated(_CUBE, len(points)), material, uvs=uvs.view(-1, 2))


def copies(mesh: Mesh, at: Any, *, yaw: Any = 0.0, pitch: Any = 0.0, size: Any = 1.0) -> Mesh:
    """The mesh scaled, tipped about +X, turned about +Y and moved to each of `at` `[N, 3]`.

    The other arguments are numbers or `[N]`.
    """
    at = vector(at).view(-1, 1, 3)
    yaw, pitch, size = (vector(one).view(-1, 1).expand(len(at), 1) for one in (yaw, pitch, size))

    def turned(points: Tensor) -> Tensor:
        x, y, z = points.T
        y, z = y * pitch.cos() - z * pitch.sin(), y * pitch.sin() + z * pitch.cos()
        return torch.stack([x * yaw.cos() + z * yaw.sin(), y, z * yaw.cos() - x * yaw.sin()], dim=2)

    made = copy.copy(mesh)
    made.vertices = (turned(mesh.vertices) * size[..., None] + at).flatten(0, 1)
    made.normals = turned(mesh.normals).flatten(0, 1)
    made.uvs, made.faces = mesh.uvs.repeat(len(at), 1), _repeated(mesh, len(at))
    return made


def stood(meshes: Sequence[Mesh], at: Any, yaw: float = 0.0, size: float = 1.0) -> list[Mesh]:
    """A group of meshes scaled, turned about +Y and moved."""
    cos, sin = math.cos(yaw), math.sin(yaw)
    turn, at = vector([[cos, 0, -sin], [0, 1, 0], [sin, 0, cos]]), vector(at)
    moved = [copy.copy(mesh) for mesh in meshes]
    for mesh in moved:
        mesh.vertices, mesh.normals = mesh.vertices @ turn * size + at, mesh.normals @ turn
    return moved


def smooth_sheet(points: Tensor, material: Material, *, closed: bool = False) -> Mesh:
    """`sheet` with smooth shading and UVs of about a metre. `closed` joins its sides' shading."""
    up, right = torch.gradient(points, dim=(-3, -2))
    if closed:
        right[..., 0, :] = right[..., -1, :] = right[..., 0, :] + right[..., -1, :]
    u = right.norm(dim=-1).mean(dim=-2, keepdim=True).cumsum(-1)
    v = up.norm(dim=-1).mean(dim=-1, keepdim=True).cumsum(-2)
    uvs = torch.stack(torch.broadcast_tensors(u, -v), dim=-1)
    return sheet(points, uvs, material, normalize(torch.linalg.cross(right, up), dim=-1))


def tubes(paths: Tensor, radius: Tensor | float, material: Material, sides: int = 6) -> Mesh:
    """Open tubes along `paths` `[..., R, 3]`, of one radius or of `[R]`."""
    along = normalize(torch.gradient(paths, dim=-2)[0], dim=-1)
    # The axis that a path follows least keeps its rings from flipping.
    aside = torch.eye(3)[along.abs().amax(dim=-2, keepdim=True).argmin(dim=-1)] + 0.01
    first = normalize(torch.linalg.cross(along, aside.expand_as(along)), dim=-1)
    second = torch.linalg.cross(along, first)
    around = (torch.arange(sides + 1) % sides * (math.tau / sides))[:, None]
    rings = first[..., None, :] * around.cos() + second[..., None, :] * around.sin()
    points = paths[..., None, :] + rings * vector(radius).view(-1, 1, 1)
    return smooth_sheet(points, material, closed=True)


def grid(columns: int, rows: int) -> tuple[Tensor, Tensor]:
    """`[rows, columns]` each: the shares of the way across and up, from 0 to 1."""
    u, v = torch.meshgrid(torch.linspace(0, 1, columns), torch.linspace(0, 1, rows), indexing="xy")
    return u, v


def xyz(x: Any, y: Any, z: Any) -> Tensor:
    """`[..., 3]` from numbers and tensors that broadcast."""
    return torch.stack(torch.broadcast_tensors(vector(x), vector(y), vector(z)), dim=-1)


def extent(meshes: Sequence[Mesh]) -> tuple[float, float]:
    """How far a group reaches from the Y axis, and how high."""
    points = torch.cat([mesh.vertices for mesh in meshes])
    return float(points[:, ::2].norm(dim=1).max()), float(points[:, 1].max())


def _repeated(mesh: Mesh, count: int) -> Tensor:
    starts = torch.arange(count, dtype=torch.int32) * len(mesh.vertices)
    return (mesh.faces + starts[:, None, None]).flatten(0, 1)
