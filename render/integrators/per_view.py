"""A tracer's arguments that hold one value, or one for each view."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import torch
from torch import Tensor

from stillray.errors import ArgumentError
from stillray.render.checks import as_batch
from stillray.render.scene.camera import Camera, checked


def of_view(arguments: dict[str, Any], view: int) -> dict[str, Any]:
    """One view's part of those arguments that are batches."""

    def part(value: Any) -> Any:
        is_batch = isinstance(value, Camera) or getattr(value, "ndim", 0) > 0
        return value[view : view + 1] if is_batch and len(value) > 1 else value

    return {name: part(value) for name, value in arguments.items()}


def as_views(name: str, camera: Camera, count: int | None, device: torch.device) -> Camera:
    camera = checked(camera, name).to(device)
    if count is not None and len(camera) != count:
        if len(camera) != 1:
            raise ArgumentError(f"{name} must have 1 or {count} views, not {len(camera)}")
        camera = Camera.cat([camera] * count)
    return camera


def as_jitters(jitter: Any, count: int, device: torch.device) -> Tensor | None:
    """`(dx, dy)` or `[count, 2]` as `[count, 2]`."""
    if jitter is None:
        return None
    offsets = as_batch("jitter", jitter, (2,))
    if len(offsets) not in (1, count):
        raise ArgumentError(f"jitter must be (dx, dy) or [{count}, 2], not {list(offsets.shape)}")
    return offsets.to(device).expand(count, 2).clone()


def as_seeds(seed: Any, count: int) -> list[int]:
    seed = seed.tolist() if hasattr(seed, "tolist") else seed
    if isinstance(seed, Integral):
        return [int(seed) + (view << 32) for view in range(count)]
    if (
        not isinstance(seed, Sequence)
        or len(seed) != count
        or not all(isinstance(s, Integral) for s in seed)
    ):
        raise ArgumentError(f"seed must be an int or {count} of them, one a view, not {seed!r}")
    return [int(one) for one in seed]
