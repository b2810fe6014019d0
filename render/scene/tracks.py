"""Keyframe tracks, interpolated as glTF does, and all of a rig's at once."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from stillray.errors import ArgumentError
from stillray.render.checks import check_choice

PATHS = ("translation", "rotation", "scale", "weights")
INTERPOLATIONS = ("STEP", "LINEAR", "CUBICSPLINE")
LANE = 4
"""Tracks are cut into lanes of this many numbers, so that one array holds them all."""


@dataclass(eq=False)
class Track:
    """Keys of one property of one node. Before the first and after the last, that key holds.

    Attributes:
        node: an index into the rig's nodes.
        path: "translation", "rotation" (x, y, z, w), "scale", or the morph targets' "weights".
        times: `[K]`, seconds, never falling. Two equal ones make a jump.
        values: `[K, C]`, or for "CUBICSPLINE" `[K, 3, C]`: the slope a second into each key, its
            value, and the slope out of it. Any array of those numbers in that order will do.
        interpolation: "STEP", "LINEAR" or "CUBICSPLINE". Linear rotations take the shorter arc at
            an even pace.
    """

    node: int
    path: str
    times: Any
    values: Any
    _: KW_ONLY
    interpolation: str = "LINEAR"

    def __post_init__(self) -> None:
        check_choice("a track's path", self.path, PATHS)
        check_choice("a track's interpolation", self.interpolation, INTERPOLATIONS)
        label = f"the {self.path} track"
        self.times = finite_array(f"{label}'s times", self.times).ravel()
        if len(self.times) == 0 or (np.diff(self.times) < 0).any():
            raise ArgumentError(f"{label} needs one or more times, in rising order")
        values = finite_array(f"{label}'s values", self.values)
        keys = (len(self.times), 3) if self.interpolation == "CUBICSPLINE" else (len(self.times),)
        if values.size == 0 or values.size % np.prod(keys):
            raise ArgumentError(f"{label} has {values.size} numbers for {len(self.times)} times")
        self.values = values.reshape(*keys, -1)
        if self.path == "rotation" and not self.points.any(axis=1).all():
            raise ArgumentError(f"{label} has a key of zero, which is no rotation")

    @property
    def points(self) -> np.ndarray:
        """`[K, C]`, the values without their slopes."""
        return self.values[:, 1] if self.values.ndim == 3 else self.values

    @property
    def varies(self) -> bool:
        """Whether the value ever changes. Exporters often key what stands still."""
        sloped = self.values.ndim == 3 and self.values[:, ::2].any()
        return bool(sloped or (self.points != self.points[0]).any())


class Lanes:
    """Tracks in flat arrays, so that a moment costs the same few calls however many there are."""

    def __init__(self, tracks: Sequence[Track]) -> None:
        lanes = [(track, keys) for track in tracks for keys in _lanes_of(track)]
        counts = np.array([len(keys) for _, keys in lanes])
        self._keys = np.concatenate([keys for _, keys in lanes])
        self._times = np.concatenate([track.times for track, _ in lanes])
        self._arcs = np.concatenate([_arcs(track, keys[:, 1]) for track, keys in lanes])
        self._first, self._last = counts.cumsum() - counts, counts.cumsum() - 1
        self._glides = np.array([track.interpolation != "STEP" for track, _ in lanes])
        self._cubic = np.array([track.interpolation == "CUBICSPLINE" for track, _ in lanes])
        # Whole numbers that order keys by lane and then by time, for one search of all lanes.
        self._moments, ranks = np.unique(self._times, return_inverse=True)
        self._bases = np.arange(len(lanes)) * len(self._moments)
        self._codes = self._bases.repeat(counts) + ranks

    def at(self, seconds: float) -> np.ndarray:
        """`[lanes, 4]`, in the tracks' order. Rotations need not be of unit length."""
        # Files round times to float32, which must not put a key after the frame that it is for.
        passed = self._moments.searchsorted(seconds * (1 + 2.0**-23), "right")
        coming = self._codes.searchsorted(self._bases + passed)
        start, end = np.maximum(coming - 1, self._first), np.minimum(coming, self._last)
        span = self._times[end] - self._times[start]
        share = np.zeros_like(span)
        np.divide(seconds - self._times[start], span, out=share, where=self._glides & (span > 0))
        shares = np.stack([1 - share, share])
        # sin(share * arc) / sin(arc), which is the share itself along a straight line.
        arc = self._arcs[start]
        ends = np.sin(shares * arc) / np.sin(arc)
        ends = np.where(self._cubic, shares * shares * (3 - 2 * shares), ends)[..., None]
        slopes = (shares * (shares[0] * share * span))[..., None]
        before, after = self._keys[start], self._keys[end]
        along = slopes[0] * before[:, 2] - slopes[1] * after[:, 0]
        return ends[0] * before[:, 1] + ends[1] * after[:, 1] + along


def finite_array(name: str, value: Any, shape: tuple[int, ...] | None = None) -> np.ndarray:
    """A float64 copy of finite numbers, in this shape if one is given."""
    array = np.array(value, dtype=np.float64)
    if not np.isfinite(array).all():
        raise ArgumentError(f"{name} holds a NaN or an infinity")
    if shape is not None and array.shape != shape:
        raise ArgumentError(f"{name} must have shape {list(shape)}, not {list(array.shape)}")
    return array


def unit(vectors: np.ndarray) -> np.ndarray:
    """`[..., C]` at length 1; zero stays zero."""
    return vectors / np.maximum(np.sqrt((vectors * vectors).sum(-1, keepdims=True)), 1e-300)


def _lanes_of(track: Track) -> list[np.ndarray]:
    """For each lane, `[K, 3, 4]`: the slope in, the value and the slope out."""
    count, width = track.points.shape
    keys = np.zeros((count, 3, -(-width // LANE) * LANE))
    if track.values.ndim == 3:
        keys[..., :width] = track.values
    elif track.path == "rotation":
        # q and -q are one rotation; each key takes the sign that is nearer the one before.
        points = unit(track.points)
        turns = np.where((points[1:] * points[:-1]).sum(axis=1) < 0, -1, 1)
        keys[:, 1] = points * np.append(1, turns).cumprod()[:, None]
    else:
        keys[:, 1, :width] = track.points
    return np.split(keys, keys.shape[2] // LANE, axis=2)


def _arcs(track: Track, points: np.ndarray) -> np.ndarray:
    """`[K]`, radians from each key to the next; all but 0 unless the track follows a sphere."""
    arcs = np.zeros(len(points))
    if (track.path, track.interpolation) == ("rotation", "LINEAR"):
        arcs[:-1] = 2 * np.arcsin(np.linalg.norm(np.diff(points, axis=0), axis=1) / 2)
    return np.maximum(arcs, 2.0**-40)
