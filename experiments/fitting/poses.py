"""Where a light, a camera or an object is, as unknowns.

Lengths in their keys and learning rates are shares of a length that the scene gives, so that the
same numbers suit a scene of any size.
"""

import copy
import math
from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize, pad

from stillray.errors import ArgumentError
from stillray.experiments.fitting.unknown import Unknown, as_names, centre_and_radius, object_faces
from stillray.render import Camera, PathTracer, Scene
from stillray.render.checks import as_count, as_number

_PROBE_PIXELS = 16


class LightPlace(Unknown):
    """A point or spot light's place, or a sun's direction.

    Args:
        light: its index in `scene.lights`.
        offset: how far off it starts, as a share of its distance from what the cameras see.
    """

    def __init__(self, scene: Scene, cameras: Camera, *, light: int = 0, offset: float = 0.3):
        super().__init__()
        if not len(scene.lights):
            raise ArgumentError("the scene has no point, spot or sun light; a mesh has a pose")
        self._row = as_count("light", light, 0, len(scene.lights) - 1)
        self._offset, self._is_sun = as_number("offset", offset), bool(scene.lights.is_sun[light])
        self._key = "direction" if self._is_sun else "position"
        self._truth = getattr(scene.lights, self._key)[light].detach()
        subject = (cameras.eye + cameras.forward * _depths(scene, cameras)[:, None]).mean(dim=0)
        self._length = float((self._truth if self._is_sun else self._truth - subject).norm())
        self.shift = nn.Parameter(torch.zeros_like(self._truth))

    def forward(self, scene: Scene, cameras: Camera) -> tuple[Scene, Camera]:
        column = getattr(scene.lights, self._key).clone()
        column[self._row] = self._value()
        scene = copy.copy(scene)
        scene.lights = replace(scene.lights, **{self._key: column})
        return scene, cameras

    def perturb(self, generator: torch.Generator) -> None:
        direction = _directions(1, generator)[0].to(self.shift)
        if self._is_sun:  # along itself, a direction does not change
            direction = normalize(torch.linalg.cross(direction, self._truth), dim=0)
        self.shift.copy_(self._offset * direction)

    def errors(self) -> dict[str, float]:
        if not self._is_sun:
            return {"place (m)": float(self.shift.norm()) * self._length}
        sine = torch.linalg.cross(self._value(), self._truth).norm()
        return {"direction (degrees)": math.degrees(math.atan2(sine, self._value() @ self._truth))}

    def _value(self) -> Tensor:
        return self._truth + self.shift * self._length


class _Poses(Unknown):
    """N rigid motions: a turn about each pivot, in radians, then a shift, in its `lengths`."""

    def __init__(self, pivots: Tensor, lengths: Tensor, offset: float, turn: float) -> None:
        super().__init__()
        self._pivots, self._lengths = pivots.detach(), lengths.detach()[:, None]
        self._offset, self._turn = as_number("offset", offset), as_number("turn", turn)
        self.spin = nn.Parameter(torch.zeros_like(self._pivots))
        self.shift = nn.Parameter(torch.zeros_like(self._pivots))

    def perturb(self, generator: torch.Generator) -> None:
        self.spin.copy_(math.radians(self._turn) * _directions(len(self.spin), generator))
        self.shift.copy_(self._offset * _directions(len(self.spin), generator))

    def _matrices(self) -> Tensor:
        """`[N, 4, 4]`."""
        identity = torch.eye(4, device=self.spin.device)
        axes = torch.linalg.cross(identity[None, :3, :3], self.spin[:, None]).matrix_exp()
        place = self._pivots + self.shift * self._lengths - (axes * self._pivots[:, None]).sum(2)
        return pad(torch.cat([axes, place[..., None]], dim=2), (0, 0, 0, 1)) + identity[3].diag()

    def _errors_at(self, points: Tensor) -> dict[str, float]:
        """The means of how far each motion carries its one of `[N, 3]`, and of its angle."""
        moved = (self._matrices()[:, :3] * pad(points, (0, 1), value=1.0)[:, None]).sum(dim=2)
        return {
            "place (m)": float((moved - points).norm(dim=1).mean()),
            "angle (degrees)": float(self.spin.norm(dim=1).rad2deg().mean()),
        }


class CameraPose(_Poses):
    """Each fitted view's place and direction.

    A camera turns about what it sees. About its own eye, a turn and a shift would look alike.

    Args:
        offset: how far each starts to one side, as a share of the depth of what it sees.
        turn: the degrees by which each starts turned.
    """

    def __init__(self, scene: Scene, cameras: Camera, *, offset: float = 0.03, turn: float = 6.0):
        depths = _depths(scene, cameras)
        super().__init__(cameras.eye + cameras.forward * depths[:, None], depths, offset, turn)
        self._eyes = cameras.eye.detach()

    def forward(self, scene: Scene, cameras: Camera) -> tuple[Scene, Camera]:
        to_world = (self._matrices()[..., None] * cameras.to_world[:, None]).sum(dim=2)
        return scene, replace(cameras, to_world=to_world)

    def errors(self) -> dict[str, float]:
        return self._errors_at(self._eyes)


class ObjectPose(_Poses):
    """The place and direction of an object, or of a list of them that move as one.

    Args:
        offset: how far off it starts, as a share of its radius.
        turn: the degrees by which it starts turned.
    """

    def __init__(
        self,
        scene: Scene,
        cameras: Camera,
        *,
        object: str | list[str],
        offset: float = 0.3,
        turn: float = 20.0,
    ) -> None:
        corners = scene.vertices[scene.faces[object_faces(scene, object)]].flatten(0, 1)
        centre, radius = centre_and_radius(corners)
        super().__init__(centre[None], centre.new_tensor([radius]), offset, turn)
        self._names = as_names(object)

    def forward(self, scene: Scene, cameras: Camera) -> tuple[Scene, Camera]:
        return scene.moved(self._matrices()[0], objects=self._names), cameras

    def errors(self) -> dict[str, float]:
        return self._errors_at(self._pivots)


def _directions(count: int, generator: torch.Generator) -> Tensor:
    """`[count, 3]`, uniform on the sphere."""
    return normalize(torch.randn(count, 3, generator=generator), dim=1)


@torch.no_grad()
def _depths(scene: Scene, cameras: Camera) -> Tensor:
    """`[B]`, the median depth of what each camera sees; or its distance from the scene's middle."""
    tracer = PathTracer(bounces=0, compile=False)
    frame = tracer(scene, cameras, width=_PROBE_PIXELS, height=_PROBE_PIXELS, jitter=(0, 0))
    assert frame.first_depth is not None
    depths = frame.first_depth.flatten(1)
    medians = depths.where(depths > 0, torch.nan).nanquantile(0.5, dim=1)
    distances = (cameras.eye - centre_and_radius(scene.vertices)[0]).norm(dim=1)
    return medians.where(medians.isfinite(), distances)
