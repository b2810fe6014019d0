"""Morphing and skinning, in a few tensor operations for all the meshes that move."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, pad

from stillray.render.records import map_tensors
from stillray.render.scene.binding import Binding
from stillray.render.scene.drivers import Driver, Joints, count_all, drive, drivers_of
from stillray.render.scene.mesh import Mesh, attribute_of, handedness, transform

_TARGET_OF = {"vertices": "positions", "normals": "normals", "tangents": "tangents"}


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

    def joined(self, other: Bags, first_row: int) -> Bags:
        """These runs and then another's, whose table now starts at `first_row`."""
        starts = torch.cat([self.starts, other.starts + len(self.rows)])
        return Bags(starts, torch.cat([self.rows, other.rows + first_row]))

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
    drivers: list[Driver]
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
        drivers, firsts = drivers_of([mesh.motion for mesh in meshes])
        first_rows, first_weights = zip(*firsts)
        counts, rows, weights = zip(*map(_pulls, meshes, first_rows))
        morphs = _morphs(meshes, first_weights, list(rest))
        parts = Bags.of(counts, rows), torch.from_numpy(np.concatenate(weights)), morphs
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

    def joined(self, other: Deformer) -> Deformer:
        """One deformer of these vertices and then another's, so a crowd takes no more calls."""
        rest, before = join_attributes(self.rest, other.rest), count_all(self.drivers)
        morphs = None
        if self.morphs is not None or other.morphs is not None:
            own, more = self.morphs_for(list(rest)), other.morphs_for(list(rest))
            morphs = Morphs(
                own.bags.joined(more.bags, len(own.offsets)),
                torch.cat([own.offsets, more.offsets]),
                torch.cat([own.weight_of_entry, more.weight_of_entry + before.weights]),
            )
        pulls = self.pulls.joined(other.pulls, before.matrices)
        weights = torch.cat([self.pull_weights, other.pull_weights])
        sizes, drivers = self.sizes + other.sizes, self.drivers + other.drivers
        return Deformer(rest, sizes, drivers, pulls, weights, morphs)

    def morphs_for(self, keys: list[str]) -> Morphs:
        """Its morphs, which may be empty, with offsets for these attributes."""
        if self.morphs is None:
            none = self.pulls.rows[:0]
            bags = Bags(torch.zeros_like(self.pulls.starts), none)
            return Morphs(bags, self.pull_weights.new_zeros(0, 3 * len(keys)), none)
        own = dict(zip(self.rest, self.morphs.offsets.split(3, dim=1)))
        zeros = torch.zeros_like(own["vertices"])
        return replace(self.morphs, offsets=torch.cat([own.get(k, zeros) for k in keys], dim=1))

    def mirrored(self) -> list[bool]:
        """Whether each mesh, or most of it, is inside out at the first time that it is not flat."""
        rigs = [one.source.rig for one in self.drivers if isinstance(one.source, Joints)]
        votes, starts = np.zeros(len(self.sizes)), np.cumsum([0, *self.sizes[:-1]])
        for seconds in moments(max((rig.duration for rig in rigs), default=1.0)):
            sides = handedness(self._blend(seconds)[0].detach()).cpu().numpy()
            votes = np.where(votes == 0, np.add.reduceat(sides[:, 0], starts), votes)
            if votes.all():
                break
        return (votes < 0).tolist()

    def _blend(self, seconds: float) -> tuple[Tensor, Tensor]:
        """Each vertex's matrix `[K, 3, 4]`, and the morph weights."""
        matrices, weights = drive(self.drivers, seconds, self.pull_weights.device)
        return self.pulls.sums(matrices, self.pull_weights).view(-1, 3, 4), weights


def moments(duration: float) -> list[float]:
    """A few times from which to judge a whole animation."""
    return np.linspace(0, duration, 9).tolist()


def join_attributes(*parts: dict[str, Tensor]) -> dict[str, Tensor]:
    """Vertices and any normals and tangents, end to end, with zeros for a part that lacks one."""
    given = {key: value for part in parts for key, value in part.items()}
    return {
        key: torch.cat(
            [p.get(key, like.new_zeros(len(p["vertices"]), like.shape[1])) for p in parts]
        )
        for key, like in given.items()
    }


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
        weights.append(indices[np.nonzero(used)[1]])
    entries = sum(map(len, weights))
    if entries == 0:
        return None
    tables = (torch.from_numpy(np.concatenate(parts)) for parts in (offsets, weights))
    return Morphs(Bags.of(counts, [np.arange(entries)]), *tables)
