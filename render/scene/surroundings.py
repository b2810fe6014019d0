"""What a game's level has besides meshes and lights. Numbers may be tensors."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from itertools import product
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from stillray.errors import ArgumentError
from stillray.render.checks import as_floats, as_list, as_number
from stillray.render.scene.camera import Camera
from stillray.render.scene.lights import SpotLight
from stillray.render.vector import times

if TYPE_CHECKING:
    from stillray.render.scene.scene import Scene

_HOTSPOT, _SPILL = 12.0, 32.0  # degrees from the beam's axis
_REFLECTOR = 0.015  # metres


@dataclass(eq=False)
class Zone:
    """A box along the axes, between two corners in metres.

    Where zones overlap their fogs add, and the last one's ambient holds.

    Attributes:
        ambient: a displayed RGB colour, for engine lighting.
        fog: extinction a metre: exp(-fog * distance) gets through.
        fog_color: RGB, the share of that loss which is scattered, and so shows fog lights.
    """

    low: Any
    high: Any
    _: KW_ONLY
    ambient: Any = (0.0, 0.0, 0.0)
    fog: Any = 0.0
    fog_color: Any = (1.0, 1.0, 1.0)

    def __post_init__(self) -> None:
        self.row()

    def row(self) -> Tensor:
        """`[13]`: low, high, ambient, fog and its colour."""
        low, high = (as_floats(f"Zone: {k}", getattr(self, k), (3,)) for k in ("low", "high"))
        if (low >= high.to(low.device)).any():
            raise ArgumentError("Zone: low must be below high on every axis")
        shapes = {"ambient": (3,), "fog": (), "fog_color": (3,)}
        rest = [_amount(self, name, shape).reshape(-1) for name, shape in shapes.items()]
        return torch.cat([part.cpu() for part in (low, high, *rest)])

    def placed(self, to_world: Tensor) -> Zone:
        """The box around this one, as an affine `[4, 4]` moves it."""
        ends = self.row()[:6].view(2, 3).to(to_world)
        corners = torch.stack([ends[pick, (0, 1, 2)] for pick in product((0, 1), repeat=3)])
        moved = times(to_world[:3, :3], corners) + to_world[:3, 3]
        return replace(self, low=moved.amin(dim=0), high=moved.amax(dim=0))


@dataclass(eq=False)
class HeightFog:
    """Fog whose extinction a metre is density * exp(-(y - height) / falloff), with y in metres.

    What it hides fades to the radiance `color`.
    """

    density: Any
    _: KW_ONLY
    height: Any = 0.0
    falloff: Any = 2.0
    color: Any = (0.5, 0.5, 0.5)

    def __post_init__(self) -> None:
        _amount(self, "density", ())
        _amount(self, "color", (3,))
        as_floats("HeightFog: height", self.height, ())
        if as_floats("HeightFog: falloff", self.falloff, ()) <= 0:
            raise ArgumentError(f"HeightFog: falloff must be above 0 metres, not {self.falloff}")


@dataclass(eq=False, kw_only=True)
class Flashlight:
    """A spot that goes with the camera: full to 12 degrees from its axis, and dark beyond 32.

    It falls off by the inverse square under every lighting.

    Attributes:
        intensity: linear RGB, the irradiance at 1 m.
        offset: metres to the right of the eye, above it and behind it.
        haze: scattering a metre, which shows this beam alone and dims nothing.
        fog: the factor on its light in fog zones.
    """

    intensity: Any = (20.0, 19.0, 17.0)
    offset: Any = (0.15, -0.12, 0.0)
    haze: Any = 0.0
    fog: Any = 1.0

    def __post_init__(self) -> None:
        _amount(self, "intensity", (3,))
        _amount(self, "haze", ())
        _amount(self, "fog", ())
        as_floats("Flashlight: offset", self.offset, (3,))

    def beside(self, camera: Camera) -> SpotLight:
        """The light that a camera of one view carries."""
        self.__post_init__()
        offset = as_floats("Flashlight: offset", self.offset, (3,)).to(camera.eye)
        return SpotLight(
            position=camera.eye[0] + times(camera.to_world[0, :3, :3], offset),
            direction=camera.forward[0],
            intensity=self.intensity,
            radius=_REFLECTOR,
            inner_angle=_HOTSPOT,
            outer_angle=_SPILL,
            reach=math.inf,
            fog=self.fog,
            haze=self.haze,
        )


@dataclass(eq=False)
class Skybox:
    """Another scene in place of the sky, seen from one point in it however the camera moves.

    It shows what glows in it, and behind that its own environment.

    Attributes:
        position: the viewpoint, in that scene's metres.
        rotation: degrees by which the view is turned about +Y, as `environment_rotation` turns a
            sky; or a function of the time in seconds that gives them.
    """

    scene: Scene
    _: KW_ONLY
    position: Any = (0.0, 0.0, 0.0)
    rotation: float | Tensor | Callable[[float], float] = 0.0

    def __post_init__(self) -> None:
        from stillray.render.scene.scene import Scene  # it imports this module

        if not isinstance(self.scene, Scene) or self.scene.skybox is not None:
            raise ArgumentError("a Skybox must show a Scene that has no skybox of its own")
        as_floats("Skybox: position", self.position, (3,))
        as_number("Skybox: rotation", self.degrees(0.0))

    @property
    def changes(self) -> bool:
        """Whether it depends on the time."""
        return callable(self.rotation) or self.scene.duration > 0

    def degrees(self, seconds: float) -> float | Tensor:
        """The rotation at a time."""
        return self.rotation(seconds) if callable(self.rotation) else self.rotation


def zone_table(zones: Sequence[Zone], device: torch.device) -> Tensor:
    """`[Z, 13]`: each zone's low, high, ambient, fog and fog colour."""
    rows = [zone.row() for zone in as_list("scene.zones", zones, Zone)]
    return (torch.stack(rows) if rows else torch.zeros(0, 13)).to(device)


def _amount(owner: object, name: str, shape: tuple[int, ...]) -> Tensor:
    label = f"{type(owner).__name__}: {name}"
    value = as_floats(label, getattr(owner, name), shape)
    if (value < 0).any() and not value.requires_grad:  # an optimiser may overshoot
        raise ArgumentError(f"{label} must not be negative")
    return value.clamp(min=0)
