"""The built-in interior: a sitting room late in the afternoon."""

import math

import torch
from torch import Tensor

from stillray.datasets import furniture, patterns
from stillray.datasets.patterns import Color
from stillray.datasets.shapes import Point, box, placed, placement, quad, sphere
from stillray.render import Camera, Material, Mesh, Scene, SunLight
from stillray.render.precision import in_float32

_LEFT, _RIGHT, _BACK, _FRONT, _CEILING = -2.8, 3.4, -2.4, 4.2, 2.9
_WINDOWS = ((-1.9, -0.2), (0.2, 1.9))  # each one's span in z, in the left wall
_SILL, _LINTEL = 0.3, 2.6
_BALL_RADIUS = 0.17
# The hills outside, the farthest first: their colour, and their crest's v in the sky's map.
_RIDGES = (((0.6, 0.62, 0.68), 0.49), ((0.34, 0.43, 0.42), 0.505), ((0.22, 0.3, 0.2), 0.525))

_CREAM, _RUST, _OCHRE = (0.8, 0.74, 0.62), (0.55, 0.12, 0.04), (0.72, 0.38, 0.05)
_TEAL, _INK = (0.08, 0.2, 0.21), (0.02, 0.04, 0.06)


@in_float32()
def interior(*, device: str | torch.device = "cpu") -> Scene:
    """A textured room with a glossy floor, lit by a low sun, the sky and two lamps.

    A ball rolls to and fro and the camera drifts, for a minute.
    """
    materials = _materials()
    ball = sphere((0, 0, 0), _BALL_RADIUS, materials["ball"])
    ball.motion = _roll_ball
    sun = SunLight(direction=(0.72, -0.27, -0.64), irradiance=(7.5, 4.9, 2.5), angle=3.0)
    return Scene.build(
        [*_shell(materials), *_window_wall(materials), *_furnishings(materials), ball],
        lights=[sun],
        textures=_textures(),
        environment=_sky(),
        cameras=[_drift_camera],
        exposure=1.25,
        duration=60.0,
        device=device,
    )


def _drift_camera(seconds: float) -> Camera:
    sway = math.sin(math.tau * seconds / 8)
    eye = (1.5 - 0.6 * sway, 1.15, 3.2 - 0.2 * sway)
    return Camera.look_at(eye, target=(-0.45, 1.0, -2.0), fov_y=38.0)


def _roll_ball(seconds: float) -> Tensor:
    travel = 0.6 * math.sin(math.tau * seconds / 5)
    turn = -math.degrees(travel / _BALL_RADIUS)
    rolled = placement((travel - 0.9, _BALL_RADIUS, 0.3), turn=turn, axis=(0, 0, 1))
    return rolled @ placement(turn=55, axis=(1, 0, 0.5))


def _textures() -> dict[str, Tensor]:
    _, down = patterns.coordinates(32)
    return {
        "glow": patterns.paint((0.25, 0.12, 0.1), (1, 1, 1), (-(((down - 0.6) * 4) ** 2)).exp()),
        "oak": patterns.planks((0.5, 0.28, 0.12), (0.2, 0.085, 0.03), seed=1),
        "walnut": patterns.wood((0.34, 0.16, 0.065), (0.12, 0.05, 0.02), seed=3),
        "marble": patterns.marble((0.82, 0.8, 0.77), (0.3, 0.3, 0.33), seed=4),
        "weave": patterns.weave(seed=5),
        "rug": patterns.lattice((0.74, 0.69, 0.6), (0.1, 0.09, 0.09), seed=7),
        "stripes": patterns.stripes(_CREAM, (0.62, 0.05, 0.025), count=4),
        "print": patterns.hills(_CREAM, _RUST, [_OCHRE, (0.25, 0.36, 0.33), _TEAL, _INK], seed=9),
    }


def _materials() -> dict[str, Material]:
    def matte(color: Color = (1, 1, 1), texture: str = "") -> Material:
        textures = {"base_color": texture} if texture else {}
        return Material(base_color=color, specular=0.0, textures=textures)

    def polished(texture: str, roughness: float) -> Material:
        return Material(base_color=(1, 1, 1), roughness=roughness, textures={"base_color": texture})

    materials = {
        "floor": polished("oak", 0.24),
        "walnut": polished("walnut", 0.45),
        "marble": polished("marble", 0.25),
        "ball": polished("stripes", 0.3),
        "plaster": matte((0.78, 0.76, 0.72)),
        "paint": matte(_TEAL),
        "rug": matte(texture="rug"),
        "print": matte(texture="print"),
        "linen": matte(_CREAM, "weave"),
        "rust": matte(_RUST, "weave"),
        "ochre": matte(_OCHRE, "weave"),
        "steel": matte((0.02, 0.02, 0.022)),
        "brass": Material(base_color=(0.9, 0.65, 0.3), metallic=1.0, roughness=0.5),
        "glaze": Material(base_color=(0.8, 0.78, 0.72), roughness=0.35),
        "leaf": Material(base_color=(0.07, 0.22, 0.04), roughness=0.5),
        "shade": Material(base_color=(0, 0, 0), emission=(6.0, 2.8, 0.9), specular=0.0),
        "daylight": Material(base_color=(0, 0, 0), emission=(1.0, 1.2, 1.55), specular=0.0),
    }
    for name, material in materials.items():
        material.name = name
    materials["shade"].double_sided, materials["shade"].textures = True, {"emission": "glow"}
    return materials


def _sky() -> Tensor:
    """An evening over hills, only where the windows face, which saves light samples."""
    u, v = patterns.coordinates(512)
    sky = patterns.paint((1.2, 0.85, 0.55), (0.36, 0.62, 1.3), (0.49 - v) * 11)
    for seed, (color, height) in enumerate(_RIDGES):
        crest = height + 0.005 * patterns.noise(len(u), seed, 9, 9)[0]
        sky = patterns.paint(sky, color, (v - crest) * len(u))
    return sky * (u > 0.5)


def _shell(materials: dict[str, Material]) -> list[Mesh]:
    """The floor, the ceiling and the three walls without windows."""
    plaster, paint = materials["plaster"], materials["paint"]
    floor = box((_LEFT - 0.2, -0.1, _BACK - 0.2), (_RIGHT, 0, _FRONT), materials["floor"])
    floor.uvs = floor.uvs.flip(1) / torch.tensor([2.0, 1.2])
    battens = [
        box((x, 0.12, _BACK), (x + 0.035, _CEILING, _BACK + 0.02), paint)
        for x in torch.arange(_LEFT + 0.3, _RIGHT, 0.4).tolist()
    ]
    return [
        floor,
        box((_LEFT - 0.2, _CEILING, _BACK - 0.2), (_RIGHT, _CEILING + 0.1, _FRONT), plaster),
        box((_LEFT, 0, _BACK - 0.2), (_RIGHT, _CEILING, _BACK), paint),
        box((_LEFT, 0, _BACK), (_RIGHT, 0.12, _BACK + 0.03), paint),
        box((_RIGHT, 0, _BACK), (_RIGHT + 0.2, _CEILING, _FRONT), plaster),
        box((_LEFT, 0, _FRONT), (_RIGHT, _CEILING, _FRONT + 0.2), plaster),
        # A broad, cool light behind the camera fills the shadows with little noise.
        quad((3, 0.6, _FRONT - 0.01), (-5, 0, 0), (0, 2.2, 0), materials["daylight"]),
        *battens,
    ]


def _window_wall(materials: dict[str, Material]) -> list[Mesh]:
    """The left wall. Its windows have bars but no glass, which would block light samples."""

    def wall(bottom: float, top: float, start: float, end: float) -> Mesh:
        return box((_LEFT - 0.2, bottom, start), (_LEFT, top, end), materials["plaster"])

    def bar(bottom: float, top: float, start: float, end: float) -> Mesh:
        low = (_LEFT - 0.14, bottom - 0.02, start - 0.02)
        return box(low, (_LEFT - 0.1, top + 0.02, end + 0.02), materials["steel"])

    edges = [_BACK - 0.2, *(z for span in _WINDOWS for z in span), _FRONT]
    meshes = [wall(0, _CEILING, start, end) for start, end in zip(edges[::2], edges[1::2])]
    for start, end in _WINDOWS:
        meshes += [wall(0, _SILL, start, end), wall(_LINTEL, _CEILING, start, end)]
        meshes += [bar(_SILL, _LINTEL, z, z) for z in torch.linspace(start, end, 4).tolist()]
        meshes += [bar(y, y, start, end) for y in torch.linspace(_SILL, _LINTEL, 4).tolist()]
    return meshes


def _furnishings(materials: dict[str, Material]) -> list[Mesh]:
    linen, rust, ochre = (materials[name] for name in ("linen", "rust", "ochre"))
    walnut, brass, glaze = (materials[name] for name in ("walnut", "brass", "glaze"))
    shade = materials["shade"]
    layout: list[tuple[list[Mesh], Point, float]] = [
        (furniture.sofa(3, linen, walnut), (-0.3, 0, -1.85), 0),
        (furniture.cushion(rust), (-1.08, 0.45, -1.78), 20),
        (furniture.cushion(ochre), (0.48, 0.45, -1.78), -18),
        (furniture.sofa(1, rust, walnut), (1.6, 0, -0.95), -58),
        (furniture.framed(1.05, materials["print"], brass), (-0.3, 1.15, _BACK + 0.02), 0),
        ([box((-1.3, 0, -0.8), (1.3, 0.012, 0.8), materials["rug"])], (-0.2, 0, -0.95), 0),
        (furniture.round_table(0.48, 0.38, materials["marble"], walnut), (-0.25, 0.012, -0.65), 0),
        (furniture.books([materials["paint"], ochre]), (-0.08, 0.392, -0.55), 10),
        (furniture.vase(0.24, 0.08, brass), (-0.45, 0.392, -0.72), 0),
        (furniture.sideboard(1.3, walnut, brass), (1.85, 0, -2.15), 0),
        (furniture.lamp(0.6, 0.19, shade, brass), (1.5, 0.7, -2.12), 0),
        (furniture.vase(0.42, 0.11, glaze), (2.05, 0.7, -2.15), 0),
        (furniture.vase(0.25, 0.09, ochre), (2.28, 0.7, -2.08), 0),
        (furniture.lamp(1.65, 0.22, shade, brass), (-1.75, 0, -2.0), 0),
        (furniture.plant(1.7, materials["leaf"], glaze, walnut, seed=2), (-2.2, 0, -1.3), 0),
    ]
    return [mesh for piece, at, turn in layout for mesh in placed(piece, placement(at, turn=turn))]
