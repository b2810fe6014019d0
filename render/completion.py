"""Stand-ins for the buffers that another renderer's frame lacks."""

from dataclasses import replace
from typing import Any

import torch

from stillray.render.foreign.geometry import complete_geometry, find_surfaces
from stillray.render.foreign.light import complete_light
from stillray.render.frame import CHANNELS, Frame

_GEOMETRY = {"depth", "first_depth", "position", "previous_position", "motion", "normal"}


def completed(frame: Frame) -> Frame:
    """The frame with every buffer. One that lacks none is returned as it is.

    It is differentiable, never waits for the device, and leaves the cameras as they are.
    """
    lacking = {name for name in CHANNELS if getattr(frame, name) is None}
    if not lacking:
        return frame
    found = find_surfaces(frame)
    zeros = torch.zeros_like(found, dtype=torch.float32)
    ids = (one for one in (frame.object_id, frame.material_id) if one is not None)
    stand_ins = {
        "inscatter": torch.zeros_like(frame.color, dtype=torch.float32),
        "roughness": zeros + 1,
        **dict.fromkeys(["diffuse_distance", "specular_distance"], zeros),
        **dict.fromkeys(["object_id", "material_id"], next(ids, found.int() - 1)),
    }
    changes: dict[str, Any] = complete_light(frame, found)
    if lacking & _GEOMETRY:
        stand_ins |= complete_geometry(frame, found)
        if "position" in lacking and (frame.camera is None or lacking >= {"depth", "first_depth"}):
            lacking.add("previous_position")  # the frame's own is in a world that is not known
    changes |= {name: buffer for name, buffer in stand_ins.items() if name in lacking}
    return replace(frame, **changes, clear_air=frame.clear_air or "inscatter" in lacking)
