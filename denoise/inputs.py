"""Checking a frame, and making its buffers safe to filter."""

from collections.abc import Collection
from dataclasses import replace

import torch
from torch import Tensor

from stillray.errors import ArgumentError
from stillray.render.checks import check_shape
from stillray.render.frame import CHANNELS, Frame
from stillray.render.records import map_tensors

LARGEST = 1e12
"""A value past this is damage. Below it, sums of squares stay inside float32."""


def require(name: str, frame: Frame, buffers: Collection[str]) -> None:
    """Require a frame that has these buffers, and all of whose buffers fit its colour."""
    if not isinstance(frame, Frame):
        raise ArgumentError(f"{name} must be a Frame, not {type(frame).__name__}")
    if lacking := [buffer for buffer in buffers if getattr(frame, buffer) is None]:
        raise ArgumentError(f"{name} lacks buffers that are needed here: {', '.join(lacking)}")
    (views, _, height, width), device = frame.color.shape, frame.color.device
    for key, buffer in frame.buffers().items():  # any may have been assigned since it was made
        if buffer.device != device:
            raise ArgumentError(f"{name}.{key} is on {buffer.device}, but its color is on {device}")
        if buffer.shape != (shape := (views, CHANNELS[key], height, width)):
            check_shape(f"{name}.{key}", buffer, shape)


def read(frame: Frame, name: str) -> Tensor:
    """A buffer in float32, with 0 for each value that is not finite or is past `LARGEST`."""
    buffer = getattr(frame, name).float()
    return buffer.where(buffer.abs() <= LARGEST, 0.0)


def with_a_camera_a_view(frame: Frame) -> Frame:
    """The frame with both its cameras in float32 on its device; a single one serves every view."""
    views, device = len(frame.color), frame.color.device
    for name in ("camera", "previous_camera"):
        camera = getattr(frame, name)
        if len(camera) not in (1, views):
            raise ArgumentError(f"frame.{name} must have 1 or {views} views, not {len(camera)}")
        if any(
            (len(t), t.device, t.dtype) != (views, device, torch.float32)
            for t in vars(camera).values()
        ):
            fitted = map_tensors(lambda t: t.to(device).float().expand(views, *t.shape[1:]), camera)
            frame = replace(frame, **{name: fitted})
    return frame
