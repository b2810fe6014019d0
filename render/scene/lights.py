"""Lights without a mesh: one at a time as users write them, and all of a scene's as tensors."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor

from stillray.errors import ArgumentError
from stillray.render.checks import as_floats, as_list, check_shape
from stillray.render.scene.edits import carry_edits


@dataclass(eq=False, kw_only=True)
class PointLight:
    """A glowing sphere of `radius` metres. `intensity`, linear RGB, is its irradiance at 1 m."""

    position: Any
    intensity: Any = (1.0, 1.0, 1.0)
    radius: Any = 0.0


@dataclass(eq=False, kw_only=True)
class SpotLight:
    """A point light that shines along `direction`.

    It is full within `inner_angle` degrees of that direction and dark beyond `outer_angle`.
    """

    position: Any
    direction: Any = (0.0, -1.0, 0.0)
    intensity: Any = (1.0, 1.0, 1.0)
    radius: Any = 0.0
    inner_angle: Any = 0.0
    outer_angle: Any = 45.0


@dataclass(eq=False, kw_only=True)
class SunLight:
    """A distant disc, `angle` degrees across, whose light travels along `direction`.

    `irradiance`, linear RGB, is what a surface that faces it receives.
    """

    direction: Any = (0.0, -1.0, 0.0)
    irradiance: Any = (1.0, 1.0, 1.0)
    angle: Any = 0.0


Light = PointLight | SpotLight | SunLight
MovingLight = Callable[[float], Light]


@dataclass(eq=False, kw_only=True)
class Lights:
    """A scene's L point, spot and sun lights. Change or replace any tensor.

    Attributes:
        position: `[L, 3]`, metres; a sun has no use for it.
        direction: `[L, 3]`, the way that a spot's or a sun's light travels.
        intensity: `[L, 3]`, a point's or spot's intensity, or a sun's irradiance.
        size: `[L]`, a point's or spot's radius in metres, or a sun's width in degrees.
        inner_angle, outer_angle: `[L]`, a spot's cone in degrees; 180 for the others.
        is_sun: `[L]`, bool.
    """

    position: Tensor
    direction: Tensor
    intensity: Tensor
    size: Tensor
    inner_angle: Tensor
    outer_angle: Tensor
    is_sun: Tensor
    _paths: dict[int, MovingLight] = field(default_factory=dict, repr=False)
    _posed: dict[str, Tensor] = field(default_factory=dict, repr=False)

    def __len__(self) -> int:
        return len(self.is_sun)

    def __add__(self, more: Sequence[Light]) -> "Lights":
        """These lights and some more, as in `scene.lights += [SunLight()]`."""
        added = stack_lights(more, self.is_sun.device)
        columns: Any = {k: torch.cat([getattr(self, k), getattr(added, k)]) for k in _SHAPES}
        return replace(self, **columns)


_SHAPES: dict[str, tuple[int, ...]] = {
    **dict.fromkeys(["position", "direction", "intensity"], (3,)),
    **dict.fromkeys(["size", "inner_angle", "outer_angle", "is_sun"], ()),
}
_NUMBERS = [key for key in _SHAPES if key != "is_sun"]
_COLUMN_OF = {"irradiance": "intensity", "radius": "size", "angle": "size"}
_UNUSED = {"position": (0, 0, 0), "direction": (0, -1, 0), "inner_angle": 180, "outer_angle": 180}


def stack_lights(lights: Sequence[Light], device: torch.device) -> Lights:
    """The lights as tensors on a device."""
    rows = [_row(light) for light in as_list("lights", lights, Light)]
    columns: Any = {
        key: torch.cat(
            [torch.zeros(0, *shape, device=device), *(r[key][None].to(device) for r in rows)]
        )
        for key, shape in _SHAPES.items()
    }
    return Lights(**columns | {"is_sun": columns["is_sun"].bool()})


def start_lights(lights: Sequence[Light | MovingLight], device: torch.device) -> Lights:
    """The lights at time 0. They remember which are functions of time, for `lights_at`."""
    stacked = stack_lights([one(0.0) if callable(one) else one for one in lights], device)
    paths = {row: one for row, one in enumerate(lights) if callable(one)}
    posed = {key: getattr(stacked, key)[list(paths)] for key in _NUMBERS} if paths else {}
    return replace(stacked, _paths=paths, _posed=posed)


def lights_at(lights: Lights, seconds: float) -> Lights:
    """The same lights if none moves. An edit to a moving one stays, as an offset."""
    if not lights._paths:
        return lights
    check_lights(lights)
    if max(lights._paths) >= len(lights):
        raise ArgumentError("scene.lights has lost a moving light; assign a new list of lights")
    moved = stack_lights([path(seconds) for path in lights._paths.values()], lights.is_sun.device)
    rows = torch.tensor(list(lights._paths), device=lights.is_sun.device)
    posed = {key: getattr(moved, key) for key in _NUMBERS}
    columns: Any = {
        key: carry_edits(getattr(lights, key), rows, lights._posed[key], after)
        for key, after in posed.items()
    }
    return replace(lights, **columns, _posed=posed)


def check_lights(lights: Lights) -> None:
    """Require one row a light in every field."""
    for key, shape in _SHAPES.items():
        check_shape(f"lights.{key}", getattr(lights, key), (len(lights), *shape))


def _row(light: Light) -> dict[str, Tensor]:
    kind = type(light).__name__
    row = {}
    for name, value in (_UNUSED | vars(light) | {"is_sun": isinstance(light, SunLight)}).items():
        key = _COLUMN_OF.get(name, name)
        row[key] = as_floats(f"{kind}: {name}", value, _SHAPES[key])
        if key not in ("position", "direction") and (row[key] < 0).any():
            raise ArgumentError(f"{kind}: {name} must not be negative")
    if not row["direction"].any():
        raise ArgumentError(f"{kind}: direction must not be zero")
    if not row["inner_angle"] <= row["outer_angle"] <= 180:
        raise ArgumentError(f"{kind}: the angles must satisfy inner_angle <= outer_angle <= 180")
    return row
