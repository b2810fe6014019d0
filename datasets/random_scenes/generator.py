"""A seed's scene."""

import math
import random
from typing import Any

import torch

from stillray.datasets.shapes import box, placement, quad, sphere
from stillray.render import Camera, Material, PointLight, Scene


def random_scene(
    seed: int,
    *,
    seconds: float = 2.0,
    assets: Any = None,
    materials: str = "all",
    device: str | torch.device = "cpu",
) -> Scene:
    """A lit room with clutter, a moving ball and a moving camera."""
    draw = random.Random(seed).uniform

    def paint() -> Material:
        return Material(base_color=[draw(0.05, 0.9) for _ in range(3)], roughness=draw(0.1, 1))

    glow = Material(emission=(15, 14, 12))
    meshes = [box((-3, 0, -3), (3, 3, 3), paint()), quad((-1, 2.9, 0), (1, 0, 0), (0, 0, 1), glow)]
    for x, z, size in ((draw(-2, 2), draw(-2.5, 0), draw(0.2, 0.7)) for _ in range(8)):
        meshes.append(box((x, 0, z), (x + size, 2 * size, z + size), paint()))
    ball, pace = sphere((0, 0, 0), 0.25, paint(), segments=16), draw(-0.5, 0.5) / seconds
    ball.motion = lambda t: placement((pace * t, 0.5, 0.5))
    return Scene.build(
        [*meshes, ball],
        lights=[PointLight(position=(draw(-2, 2), 2.5, 1), intensity=(3, 3, 3), radius=0.1)],
        cameras=[lambda t: Camera.look_at((math.sin(pace * t), 1.5, 2.8), (0, 0.7, 0), fov_y=50)],
        duration=seconds,
        device=device,
    )
