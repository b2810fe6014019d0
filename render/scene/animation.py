"""A scene's moving vertices as a function of time, in a few tensor operations for all of them."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, pad

from stillray.render.checks import as_floats
from stillray.render.records import map_tensors
from stillray.render.scene.binding import Binding, Skin
from stillray.render.scene.mesh import Mesh, attribute_of, handedness, joined, transform
from stillray.render.scene.rig import Rig

_TARGET_OF = {"vertices": "positions", "normals": "normals", "tangents": "tangents"}


def bind(mesh: Mesh, binding: Binding) -> Mesh:
    """A mesh, given in its own frame, for `Scene.build`: moving, or posed once in world space."""
    binding.check_fits(len(mesh.vertices))
    bound = copy.copy(mesh)
    bound.motion = binding
    if binding.moves:
        return bound
    if binding.skin is None and binding.targets is None:
        matrix = binding.rig.start.matrices[binding.node] @ binding.carriers.inverse_binds[0]
        return mesh.transformed(matrix)
    deformer = Deformer.of([bound], mesh.vertices.device)
    faces = mesh.faces.flip(1) if deformer.mirrored()[0] else mesh.faces
    return replace(mesh, faces=faces, **deformer.pose(0.0))


class Drivers:
    """The matrices and morph weights that moving meshes read, worked out on the host.

    The matrices are those of the meshes' own functions, and then each rig's joints'.
    """

    def __init__(self, motions: Sequence[Any]) -> None:
        self._functions: list[Callable[[float], Any]] = [m for m in motions if callable(m)]
        skins: dict[Rig, dict[Skin, None]] = {}
        for binding in motions:
            if isinstance(binding, Binding):
                skins.setdefault(binding.rig, {})[binding.carriers] = None
        self._rigs, first_joint, first_weight = [], {}, {}
        self._matrix_count, weights = len(self._functions), 0
        for rig, own in skins.items():
            first_weight[rig], weights = weights, weights + len(rig.start.weights)
            for skin in own:
                first_joint[rig, skin] = self._matrix_count
                self._matrix_count += len(skin.nodes)
            nodes = np.concatenate([skin.nodes for skin in own])
            self._rigs.append((rig, nodes, np.concatenate([skin.inverse_binds for skin in own])))
        functions = iter(range(len(self._functions)))
        self.firsts = [
            (next(functions), 0)
            if callable(one)
            else (first_joint[one.rig, one.carriers], first_weight[one.rig])
            for one in motions
        ]
        """For each motion, the row of its first matrix and the index of its rig's first weight."""

    def at(self, seconds: float, device: torch.device) -> tuple[Tensor, Tensor]:
        """Matrices `[M, 12]`, three rows each, and weights `[W]`. Rigs make one upload."""
        parts = [
            as_floats("a mesh's motion", function(seconds), (4, 4))[:3].flatten()
            for function in self._functions
        ]
        joints, weights = [], []
        for rig, nodes, inverse_binds in self._rigs:
            pose = rig.pose(seconds)
            joints.append((pose.matrices[nodes, :3] @ inverse_binds).ravel())
            weights.append(pose.weights)
        if self._rigs:
            parts.append(torch.from_numpy(np.concatenate(joints + weights, dtype=np.float32)))
        numbers, end = joined(parts, device), 12 * self._matrix_count
        return numbers[:end].view(-1, 12), numbers[end:]


@dataclass(eq=False)
class Bags:
    """For each of K vertices, a run of E entries that starts at `starts` `[K]`."""

    starts: Tensor
    rows: Tensor

    @staticmethod
    def of(counts: Sequence[np.ndarray], rows: Sequence[np.ndarray]) -> Bags:
        sizes = np.concatenate(counts)
        return Bags(
            torch.from_numpy(sizes.cumsum() - sizes), torch.from_numpy(np.concatenate(rows))
        )

    def sums(self, table: Tensor, weights: Tensor) -> Tensor:
        """`[K, C]`: the rows of `table` `[R, C]` that each run names, times `weights` `[E]`."""
        return embedding_bag(self.rows, table, self.starts, mode="sum", per_sample_weights=weights)


@dataclass(eq=False)
class Morphs:
    """The offsets `[E, 3 A]` of A attributes that are not zero, and each one's weight's index."""

    bags: Bags
    offsets: Tensor
    weight_of_entry: Tensor


@dataclass(eq=False)
class Deformer:
    """The K vertices of some moving meshes. A rigid one is a skin of one joint.

    Attributes:
        rest: their `vertices`, and any `normals` and `tangents`, in the meshes' own frames.
        sizes: each mesh's vertex count.
        pulls, pull_weights: each vertex's matrices, and their weights `[E]`.
    """

    rest: dict[str, Tensor]
    sizes: tuple[int, ...]
    drivers: Drivers
    pulls: Bags
    pull_weights: Tensor
    morphs: Morphs | None

    @staticmethod
    def of(meshes: Sequence[Mesh], device: torch.device) -> Deformer:
        """From one or more meshes that have a `motion`."""
        rest = {key: attribute_of(meshes, key, device) for key in _TARGET_OF}
        rest = {
            key: value
            for key, value in rest.items()
            if key == "vertices" or (value is not None and (value.requires_grad or value.any()))
        }
        drivers = Drivers([mesh.motion for mesh in meshes])
        first_rows, first_weights = zip(*drivers.firsts)
        counts, rows, weights = zip(*map(_pulls, meshes, first_rows))
        parts = Bags.of(counts, rows), torch.from_numpy(np.concatenate(weights))
        parts += (_morphs(meshes, first_weights, list(rest)),)
        sizes = tuple(len(mesh.vertices) for mesh in meshes)
        return Deformer(rest, sizes, drivers, *map_tensors(lambda t: t.to(device), parts))

    def pose(self, seconds: float) -> dict[str, Tensor]:
        """The attributes of `rest` in world space."""
        matrices, weights = self._blend(seconds)
        shape = dict(self.rest)
        if self.morphs is not None:
            own = weights.index_select(0, self.morphs.weight_of_entry)
            sums = self.morphs.bags.sums(self.morphs.offsets, own)
            for key, offsets in zip(self.rest, sums.split(3, dim=1)):
                shape[key] = shape[key] + (pad(offsets, (0, 1)) if key == "tangents" else offsets)
        return transform(matrices, **shape)

    def mirrored(self) -> list[bool]:
        """Whether each mesh, or most of it, is inside out at time 0."""
        votes = handedness(self._blend(0.0)[0].detach()).cpu().numpy()
        return [bool(own.sum() < 0) for own in np.split(votes, np.cumsum(self.sizes)[:-1])]

    def _blend(self, seconds: float) -> tuple[Tensor, Tensor]:
        """Each vertex's matrix `[K, 3, 4]`, and the morph weights."""
        matrices, weights = self.drivers.at(seconds, self.pull_weights.device)
        return self.pulls.sums(matrices, self.pull_weights).view(-1, 3, 4), weights


def _pulls(mesh: Mesh, first_row: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """How many matrices pull each vertex, and all their rows and weights."""
    count, influences = len(mesh.vertices), getattr(mesh.motion, "influences", None)
    if influences is None:
        return np.ones(count, np.int64), np.full(count, first_row), np.ones(count, np.float32)
    used = influences.weights > 0
    return used.sum(axis=1), influences.joints[used] + first_row, influences.weights[used]


def _morphs(meshes: Sequence[Mesh], first_weights: Sequence[int], keys: list[str]) -> Morphs | None:
    """The meshes' morph targets for these attributes, if they have any."""
    counts, offsets, weights = [], [], []
    for mesh, first in zip(meshes, first_weights):
        count, binding = len(mesh.vertices), mesh.motion
        if not isinstance(binding, Binding) or binding.targets is None:
            counts.append(np.zeros(count, np.int64))
            continue
        indices = binding.rig.weights_of(binding.node) + first
        table = np.zeros((count, len(indices), len(keys), 3), np.float32)
        for column, key in enumerate(keys):
            given, own = getattr(binding.targets, _TARGET_OF[key]), getattr(mesh, key)
            if given is not None and own is not None and (key == "vertices" or own.any()):
                table[:, :, column] = given.swapaxes(0, 1)
        used = table.any(axis=(2, 3))
        counts.append(used.sum(axis=1))
        offsets.append(table[used].reshape(-1, 3 * len(keys)))
        weights.append(indices[used.nonzero()[1]])
    entries = sum(map(len, weights))
    if entries == 0:
        return None
    tables = (torch.from_numpy(np.concatenate(parts)) for parts in (offsets, weights))
    return Morphs(Bags.of(counts, [np.arange(entries)]), *tables)


@dataclass(eq=False)
class Animation:
    """The moving vertices of a scene.

    Attributes:
        rows: `[K]`, their rows in `scene.vertices`, rising.
        least_vertices: one more than the last of those.
        posed: the deformer's pose at the scene's time, from which users' edits are told apart.
    """

    deformer: Deformer
    rows: Tensor
    least_vertices: int
    posed: dict[str, Tensor]

    def at(self, seconds: float) -> Animation:
        return replace(self, posed=self.deformer.pose(seconds))
