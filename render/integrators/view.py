"""The camera's rays, and its projection."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice

import torch
from torch import Tensor

from stillray.render.integrators.world import World
from stillray.render.rays.query import FAR, Rays
from stillray.render.records import wants_gradient
from stillray.render.sampling.sequences import SAMPLERS, Stream, independent, ray_key, seed_key
from stillray.render.scene.camera import Camera
from stillray.render.shading.surface import Cone
from stillray.render.stage import stage
from stillray.render.vector import Scalar, Vec3, cross, dot, gather, length, pad_rows

PIXEL_SLOT = 0
"""The slot of the random numbers that place a sample in its pixel."""

LENS_SLOT = -1
"""That of its place on the lens. Paths count their slots upwards from the pixel's."""

_FAR_OUTSIDE = 1e6  # pixels


@dataclass(eq=False)
class Pixels:
    """N samples: the view, column and row of each, all int32, and its random numbers."""

    view: Tensor
    x: Tensor
    y: Tensor
    stream: Stream


_COLUMNS = {
    **dict.fromkeys(["right", "up", "back", "eye"], 3),
    **dict.fromkeys(["focal", "center", "jitter"], 2),
    **dict.fromkeys(["free", "parallel"], 1),
}
"""The view table's parts. `free` is 1 if there is no jitter, and `parallel` if orthographic."""

_PINHOLE_WIDTH = sum(_COLUMNS.values())


def has_lens(camera: Camera) -> bool:
    """Whether any of the cameras has an aperture, or is to learn one."""
    return wants_gradient(camera.aperture) or bool(camera.aperture.any())


def view_table(camera: Camera, jitter: Tensor | None, width: int, height: int) -> Tensor:
    """`[B, 20]`, all that `camera_rays` needs to know of each view.

    With a lens there are two more columns: its radius, and one over the depth in focus. That is 0,
    for infinity, unless the camera has a `focus_distance` or has been `focused`.
    """
    parts = dict(zip(("right", "up", "back", "eye"), camera.to_world[:, :3].unbind(2)))
    parts["focal"], parts["center"] = camera.intrinsics(width, height).split(2, dim=1)
    parts["jitter"] = camera.shift.new_zeros(len(camera), 2) if jitter is None else jitter
    parts["free"] = camera.shift.new_full((len(camera), 1), jitter is None)
    parts["parallel"] = camera.ortho_height[:, None] > 0
    columns = [parts[name] for name in _COLUMNS]
    if has_lens(camera):
        focus = camera.focus_distance[:, None]
        columns += [camera.aperture[:, None] / 2, 1 / focus.where(focus > 0, math.inf)]
    return pad_rows(torch.cat(columns, dim=1).float())


def pinholes(views: Tensor, seed: int) -> list[Tensor]:
    """View tables of pinholes, whose mean picture is in expectation that of `views`.

    Each has two more columns, a stratified place on the lens, at which `Lens.of` puts the pinhole.
    So their own graph saves nothing, and any number of terms can go back through it.
    """
    if views.shape[1] == _PINHOLE_WIDTH:
        return [views]
    rows = torch.arange(len(views), dtype=torch.int32, device=views.device)
    u, v = independent(Stream(rows ^ seed_key(seed, "pinholes"), rows), LENS_SLOT)
    # Three on an inner ring and three on an outer, which is exact for any quadratic over the lens.
    places = (((u / 2, 1 - u / 2)[k % 2], v + k / 6) for k in range(6))
    return [torch.column_stack([views, *place]) for place in places]


@dataclass(eq=False)
class Lens:
    """The views of N samples, as `view_table` has them. Places are (x, y) in pixels.

    Attributes:
        thin: any thin lens's radius, and one over the depth in focus. The rays and the projection
            are those of the pinhole at its middle.
    """

    right: Vec3
    up: Vec3
    back: Vec3
    eye: Vec3
    focal: list[Tensor]
    center: list[Tensor]
    jitter: list[Tensor]
    free: Tensor
    parallel: Tensor
    thin: tuple[Tensor, ...] = ()

    @staticmethod
    def of(views: Tensor, view: Tensor) -> Lens:
        columns = iter(gather(views, view))
        parts = [list(islice(columns, count)) for count in _COLUMNS.values()]
        right, up, back, eye = (Vec3(*part) for part in parts[:4])
        focal, center, jitter, (free,), (parallel,) = parts[4:]
        thin, place = tuple(islice(columns, 2)), tuple(columns)
        lens = Lens(right, up, back, eye, focal, center, jitter, free, parallel, thin)
        return lens.pinhole_at(*place) if place else lens

    def pinhole_at(self, u: Tensor, v: Tensor) -> Lens:
        """The pinholes at even places on the thin lens, which all agree on the plane in focus."""
        (radius, nearness), angle = self.thin, 2 * math.pi * v
        x, y = (radius * u.sqrt() * way for way in (angle.cos(), angle.sin()))
        center = [
            center + focal * aside * nearness
            for center, focal, aside in zip(self.center, self.focal, (x, y))
        ]
        return replace(self, eye=self.eye + self.right * x - self.up * y, center=center, thin=())

    def rays(self, pixel: Sequence[Tensor], within: Sequence[Scalar]) -> tuple[Rays, Cone]:
        """The rays through `pixel + within` plus the jitter, and cones a pixel wide."""
        x, y = (
            (whole - center + (part + jitter)) / focal
            for whole, part, center, jitter, focal in zip(
                pixel, within, self.center, self.jitter, self.focal
            )
        )
        # The place in the picture turns a pinhole's ray, and shifts an orthographic one.
        aside, parallel = self.right * x - self.up * y, self.parallel
        through = aside * (1 - parallel) - self.back
        stretch = length(through)
        pixel_size = (1 / (self.focal[1] * stretch)).detach()
        cone = Cone(pixel_size * parallel.detach(), pixel_size * (1 - parallel).detach())
        return Rays(self.eye + aside * parallel, through / stretch, torch.full_like(x, FAR)), cone

    def homogeneous(self, point: Vec3) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """x w, y w, w and the depth of points, where (x, y) is the place of their `rays`."""
        # By the inverse rather than the transpose, so that the gradient is right for any matrix.
        offset = (point - self.eye) / dot(self.right, cross(self.up, self.back))
        pairs = (self.up, self.back), (self.right, self.back), (self.up, self.right)
        across, down, depth = (dot(offset, cross(*pair)) for pair in pairs)
        w = depth * (1 - self.parallel) + self.parallel
        x, y = (
            along * focal + (center - jitter) * w
            for along, focal, center, jitter in zip(
                (across, down), self.focal, self.center, self.jitter
            )
        )
        return x, y, w, depth


@stage
def camera_rays(pixels: Pixels, views: Tensor, sampler: str, thin: bool) -> tuple[Rays, Cone]:
    """Each sample's ray, and a cone that is one pixel wide. `thin` says that there is a lens."""
    lens, drawn = Lens.of(views, pixels.view), SAMPLERS[sampler](pixels.stream, PIXEL_SLOT)
    if thin:
        lens = lens.pinhole_at(*SAMPLERS[sampler](pixels.stream, LENS_SLOT))
    return lens.rays((pixels.x, pixels.y), [0.5 + (one - 0.5) * lens.free for one in drawn])


def first_rays(world: World, pixels: Pixels, views: Tensor, sampler: str) -> tuple[Rays, Cone]:
    """`camera_rays`, with their luck at blended surfaces if the world has any."""
    rays, cone = camera_rays(pixels, views, sampler, views.shape[1] > _PINHOLE_WIDTH)
    if world.blends:
        rays.key = ray_key(pixels.stream)
    return rays, cone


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
    parallel, behind = camera.ortho_height[:, None, None, None] > 0, local[:, 2:] >= 0
    x, y = (local[:, :2] / (-local[:, 2:]).maximum(least).where(~parallel, 1.0)).split(1, dim=1)
    # Division has not carried these outside.
    across = (center_x + x * focal_x).where(~(behind & (parallel | (x == 0))), _FAR_OUTSIDE)
    return torch.cat([across, center_y - y * focal_y], dim=1)
