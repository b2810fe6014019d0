"""What the camera looks at, and how it moves."""

import math
from dataclasses import dataclass

import numpy as np
import torch

from stillray.datasets.camera_paths import FPS
from stillray.datasets.random_scenes.dice import Dice
from stillray.render import Camera

ROWS = 360
"""Speeds in pixels a frame are for a picture of this height."""

_WIDEST_TURN = 0.45  # radians, each way


@dataclass(frozen=True)
class Pace:
    """Progress from -1 to 1 and back, at most `rate` a second.

    Attributes:
        period: seconds from one stop to the next, or infinity. A stop lasts a third of it.
    """

    rate: float
    period: float = math.inf
    phase: float = 0.0

    def __call__(self, seconds: float) -> float:
        if self.period < math.inf:
            seconds = self.period * (_halting(seconds / self.period + self.phase) - 0.3)
        else:
            seconds -= 0.4  # so that a short clip is centred on the subject
        return math.sin(self.rate * seconds)


@dataclass(frozen=True)
class Shot:
    """A camera that goes to and fro along `eye` ± `travel`, in metres, and turns as it goes.

    Attributes:
        turn: radians of yaw, pitch and roll at either end.
        tracks: it keeps facing the `subject`, but for that turn.
        shake: radians of a hand's tremor.
        aperture, focus_distance: a `Camera`'s.
    """

    eye: np.ndarray
    subject: np.ndarray
    fov_y: float
    travel: np.ndarray
    turn: np.ndarray
    pace: Pace
    tracks: bool = False
    shake: float = 0.0
    roll: float = 0.0
    aperture: float = 0.0
    focus_distance: float = 0.0

    @staticmethod
    def drawn(dice: Dice, eye: np.ndarray, subject: np.ndarray, room: float) -> "Shot":
        """A shot that stays within `room` metres of `eye`."""
        fov_y, distance = dice.uniform(35, 70), float(np.linalg.norm(subject - eye))
        ahead = (subject - eye) * (1, 0, 1) / max(math.hypot(*(subject - eye)[::2]), 1e-6)
        aside = np.cross(ahead, (0, 1, 0)) * dice.choice((-1, 1))
        anywhere = np.array([dice.gauss(0, 1), dice.gauss(0, 0.4), dice.gauss(0, 1)])
        spin = np.array([dice.gauss(0, 1), dice.gauss(0, 0.4), dice.gauss(0, 0.1)])
        move = dice.weighted({"still": 3, "pan": 4, "dolly": 3, "truck": 3, "orbit": 4, "free": 4})
        ways = {"dolly": ahead * dice.choice((-1, 1)), "truck": aside, "orbit": aside}
        way = (ways | {"free": anywhere / np.linalg.norm(anywhere)}).get(move, np.zeros(3))
        turn = spin / np.linalg.norm(spin) * _WIDEST_TURN * {"pan": 1, "free": 0.3}.get(move, 0)
        # These two moves leave the middle of the picture where it is.
        parallax = (0.4 if move in ("dolly", "orbit") else 1) * room / distance
        swept = float(np.linalg.norm(turn) + np.linalg.norm(way) * parallax)
        pixels = dice.uniform(0.3, 4) if dice.chance(0.75) else dice.scale(0.1, 2)
        rate = min(pixels * FPS * pixel_angle(fov_y) / max(swept, 1e-6), 3)
        stops = dice.uniform(0.7, 1.6) if dice.chance(0.25) else math.inf
        shake = dice.scale(5e-4, 3e-3) if move != "still" and dice.chance(0.15) else 0.0
        roll = dice.about(0.4) if dice.chance(0.15) else 0.0
        pace = Pace(rate, stops, dice.random())
        return Shot(eye, subject, fov_y, way * room, turn, pace, move == "orbit", shake, roll)

    @property
    def distance(self) -> float:
        return float(np.linalg.norm(self.subject - self.eye))

    def __call__(self, seconds: float) -> Camera:
        progress = self.pace(seconds)
        eye = self.eye + self.travel * progress
        x, y, z = (eye if self.tracks else self.eye) - self.subject
        angles = np.array([math.atan2(x, z), -math.atan2(y, math.hypot(x, z)), self.roll])
        angles += self.turn * progress + self.shake * np.sin(np.array([13, 17, 7]) * seconds)
        to_world = np.eye(4)
        to_world[:3, 3] = eye
        for angle, (a, b) in zip(angles, ((2, 0), (1, 2), (0, 1))):
            turn, cos, sin = np.eye(4), math.cos(angle), math.sin(angle)
            turn[[a, a, b, b], [a, b, a, b]] = cos, -sin, sin, cos
            to_world = to_world @ turn
        return Camera(  # `Camera.look_at` and its checks would be most of the cost of `Scene.at`
            to_world=torch.from_numpy(to_world).float()[None],
            fov_y=torch.tensor([self.fov_y]),
            shift=torch.zeros(1, 2),
            pixel_aspect=torch.ones(1),
            aperture=torch.tensor([self.aperture]),
            focus_distance=torch.tensor([self.focus_distance]),
        )


@dataclass(frozen=True)
class Edit:
    """Shots in turn, with a cut every `period` seconds; `phase` of the first has passed at 0."""

    shots: list[Shot]
    period: float
    phase: float

    def __call__(self, seconds: float) -> Camera:
        return self.shots[int(seconds / self.period + self.phase) % len(self.shots)](seconds)


def pixel_angle(fov_y: float) -> float:
    """Radians, in the middle of a picture of `ROWS` rows."""
    return 2 * math.tan(math.radians(fov_y) / 2) / ROWS


def _halting(turns: float) -> float:
    """A clock that eases to a halt for the last third of each turn. Its greatest slope is 1."""
    whole, part = divmod(turns, 1)
    eased = min(1.5 * part, 1)
    return (whole + eased * eased * (3 - 2 * eased)) / 2.25
