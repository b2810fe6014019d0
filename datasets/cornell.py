"""The Cornell box."""

import torch

from stillray.datasets.shapes import box, placement, quad
from stillray.render import Camera, Material, Scene


def cornell_box(*, device: str | torch.device = "cpu") -> Scene:
    """A Lambertian box 2 m a side, open to +Z, with two blocks under one area light.

    Its materials are named white, red, green and light. Its camera suits a square picture.
    """
    white = Material(name="white", base_color=(0.73, 0.71, 0.68), specular=0.0)
    red = Material(name="red", base_color=(0.63, 0.06, 0.05), specular=0.0)
    green = Material(name="green", base_color=(0.14, 0.45, 0.09), specular=0.0)
    light = Material(name="light", base_color=(0, 0, 0), emission=(18, 14, 9), specular=0.0)
    tall = box((-0.3, 0, -0.3), (0.3, 1.2, 0.3), white)
    short = box((-0.3, 0, -0.3), (0.3, 0.6, 0.3), white)
    meshes = [
        quad((-1, 0, 1), (2, 0, 0), (0, 0, -2), white),
        quad((-1, 2, -1), (2, 0, 0), (0, 0, 2), white),
        quad((-1, 0, -1), (2, 0, 0), (0, 2, 0), white),
        quad((-1, 0, 1), (0, 0, -2), (0, 2, 0), red),
        quad((1, 0, -1), (0, 0, 2), (0, 2, 0), green),
        quad((-0.25, 1.99, -0.2), (0.5, 0, 0), (0, 0, 0.4), light),
        tall.transformed(placement((-0.34, 0, -0.3), turn=18)),
        short.transformed(placement((0.34, 0, 0.36), turn=-17)),
    ]
    camera = Camera.look_at(eye=(0, 1, 3.8), target=(0, 1, 0), fov_y=39.0)
    return Scene.build(meshes, cameras=[camera], exposure=1.5, device=device)
