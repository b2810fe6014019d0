"""A hierarchy of nodes that keyframe tracks move. `binding.py` hangs things on it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from stillray.errors import ArgumentError
from stillray.render.scene.tracks import LANE, PATHS, Lanes, Track, finite_array, unit


@dataclass(eq=False, kw_only=True)
class Node:
    """A frame within its parent's: scaled, then rotated, then translated.

    Attributes:
        parent: an index into the rig's nodes, in any order; -1 for the world.
        rotation: a quaternion (x, y, z, w), of any length but 0.
        matrix: affine `[4, 4]`, acting on columns, in place of those three. No track may move it.
        weights: one for each morph target of the meshes on this node.
    """

    parent: int = -1
    translation: Any = (0.0, 0.0, 0.0)
    rotation: Any = (0.0, 0.0, 0.0, 1.0)
    scale: Any = (1.0, 1.0, 1.0)
    matrix: Any = None
    weights: Any = ()


@dataclass(eq=False, frozen=True)
class Pose:
    """A rig at one moment, in float64. Treat it as read-only.

    Attributes:
        matrices: `[N, 4, 4]`, from each node's frame to the world.
        weights: every node's morph weights, at `Rig.weights_of(node)`.
    """

    matrices: np.ndarray
    weights: np.ndarray


class Rig:
    """N nodes and the tracks that move them. Of two tracks of one property, the later counts.

    Bad numbers, indices and cycles raise an `ArgumentError`.

    Attributes:
        duration: seconds, the time of the last key; 0 without tracks.
        moves: `[N]` bool, whether a node's place in the world ever changes.
        morphs: `[N]` bool, whether its weights do.
        start: the pose at time 0.
    """

    def __init__(self, nodes: Sequence[Node], tracks: Sequence[Track] = ()) -> None:
        count = len(nodes)
        self.duration = max([0.0, *(float(track.times[-1]) for track in tracks)])
        self._widths = np.array([np.size(node.weights) for node in nodes], dtype=np.int64)
        self._weight_rows = np.append(0, -(-self._widths // LANE)).cumsum() + 3 * count
        self._state = self._rest_state(nodes)
        varying = self._fold_constants(nodes, tracks)
        self._lanes = Lanes(varying) if varying else None
        self._lane_rows = np.concatenate([np.arange(0), *map(self._rows_of, varying)])

        self.moves, self.morphs = np.zeros((2, count + 1), dtype=bool)  # the last is the world
        for track in varying:
            (self.morphs if track.path == "weights" else self.moves)[track.node] = True
        self._keyed = self.moves.nonzero()[0]
        parents = _parents(nodes)
        self._matrices = np.concatenate([self._local(self._state, np.arange(count)), [np.eye(4)]])
        for index, node in enumerate(nodes):
            if node.matrix is not None:
                self._matrices[index, :3] = finite_array("a node's matrix", node.matrix, (4, 4))[:3]
        self._settle_still_nodes(parents)
        self.moves, self.morphs = self.moves[:count], self.morphs[:count]
        self.start = self._evaluate(0.0)
        self._latest = 0.0, self.start

    def pose(self, seconds: float) -> Pose:
        """The rig at a time. Asking again for the same time is free."""
        latest = self._latest
        if latest[0] != seconds:
            latest = self._latest = seconds, self._evaluate(seconds)
        return latest[1]

    def weights_of(self, node: int) -> np.ndarray:
        """The indices of a node's morph weights in `Pose.weights`."""
        first = (self._weight_rows[node] - self._weight_rows[0]) * LANE
        return first + np.arange(self._widths[node])

    def check_nodes(self, name: str, nodes: Any) -> None:
        """Require one or more indices of nodes."""
        if np.any(np.less(nodes, 0)) or np.any(np.greater_equal(nodes, len(self._widths))):
            raise ArgumentError(f"{name} is outside the {len(self._widths)} nodes")

    def _evaluate(self, seconds: float) -> Pose:
        state, matrices = self._state.copy(), self._matrices.copy()
        if self._lanes is not None:
            state[self._lane_rows] = self._lanes.at(seconds)
        matrices[self._keyed] = self._local(state, self._keyed)
        for ancestors in self._leaps:
            matrices[self._moving] = matrices[ancestors] @ matrices[self._moving]
        return Pose(matrices[:-1], state[self._weight_rows[0] :].ravel())

    def _rest_state(self, nodes: Sequence[Node]) -> np.ndarray:
        """Lanes `[rows, 4]`: each node's translation, rotation and scale, and then all weights."""
        state = np.zeros((self._weight_rows[-1], LANE))
        for index, node in enumerate(nodes):
            for row, (path, width) in enumerate(zip(PATHS, (3, 4, 3)), start=3 * index):
                state[row, :width] = finite_array(f"a node's {path}", getattr(node, path), (width,))
            if not state[3 * index + 1].any():
                raise ArgumentError("a node's rotation is zero, which is no rotation")
            if self._widths[index]:
                weights = finite_array("a node's weights", node.weights).ravel()
                state[self._weight_rows[index] :].flat[: len(weights)] = weights
        return state

    def _fold_constants(self, nodes: Sequence[Node], tracks: Sequence[Track]) -> list[Track]:
        """Check the tracks, put those that never change into the state, and return the rest."""
        varying = []
        for (node, path), track in {(one.node, one.path): one for one in tracks}.items():
            self.check_nodes("a track's node", node)
            width = {"weights": self._widths[node], "rotation": 4}.get(path, 3)
            if track.points.shape[1] != width:
                raise ArgumentError(
                    f"a {path} track has {track.points.shape[1]} numbers a key, not {width}"
                )
            if path != "weights" and nodes[node].matrix is not None:
                raise ArgumentError(f"a node that is given by a matrix cannot have a {path} track")
            if track.varies:
                varying.append(track)
            else:
                self._state[self._rows_of(track)[0] :].flat[:width] = track.points[0]
        return varying

    def _rows_of(self, track: Track) -> np.ndarray:
        if track.path == "weights":
            return np.arange(*self._weight_rows[track.node : track.node + 2])
        return np.array([3 * track.node + PATHS.index(track.path)])

    def _settle_still_nodes(self, parents: np.ndarray) -> None:
        """Take still nodes to the world for good, and plan the products that the rest need."""
        world = self._matrices
        for ancestors in _leaps(parents):
            world, self.moves = world[ancestors] @ world, self.moves[ancestors] | self.moves
        self._matrices = np.where(self.moves[:, None, None], self._matrices, world)
        self._moving = self.moves.nonzero()[0]
        leaps = _leaps(np.where(self.moves, parents, len(parents) - 1))
        self._leaps = [ancestors[self._moving] for ancestors in leaps]

    @staticmethod
    def _local(state: np.ndarray, nodes: np.ndarray) -> np.ndarray:
        """`[len(nodes), 4, 4]`, from these nodes' frames to their parents'."""
        rotation = unit(state[3 * nodes + 1])
        cross = (rotation[:, :3] @ _CROSS).reshape(-1, 3, 3)
        turn = _IDENTITY + 2 * (rotation[:, 3, None, None] * cross + cross @ cross)
        matrices = np.zeros((len(nodes), 4, 4))
        matrices[:, :3, :3] = turn * state[3 * nodes + 2, None, :3]
        matrices[:, :3, 3], matrices[:, 3, 3] = state[3 * nodes, :3], 1
        return matrices


_IDENTITY = np.eye(3)
_CROSS = np.cross(_IDENTITY, _IDENTITY[:, None]).reshape(3, 9)  # v to the matrix of v x


def _parents(nodes: Sequence[Node]) -> np.ndarray:
    """`[N + 1]`, where N is the world, which is its own parent."""
    parents = np.array([*(node.parent for node in nodes), -1])
    if ((parents < -1) | (parents >= len(nodes))).any():
        raise ArgumentError(f"a node's parent is outside the {len(nodes)} nodes")
    return parents % len(parents)


def _leaps(parents: np.ndarray) -> list[np.ndarray]:
    """Each node's ancestor 1, 2, 4... generations up, so that depth d takes log d products."""
    leaps: list[np.ndarray] = []
    while (parents != len(parents) - 1).any():
        if len(leaps) > len(parents).bit_length():
            raise ArgumentError("the nodes form a cycle")
        leaps.append(parents)
        parents = parents[parents]
    return leaps
