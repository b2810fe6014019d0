"""A denoiser's stages as pictures, each on a scale that suits what its name and channels say."""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from kornia.color import hsv_to_rgb
from torch import Tensor

from stillray.errors import ArgumentError
from stillray.experiments.reporting.pictures import heat_map
from stillray.render import Frame
from stillray.render.checks import check_shape
from stillray.render.io import write_exr, write_png
from stillray.render.records import map_tensors

_SHARES = {
    "clamping": "how much of the gap to the fast history was closed",
    "remoteness": "the next ray’s length, over that plus the depth",
    "virtual_share": "the share of history that follows the reflection, not the surface",
    "fresh_share": "this frame’s share of the pixel",
    "share": "a share",
}
"""Stages between 0 and 1, by how their names end."""

_DECADES = 4
_TOP_QUANTILE = 0.99


@dataclass(frozen=True)
class StageView:
    """One stage of one frame.

    Attributes:
        values: `[C, H, W]`, as the denoiser gave them.
        picture: sRGB `[3, H, W]`.
        ends: what the two ends of `heat_map`'s colours stand for, if the picture has those.
    """

    name: str
    values: Tensor
    picture: Tensor
    caption: str
    ends: tuple[str, str] | None = None


def read_stages(name: str, module: Any, frame: Frame, history: Any) -> dict[str, Tensor]:
    """The first view's stages `[C, H, W]`, held to the contract, since they may be a user's."""
    stages = module.stages(map_tensors(torch.clone, frame), history)  # it may work in place
    if not isinstance(stages, Mapping):
        raise ArgumentError(f"the stages of denoiser {name} must be a dict of tensors by name")
    for stage, output in stages.items():
        if not isinstance(stage, str) or not re.fullmatch(r"\w[\w .+-]{0,99}", stage):
            raise ArgumentError(f"stage {stage!r} of denoiser {name} needs a name fit for a file")
        check_shape(f"stage {stage} of denoiser {name}", output, ("B", "C", "H", "W"))
    return {
        stage: output[0].to("cpu", torch.float32, copy=True) for stage, output in stages.items()
    }


def view_stages(
    stages: Mapping[str, Tensor], display: Callable[[Tensor], Tensor]
) -> list[StageView]:
    """`display` takes linear light to sRGB."""
    return [
        StageView(name, values, *_draw(name, values, display)) for name, values in stages.items()
    ]


def write_stages(folder: Path, views: list[StageView]) -> None:
    """Each as `<name>.exr` and `<name>.png`."""
    for view in views:
        write_exr(folder / f"{view.name}.exr", view.values)
        write_png(folder / f"{view.name}.png", view.picture)


def _draw(
    name: str, values: Tensor, display: Callable[[Tensor], Tensor]
) -> tuple[Tensor, str, tuple[str, str] | None]:
    if len(values) == 3:
        return display(values), "light, through the exposure and the tone curve", None
    values = values.nan_to_num(0.0, 0.0, 0.0)
    if len(values) == 2 and name.endswith("motion"):
        return *draw_motion(values), None
    plane = values[0]
    for ending, caption in _SHARES.items():
        if name.endswith(ending):
            return heat_map(plane.clamp(0, 1)), caption, ("0", "1")
    if name.endswith("variance"):
        top = scale_top(plane)
        levels = (plane / top).clamp(10**-_DECADES, 1).log10() / _DECADES + 1
        ends = f"{top / 10**_DECADES:.2g}", f"{top:.2g}"
        return heat_map(levels), "of the luminance, on a logarithmic scale", ends
    if name.endswith("length"):
        most = max(math.ceil(plane.max() - 0.01), 1)
        return heat_map(plane / most), "the frames or samples in the history", ("0", str(most))
    low, high = (-scale_top(-plane) if plane.min() < 0 else 0.0), scale_top(plane)
    caption = "on a linear scale" if len(values) == 1 else f"the first of {len(values)} channels"
    return (
        heat_map(((plane - low) / (high - low)).clamp(0, 1)),
        caption,
        (f"{low:.2g}", f"{high:.2g}"),
    )


def draw_motion(motion: Tensor) -> tuple[Tensor, str]:
    """sRGB and its legend from `[2, H, W]`: the direction as hue, the speed as brightness."""
    x, y = motion
    speed = x.hypot(y)
    top = scale_top(speed)
    hue = y.atan2(x) % math.tau
    picture = hsv_to_rgb(torch.stack([hue, torch.ones_like(hue), (speed / top).clamp(max=1)]))
    return (
        picture,
        f"red: it was to the right; green: below; cyan: left; violet: above. Full: {top:.2g} px",
    )


def scale_top(plane: Tensor) -> float:
    """A value that few positive ones pass, so that outliers do not set a scale; 1 if none is."""
    positive = plane[plane > 0]
    return (
        float(positive.kthvalue(math.ceil(_TOP_QUANTILE * len(positive))).values)
        if len(positive)
        else 1.0
    )
