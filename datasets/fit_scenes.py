"""Small scenes to recover from their own pictures. Their cameras suit square ones.

Nothing in them touches anything else, since the line where two meshes meet has no gradient.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations

import torch
from torch import Tensor
from torch.nn.functional import normalize

from stillray.datasets.patterns import coordinates, hills, noise, paint
from stillray.datasets.shapes import Point, box, lathe, placement, quad, sphere
from stillray.render import Camera, Material, Mesh, PointLight, Scene, SunLight
from stillray.render.io.normals import smooth_normals


def labelled_can() -> Scene:
    """The object and material named can, with the texture label, and six cameras close about it."""
    return _can_with([], _ring((0, 0.48, 0), 1.8, [8] * 6))


def still_life(*, brass: bool = False) -> Scene:
    """That can between a block and a matte or brass ball, so named, and six cameras about them."""
    ball = _matte("ball", (0.9, 0.68, 0.3))
    ball = replace(ball, metallic=1.0, roughness=0.3) if brass else ball
    block = box((-0.16, 0, -0.16), (0.16, 0.32, 0.16), _matte("block", (0.6, 0.12, 0.08)))
    props = [
        sphere((0.66, 0.33, 0.3), 0.3, ball, segments=24),
        block.transformed(placement((-0.65, 0.03, 0.35), turn=25)),
    ]
    return _can_with(props, _ring((0, 0.3, 0), 2.9, [28] * 6))


def shiny_ball() -> Scene:
    """A steel ball, alone under a sky of 32 x 16 texels with a low sun, and six cameras."""
    u, v = (one[::2] + offset for one, offset in zip(coordinates(32), (0, 1 / 64)))
    sky = paint((0.9, 0.75, 0.6), (0.12, 0.3, 0.8), (0.5 - v) * 3)
    girth = (math.pi * v).sin() ** 2  # detail fades towards the poles, where a row is one point
    sky = paint(sky, (1.3, 1.25, 1.2), (girth * noise(32, 3, 4, 6)[::2] - 0.2) * (v < 0.45))
    ground = paint((0.1, 0.2, 0.05), (0.35, 0.22, 0.1), 0.5 + girth * noise(32, 4, 4, 4)[::2] / 2)
    sky = paint(sky, ground, v > 0.53 + 0.05 * (2 * math.tau * u).sin())
    sky = paint(sky, (12.0, 9.0, 5.0), 1.3 - torch.hypot(2 * (u - 0.3), v - 0.3) * 14)
    steel = Material(name="steel", base_color=(0.8, 0.8, 0.8), metallic=1.0, roughness=0.1)
    cameras = _ring((0, 0, 0), 1.4, [30, -30] * 3, fov_y=55)
    return Scene.build([sphere((0, 0, 0), 0.5, steel)], environment=sky, cameras=cameras)


def hidden_tripod() -> Scene:
    """A floor with three lamps' shadows of the object named tripod, which is behind the camera."""
    wood = _matte("tripod", (0.5, 0.5, 0.5))
    bars = [
        box((-0.07, -0.07, -0.07), (0.6, 0.07, 0.07), wood),
        box((-0.06, 0.08, -0.06), (0.06, 0.45, 0.06), wood),
        box((-0.07, -0.07, 0.08), (0.07, 0.07, 0.4), wood),
    ]
    pose = placement((-0.15, 1.4, -0.1), turn=25, axis=(1, 2, 0.5))
    colors = [(12, 2, 2), (2, 12, 2), (2, 2, 12)]
    places = [(1.7, 4, 0.2), (-1.0, 4, 1.4), (-0.8, 4, -1.5)]
    return Scene.build(
        [_floor(), *(bar.transformed(pose) for bar in bars)],
        lights=[PointLight(position=p, intensity=c, radius=0.1) for p, c in zip(places, colors)],
        cameras=[Camera.look_at((0, 1.0, 0), (0, 0, 0), up=(0, 0, -1), fov_y=116.0)],
        exposure=2.0,
    )


def lumpy_stone() -> Scene:
    """The object named stone, with knobs and hollows, under three suns, and twelve cameras."""
    directions, faces = icosphere(4)
    x, y, z = directions.unbind(1)
    radii = 0.5 + 0.55 * x * y * z + 0.09 * (4 * y + 1).cos() + 0.05 * (5 * x).sin()
    vertices = directions * radii[:, None] * torch.tensor([1.15, 0.9, 1.0])
    stone = Mesh(vertices, faces, _matte("stone", (0.7, 0.65, 0.6)), name="stone")
    suns = [((-1, -1, -1), (2.4, 1.2, 0.6)), ((1.4, -0.3, -0.2), (0.5, 1.6, 0.9))]
    suns += [((-0.3, 0.7, 1.2), (0.7, 0.9, 2.2))]
    return Scene.build(
        [replace(stone, normals=smooth_normals(vertices, faces))],
        lights=[SunLight(direction=way, irradiance=color) for way, color in suns],
        environment=torch.full((3, 2, 4), 0.05),
        cameras=_ring((0, 0, 0), 2.4, [10, 55, -10, -55] * 3),
    )


def icosphere(subdivisions: int) -> tuple[Tensor, Tensor]:
    """Unit vertices `[V, 3]` and 20 x 4**subdivisions even, welded faces `[F, 3]`."""
    golden = (1 + math.sqrt(5)) / 2
    plate = torch.tensor([[0, a, b * golden] for a in (-1, 1) for b in (-1, 1)])
    vertices = torch.cat([plate.roll(shift, 1) for shift in range(3)])
    faces = torch.tensor(list(combinations(range(12), 3)))
    faces = faces[((vertices[faces] - vertices[faces.roll(1, 1)]).norm(dim=2) < 2.1).all(dim=1)]
    faces = faces.where(torch.linalg.det(vertices[faces])[:, None] > 0, faces.flip(1))
    vertices = normalize(vertices, dim=1)
    for _ in range(subdivisions):
        ends = torch.stack([faces, faces.roll(-1, 1)], dim=2).sort(dim=2).values
        edges, middles = ends.view(-1, 2).unique(dim=0, return_inverse=True)
        middles = middles.view(-1, 3) + len(vertices)
        corners = torch.stack([faces, middles, middles.roll(1, 1)], dim=2).view(-1, 3)
        vertices = torch.cat([vertices, normalize(vertices[edges].sum(dim=1), dim=1)])
        faces = torch.cat([corners, middles])
    return vertices, faces


def _can_with(props: list[Mesh], cameras: list[Camera]) -> Scene:
    """Over a floor, under a lamp and an even sky."""
    can = Material(name="can", base_color=(1, 1, 1), specular=0.0, textures={"base_color": "label"})
    ridges = [(0.25, 0.5, 0.55), (0.1, 0.3, 0.2), (0.04, 0.08, 0.2)]
    return Scene.build(
        [_floor(), lathe([(0.3, 0.03), (0.3, 0.93)], can, segments=24), *props],
        textures={"label": hills((0.8, 0.72, 0.55), (0.8, 0.2, 0.05), ridges, 1, 24)},
        lights=[PointLight(position=(0.7, 1.9, 1.1), intensity=(7, 6.5, 5.6), radius=0.08)],
        environment=torch.tensor([0.3, 0.34, 0.4]).view(3, 1, 1).repeat(1, 2, 4),
        cameras=cameras,
    )


def _matte(name: str, color: Point) -> Material:
    return Material(name=name, base_color=color, specular=0.0)


def _floor() -> Mesh:
    return quad((-2, 0, 2), (4, 0, 0), (0, 0, -4), _matte("floor", (0.55, 0.55, 0.52)))


def _ring(
    target: Point, distance: float, elevations: Sequence[float], fov_y: float = 40
) -> list[Camera]:
    """A camera at each elevation in degrees, evenly spaced about +Y from +Z."""
    up = torch.tensor(elevations, dtype=torch.float32).deg2rad()
    around = torch.arange(len(up)) * math.tau / len(up)
    away = torch.stack([around.sin() * up.cos(), up.sin(), around.cos() * up.cos()], dim=1)
    return [
        Camera.look_at(torch.tensor(target) + distance * one, target, fov_y=fov_y) for one in away
    ]
