"""The camera's rays, and its projection."""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor

from stillray.render.rays.query import FAR, Rays
from stillray.render.sampling.sequences import SAMPLERS, Stream
from stillray.render.scene.camera import Camera
from stillray.render.shading.surface import Cone
from stillray.render.stage import stage
from stillray.render.vector import Vec3, gather, length, pad_rows

PIXEL_SLOT = 0
"""The slot of the random numbers that place a sample in its pixel."""


@dataclass(eq=False)
class Pixels:
    """N samples: the view, column and row of each, all int32, and its random numbers."""

    view: Tensor
    x: Tensor
    y: Tensor
    stream: Stream


def view_table(camera: Camera, jitter: Tensor | None, width: int, height: int) -> Tensor:
    """`[B, 19]`: axes, place, intrinsics, the jitter, and 1 if there is none."""
    offset = camera.shift.new_zeros(len(camera), 2) if jitter is None else jitter
    free = torch.full_like(offset[:, :1], jitter is None)
    pose = camera.to_world[:, :3].mT.flatten(1)
    return pad_rows(
        torch.cat([pose, camera.intrinsics(width, height), offset, free], dim=1).float()
    )


@stage
def camera_rays(pixels: Pixels, views: Tensor, sampler: str) -> tuple[Rays, Cone]:
    """Each sample's ray, and a cone that is one pixel wide."""
    row = gather(views, pixels.view)
    right, up, back, eye = [Vec3(*row[start : start + 3]) for start in (0, 3, 6, 9)]
    focal_x, focal_y, center_x, center_y, jitter_x, jitter_y, free = row[12:]
    u, v = SAMPLERS[sampler](pixels.stream, PIXEL_SLOT)
    x = (pixels.x - center_x + (0.5 + jitter_x + (u - 0.5) * free)) / focal_x
    y = (pixels.y - center_y + (0.5 + jitter_y + (v - 0.5) * free)) / focal_y
    through = right * x - up * y - back
    stretch = length(through)
    cone = Cone(torch.zeros_like(x), (1 / (focal_y * stretch)).detach())
    return Rays(eye, through / stretch, torch.full_like(x, FAR)), cone


def to_camera(camera: Camera, offsets: Tensor) -> Tensor:
    """World-space offsets from the eye `[B, 3, H, W]`, along each camera's own axes."""
    # Not a matrix product, which may be rounded to TF32 or autocast to half precision.
    x, y, z = (offsets[:, k, None] * camera.to_world[:, k, :3, None, None] for k in range(3))
    return x + y + z


def project(camera: Camera, offsets: Tensor, width: int, height: int) -> Tensor:
    """`[B, 2, H, W]`, the places in pixels of world-space offsets from the eye `[B, 3, H, W]`.

    What is beside or behind the camera lands far outside the picture, but stays finite.
    """
    local = to_camera(camera, offsets)
    least = 1e-4 * local.detach().abs().amax(dim=1, keepdim=True) + 1e-20
    focal_x, focal_y, center_x, center_y = camera.intrinsics(width, height)[
        :, :, None, None, None
    ].unbind(1)
    x, y = (local[:, :2] / (-local[:, 2:]).maximum(least)).split(1, dim=1)
    x = x.where((x != 0) | (local[:, 2:] < 0), 1e4)  # straight behind is outside too
    return torch.cat([center_x + x * focal_x, center_y - y * focal_y], dim=1)
