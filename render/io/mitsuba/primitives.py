"""Mitsuba's analytic shapes as triangles, with its UVs, before any transform.

Curved ones are a little larger than they would be if inscribed, so that they have the true area.
A lamp then has the true power, and a convex shape casts the true shadow on average.
"""

import math
from collections.abc import Callable

import numpy as np

from stillray.render.scene.mesh import Mesh

_SEGMENTS = 64
_DISK_RINGS = (0, 1 / 8, 1 / 4, 1 / 2, 1)  # its UVs are polar, which one fan would bend
# Each side of the cube: the ways that u and v run. It faces along v x u.
_CUBE_SIDES = (
    ((0, 0, 1), (1, 0, 0)),
    ((-1, 0, 0), (0, 0, -1)),
    ((0, 1, 0), (0, 0, -1)),
    ((0, 1, 0), (1, 0, 0)),
    ((0, 1, 0), (0, 0, 1)),
    ((0, -1, 0), (1, 0, 0)),
)


def _rectangle() -> Mesh:
    u, v = np.meshgrid([0.0, 1.0], [0.0, 1.0], indexing="ij")
    return _grid(np.stack([2 * u - 1, 2 * v - 1, 0 * u], axis=-1), u, v)


def _cube() -> Mesh:
    square = _rectangle()
    sides = [
        np.array([along_u, along_v, np.cross(along_v, along_u)]) for along_u, along_v in _CUBE_SIDES
    ]
    corners = square.vertices.numpy() + np.array([0, 0, 1])
    return Mesh(
        np.concatenate([corners @ axes for axes in sides]),
        np.concatenate([square.faces.flip(1).numpy() + 4 * side for side in range(6)]),
        uvs=square.uvs.repeat(6, 1),
    )


def _disk() -> Mesh:
    u, v = np.meshgrid(_DISK_RINGS, np.linspace(0, 1, _SEGMENTS + 1), indexing="ij")
    return _with_area(_grid(_around(v, u, 0 * u), u, v), math.pi)


def _sphere() -> Mesh:
    turns, heights = np.linspace(0, 1, _SEGMENTS + 1), np.linspace(0, 1, _SEGMENTS // 2 + 1)
    v, u = np.meshgrid(heights, turns, indexing="ij")
    points = _around(u, np.sin(math.pi * v).round(12), np.cos(math.pi * v))
    return _with_area(_grid(points, u, v, normals=points), 4 * math.pi)


def _cylinder() -> Mesh:
    u, v = np.meshgrid(np.linspace(0, 1, _SEGMENTS + 1), [0.0, 1.0], indexing="ij")
    radius = np.full_like(u, 1 / np.sinc(1 / _SEGMENTS))  # the polygon's perimeter is then 2 pi
    return _grid(_around(u, radius, v), u, v, normals=_around(u, radius**0, 0 * v))


def _around(turns: np.ndarray, radius: np.ndarray, z: np.ndarray) -> np.ndarray:
    angle = turns % 1 * math.tau  # the seam's two sides are the same points
    return np.stack([radius * np.cos(angle), radius * np.sin(angle), z], axis=-1)


def _grid(
    points: np.ndarray, u: np.ndarray, v: np.ndarray, normals: np.ndarray | None = None
) -> Mesh:
    """Triangles over `[I, J, 3]`, facing along i x j, less those that have no area."""
    index = np.arange(u.size).reshape(u.shape)
    a, b, c, d = index[:-1, :-1], index[1:, :-1], index[1:, 1:], index[:-1, 1:]
    faces, vertices = np.stack([a, b, c, a, c, d], axis=-1).reshape(-1, 3), points.reshape(-1, 3)
    return Mesh(
        vertices,
        faces[area_vectors(vertices, faces).any(axis=1)],
        normals=None if normals is None else normals.reshape(-1, 3),
        uvs=np.column_stack([u.ravel(), v.ravel()]),
    )


def area_vectors(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """`[F, 3]`: each face's normal times its area."""
    a, b, c = (vertices[corners].astype(float) for corners in faces.T)
    return np.cross(b - a, c - a) / 2


def _with_area(mesh: Mesh, area: float) -> Mesh:
    areas = np.linalg.norm(area_vectors(mesh.vertices.numpy(), mesh.faces.numpy()), axis=1)
    mesh.vertices *= math.sqrt(area / areas.sum())
    return mesh


PRIMITIVES: dict[str, Callable[[], Mesh]] = {
    "rectangle": _rectangle,
    "cube": _cube,
    "disk": _disk,
    "sphere": _sphere,
    "cylinder": _cylinder,
}
