"""The ground that a scene is built on: what stands there, what moves, and where there is room."""

import copy
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from stillray.datasets.camera_paths import FPS
from stillray.datasets.random_scenes.dice import Dice
from stillray.datasets.random_scenes.forms import extent, stood
from stillray.datasets.random_scenes.palette import Palette
from stillray.datasets.random_scenes.shots import Edit, Shot, pixel_angle
from stillray.render import Material, Mesh, Scene
from stillray.render.scene.animation import bind
from stillray.render.scene.binding import Binding, Targets
from stillray.render.scene.lights import Light, MovingLight
from stillray.render.scene.rig import Node, Rig
from stillray.render.scene.tracks import Track

WALL_MARGIN = 0.55
"""Metres that the camera keeps from a plot's edges and top. Fittings reach in by 0.3 at most."""

_HEADROOM = 0.3  # metres about the camera that nothing enters
_TRIES = 24

Disc = tuple[float, float, float]
"""x, z and a radius."""


class Plot:
    """A scene in the making. Its floor is y = 0, within ± `half_x` and ± `half_z`.

    Attributes:
        height: of the ceiling, or out of doors of the lamps.
        times: `[K]`, the seconds of all keyframes.
        taken: where things stand.
        lanes: where the camera goes.
        changing: how many lights are functions of time.
        settings: the attributes that the scene gets once it is built, such as its `zones`.
    """

    def __init__(self, palette: Palette, seconds: float, size: Sequence[float]) -> None:
        self.palette, self.seconds = palette, seconds
        self.dice: Dice = palette.dice
        self.half_x, self.height, self.half_z = size[0] / 2, size[1], size[2] / 2
        self.times = np.arange(math.ceil(seconds * FPS) + 1) / FPS
        self.taken: list[Disc] = []
        self.lanes: list[Disc] = []
        self.shots: list[Shot] = []
        self.lights: list[Light | MovingLight] = []
        self.sky: Tensor | None = None
        self.settings: dict[str, Any] = {}
        self.triangles = self.changing = 0
        self.lively = self.dice.chance(0.7)
        self._parts: list[tuple[Mesh, int | None, Targets | None]] = []
        self._nodes: list[Node] = []
        self._tracks: list[Track] = []

    @property
    def subject(self) -> np.ndarray:
        """`[3]`, what the camera looks at."""
        return self.shots[0].subject

    def speed(self) -> float:
        """Metres a second that are 0.3 to 5 pixels a frame at the subject."""
        shot = self.shots[0]
        return (
            self.dice.uniform(0.3**0.5, 5**0.5) ** 2 * FPS * pixel_angle(shot.fov_y) * shot.distance
        )

    def add(
        self, meshes: Sequence[Mesh], node: int | None = None, targets: Targets | None = None
    ) -> None:
        """Meshes in the world's frame, or in a node's."""
        self._parts += [(mesh, node, targets) for mesh in meshes]
        self.triangles += sum(len(mesh.faces) for mesh in meshes)

    @contextmanager
    def flagged(self, flag: str) -> Iterator[None]:
        """What is added meanwhile joins one of the scene's lists of objects, such as "hidden"."""
        first = len(self._parts)
        yield
        self.settings.setdefault(flag, []).extend(range(first, len(self._parts)))

    def materials(self) -> list[Material]:
        """Those of all that has been added, each once."""
        return list(dict.fromkeys(mesh.material for mesh, _, _ in self._parts))

    def node(self, parent: int = -1, **values: Any) -> int:
        """A new frame. Each of `Node`'s values is constant, or `[K, C]` for the `times`."""
        index = len(self._nodes)
        keyed = {path: value for path, value in values.items() if np.ndim(value) == 2}
        self._nodes.append(Node(parent=parent, **values | {k: v[0] for k, v in keyed.items()}))
        self._tracks += [Track(index, path, self.times, value) for path, value in keyed.items()]
        return index

    def aim(self, subject_height: float, farthest: float) -> None:
        """Choose the subject and the shots of it, before anything loose is set down."""
        dice = self.dice
        x, z = dice.about(0.75 * self.half_x), dice.about(0.75 * self.half_z)
        subject = np.array([x, subject_height, z])
        for _ in range(2 if dice.chance(0.2) else 1):
            eye, room = self._viewpoint(subject, dice.uniform(1.4, max(farthest, 1.4)))
            self.shots.append(Shot.drawn(dice, eye, subject, room))
            self.lanes.append((eye[0], eye[2], room + _HEADROOM))

    def spot(
        self, radius: float, *, spread: float | None = None, top: float = 0.0, floor: bool = True
    ) -> tuple[float, float] | None:
        """Room for a disc, clear of the camera, or None.

        Args:
            spread: about how far from the subject; by default anywhere.
            top: the thing's height. What is tall stays out of the foreground.
            floor: whether it needs, and takes, its own piece of floor.
        """
        dice, inset = self.dice, 0.6 * radius
        for attempt in range(_TRIES):
            if spread is None:
                x, z = dice.about(self.half_x), dice.about(self.half_z)
            else:
                x, z = (dice.gauss(at, spread * (1 + attempt / 8)) for at in self.subject[::2])
            inside = abs(x) < self.half_x - inset and abs(z) < self.half_z - inset
            if inside and self.claim((x, z, radius), top, floor=floor):
                return x, z
        return None

    def claim(self, disc: Disc, top: float, *, floor: bool = True) -> bool:
        """Whether a thing of this height fits there; if so, it takes that floor."""
        x, z, radius = disc
        if _gap(x, z, self.lanes) < radius or (floor and _gap(x, z, self.taken) < 0.6 * radius):
            return False
        for shot in self.shots:
            near = [shot.eye + (shot.subject - shot.eye) * share for share in (0.2, 0.4, 0.6)]
            if _gap(x, z, [(p[0], p[2], 0.0) for p in near if p[1] < top]) < radius:
                return False
        self.taken += [(x, z, 0.7 * radius)] * floor
        return True

    def settle(self, meshes: Sequence[Mesh], spread: float | None) -> list[Mesh]:
        """A thing turned and moved to a `spot`, or nothing if there is none."""
        radius, top = extent(meshes)
        spot = self.spot(radius, spread=spread, top=top)
        return [] if spot is None else stood(meshes, (spot[0], 0, spot[1]), self.dice.angle())

    def scene(self, device: torch.device) -> Scene:
        rig, meshes = Rig(self._nodes, self._tracks), []
        for part, node, targets in self._parts:
            mesh = copy.copy(part)
            mesh.uvs = mesh.uvs * self.palette.repeats.get(mesh.material, 1.0)
            mesh.name = mesh.name or mesh.material.name
            meshes.append(mesh if node is None else bind(mesh, Binding(rig, node, targets=targets)))
        scene = Scene.build(
            meshes,
            lights=self.lights,
            textures=self.palette.textures,
            environment=self.sky,
            cameras=[Edit(self.shots, self.dice.uniform(0.7, 2), self.dice.uniform(0, 0.9))],
            duration=self.seconds,
            device=device,
        )
        return replace(scene, **self.settings) if self.settings else scene

    def _viewpoint(self, subject: np.ndarray, distance: float) -> tuple[np.ndarray, float]:
        """A free place about so far from the subject, and the metres that it may move."""
        dice = self.dice
        half_x, half_z = self.half_x - WALL_MARGIN, self.half_z - WALL_MARGIN
        height = dice.uniform(1.1, 1.8) if dice.chance(0.6) else dice.uniform(0.45, self.height)
        height = min(height, self.height - WALL_MARGIN - 0.2)
        places: list[tuple[np.ndarray, float]] = []
        while len(places) < 2 * _TRIES:
            x, z = dice.about(half_x), dice.about(half_z)
            room = min(half_x - abs(x), half_z - abs(z), _gap(x, z, self.taken) - _HEADROOM)
            if room > 0.1:
                places.append((np.array([x, height, z]), min(room, 0.5)))

        def fault(place: tuple[np.ndarray, float]) -> float:
            eye, room = place
            x, _, z = 0.75 * eye + 0.25 * subject
            hidden = _gap(x, z, self.taken) < 0.1
            return abs(math.log(math.dist(eye[::2], subject[::2]) / distance)) - room + hidden

        eye, room = min(places, key=fault)
        return eye, min(room, height - 0.25, self.height - WALL_MARGIN - height)


def _gap(x: float, z: float, discs: Sequence[Disc]) -> float:
    """Metres from a point to the nearest disc's rim."""
    return min((math.hypot(x - a, z - b) - radius for a, b, radius in discs), default=math.inf)
