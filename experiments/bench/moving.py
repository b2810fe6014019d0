"""What a moving character adds to the time of a frame."""

import math
import statistics
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor

from stillray.errors import ArgumentError
from stillray.experiments.clock import clock
from stillray.render import Camera, PathTracer, Scene
from stillray.render.checks import as_count
from stillray.render.integrators.tracer import world_of
from stillray.render.rays.cutouts import Cutouts
from stillray.render.rays.groups import scene_accelerator

_FPS = 60
_WARM_FRAMES = 3
_DISTANCE = 0.4  # from the camera to the character, over the room's diagonal
_SIZE = 0.6  # the character's diagonal, over that distance

Job = Callable[[Scene, int], Callable[[], object]]
"""From a scene and a frame's number to the work that is to be timed."""


@dataclass(frozen=True)
class Cost:
    """Seconds for one piece of work in each frame, `without` the character and `with_` it."""

    without: list[float]
    with_: list[float]

    @property
    def added(self) -> float:
        """The median of the frames' differences."""
        return statistics.median(self._differences())

    @property
    def error(self) -> float:
        """The standard error of `added`, from the quartiles, which stalls do not move."""
        low, _, high = statistics.quantiles(self._differences())
        return 0.929 * (high - low) / math.sqrt(len(self.without))

    def _differences(self) -> list[float]:
        return [more - less for more, less in zip(self.with_, self.without)]


def with_character(room: Scene, character: Scene, camera: Camera) -> Scene:
    """The room with the character upright, side on, in the middle of the camera's view."""
    (_, room_size), (middle, size) = _bounds(room), _bounds(character)
    distance = _DISTANCE * room_size
    ahead, eye = camera.forward[0].cpu(), camera.eye[0].cpu()
    level = torch.nn.functional.normalize(ahead * torch.tensor([1, 0, 1]), dim=0)
    up, to_world = torch.tensor([0.0, 1.0, 0.0]), torch.eye(4)
    axes = torch.stack([level, up, torch.linalg.cross(level, up)], dim=1)
    to_world[:3, :3] = axes * _SIZE * distance / size
    to_world[:3, 3] = eye + ahead * distance - to_world[:3, :3] @ middle
    return room.merged(character, to_world)


def time_character(
    room: Scene,
    character: Scene,
    camera: Camera,
    tracer: PathTracer,
    *,
    width: int,
    height: int,
    frames: int,
) -> dict[str, Cost]:
    """Time 1 spp frames of the room, and of the room with the character, by turns.

    "frame" is all the work, motion vectors included. Its parts are timed apart: "pose" is
    `scene.at`, "trees" refits, and "tables" is all that comes before the first ray, trees included.
    """
    as_count("frames", frames, 2)
    if not 0 < character.duration < math.inf:
        raise ArgumentError("the character must have an animation that ends")
    scenes, camera = (room, with_character(room, character, camera)), camera.to(room.device)
    film: dict[str, Any] = {"width": width, "height": height, "jitter": (0.0, 0.0)}

    def moments(scene: Scene, index: int) -> tuple[Scene, Scene]:
        """This frame's scene and the last one's, asked for as a user's loop does."""
        now, before = (step / _FPS % character.duration for step in (index + 1, index))
        return scene.at(now), scene.at(before)

    def frame(scene: Scene, index: int) -> object:
        now, before = moments(scene, index)
        return tracer(now, camera, seed=index, previous_scene=before, **film)

    def trees(scene: Scene, index: int) -> Callable[[], object]:
        now = moments(scene, index)[0]
        return partial(scene_accelerator, now, Cutouts.of(now), tracer.backend)

    def tables(scene: Scene, index: int) -> Callable[[], object]:
        now, before = moments(scene, index)
        return lambda: world_of(tracer, now, Cutouts.of(now), before)

    jobs: dict[str, Job] = {
        "frame": lambda scene, index: partial(frame, scene, index),
        "pose": lambda scene, index: partial(moments, scene, index),
        "trees": trees,
        "tables": tables,
    }
    return {name: _by_turns(prepare, scenes, frames) for name, prepare in jobs.items()}


def _by_turns(prepare: Job, scenes: tuple[Scene, Scene], frames: int) -> Cost:
    """Time what `prepare` returns for each scene and frame. Each scene goes first in turn."""
    seconds: tuple[list[float], list[float]] = [], []
    for index in range(_WARM_FRAMES + frames):
        for which in (index % 2, 1 - index % 2):
            work, device = prepare(scenes[which], index), scenes[which].device
            began = clock(device)
            work()
            seconds[which].append(clock(device) - began)
    return Cost(*(own[_WARM_FRAMES:] for own in seconds))


def _bounds(scene: Scene) -> tuple[Tensor, float]:
    """The middle `[3]` and the diagonal of the box around a scene."""
    low, high = scene.vertices.detach().cpu().aminmax(dim=0)
    return (low + high) / 2, float((high - low).norm())
