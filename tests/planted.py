"""Scenes without noise and denoisers with known faults, for testing the studies' instruments."""

from dataclasses import replace

import torch
from torch import nn

from stillray.datasets import patterns
from stillray.datasets.shapes import placement, quad
from stillray.render import Camera, Material, PathTracer, Scene, SunLight

DIRECT = PathTracer(bounces=1, strategy="light")
EXACT = {"tracer": DIRECT, "camera": "still", "spp": 1, "repeats": 2, "reference_spp": 2}
"""Keys under which a sharp light on Lambertian surfaces renders without noise."""


class Planted(nn.Module):
    """A denoiser that returns `function(frame, earlier frames)`."""

    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, frame, history):
        history = history or []
        return self.function(frame, history), [*history, frame]


def from_above(metres):
    """An orthographic camera at y = 1, with +X to the right."""
    camera = Camera.look_at((0, 1, 0), (0, 0, 0), up=(0, 0, -1))
    return replace(camera, ortho_height=torch.tensor([float(metres)]))


def shaded_floor(*, sun=0.0, speed=0.0, turn=0.0, wide=100.0, device="cpu"):
    """A chequered floor, 6.4 m of it in view, under a plate 2 m up, from x = 0 to -wide.

    At 64 rows a pixel is 0.1 m. The plate slides along +X at `speed` metres a second.
    """
    floor = Material(name="floor", specular=0.0, textures={"base_color": "checks"})
    plate = quad(
        (-wide, 2, 50), (wide, 0, 0), (0, 0, -100), Material(base_color=(0, 0, 0), specular=0)
    )
    plate = plate.transformed(placement(turn=turn))
    if speed:
        plate.motion = lambda seconds: placement((speed * seconds, 0, 0))
    return Scene.build(
        [quad((-8, 0, 8), (16, 0, 0), (0, 0, -16), floor), plate],
        lights=[SunLight(irradiance=(2, 2, 2), angle=sun)],
        textures={"checks": patterns.nested_checks(0, 64)},
        cameras=[from_above(6.4)],
        device=device,
    )


def glowing(image, *, exposure=1.0):
    """A square that shows `[3, N, N]` as it is, texel for pixel, to a camera of N by N pixels."""
    material = Material(base_color=(1, 1, 1), unlit=True, textures={"base_color": "image"})
    return Scene.build(
        [quad((-1, 0, 1), (2, 0, 0), (0, 0, -2), material)],
        textures={"image": image},
        cameras=[from_above(2)],
        exposure=exposure,
    )


def one(results, **labels):
    (row,) = results.select(**labels)
    return row
