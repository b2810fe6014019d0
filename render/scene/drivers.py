"""The matrices and morph weights that moving meshes read, worked out on the host."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from stillray.render.checks import as_floats
from stillray.render.scene.binding import Binding, Skin
from stillray.render.scene.mesh import joined
from stillray.render.scene.rig import Rig


class Joints:
    """The joints of some skins on one rig, end to end."""

    def __init__(self, rig: Rig, skins: Sequence[Skin]) -> None:
        self.rig = rig
        self.nodes = np.concatenate([skin.nodes for skin in skins])
        self.inverse_binds = np.concatenate([skin.inverse_binds for skin in skins])


class Driver:
    """A rig's joints or a mesh's own function, held after `end` seconds and moved by `to_world`.

    It is no record, so that a scene's `to` leaves it on the host.
    """

    def __init__(
        self,
        source: Joints | Callable[[float], Any],
        end: float = math.inf,
        to_world: Tensor | None = None,
    ) -> None:
        self.source, self.end, self.to_world = source, end, to_world
        self.counts = Counts(1, 0)
        if isinstance(source, Joints):
            self.counts = Counts(len(source.nodes), len(source.rig.start.weights))

    @property
    def repeats(self) -> bool:
        """Whether a time always gives the same numbers, with no gradient. A function's may not."""
        learns = self.to_world is not None and self.to_world.requires_grad
        return isinstance(self.source, Joints) and not learns

    def at(self, seconds: float) -> tuple[Tensor, Tensor]:
        """Its matrices, three rows each, and its weights; both flat."""
        seconds, source, to_world = min(seconds, self.end), self.source, self.to_world
        if isinstance(source, Joints):
            pose = source.rig.pose(seconds)
            joints = pose.matrices[source.nodes] @ source.inverse_binds
            weights = torch.from_numpy(pose.weights.astype(np.float32))
            if self.repeats:  # all in numpy, whose calls cost far less
                rows = joints[:, :3] if to_world is None else to_world.numpy()[:3] @ joints
                return torch.from_numpy(rows.astype(np.float32).ravel()), weights
            matrices = torch.from_numpy(joints)
        else:
            affine = as_floats("a mesh's motion", source(seconds), (4, 4))[None, :3].double()
            matrices, weights = pad(affine, (0, 0, 0, 1)), torch.zeros(0)
            matrices[:, 3, 3] = 1
        if to_world is not None:
            matrices = to_world.to(matrices) @ matrices
        return matrices[:, :3].float().flatten(), weights

    def placed(self, to_world: Tensor | None, end: float) -> Driver:
        """This driver moved further by an affine `[4, 4]`, and held after `end` at the latest."""
        both = self.to_world
        if to_world is not None:
            to_world = to_world.to("cpu", torch.float64)
            both = to_world if both is None else to_world @ both
        return Driver(self.source, min(end, self.end), both)


class Counts(NamedTuple):
    """So many matrices and morph weights."""

    matrices: int
    weights: int


def count_all(drivers: Sequence[Driver]) -> Counts:
    """What the drivers give together."""
    return Counts(sum(d.counts.matrices for d in drivers), sum(d.counts.weights for d in drivers))


def drivers_of(motions: Sequence[Any]) -> tuple[list[Driver], list[Counts]]:
    """The drivers of meshes' motions, and what comes before each motion's own in `drive`."""
    drivers = [Driver(motion) for motion in motions if callable(motion)]
    functions = iter(range(len(drivers)))
    skins: dict[Rig, dict[Skin, None]] = {}
    for binding in motions:
        if isinstance(binding, Binding):
            skins.setdefault(binding.rig, {})[binding.carriers] = None
    before = {}
    for rig, own in skins.items():
        matrices, weights = count_all(drivers)
        for skin in own:
            before[rig, skin] = Counts(matrices, weights)
            matrices += len(skin.nodes)
        drivers.append(Driver(Joints(rig, list(own))))
    return drivers, [
        Counts(next(functions), 0) if callable(one) else before[one.rig, one.carriers]
        for one in motions
    ]


def drive(drivers: Sequence[Driver], seconds: float, device: torch.device) -> tuple[Tensor, Tensor]:
    """All matrices `[M, 12]` and weights `[W]`. Rigs make one upload between them."""
    matrices, weights = zip(*(driver.at(seconds) for driver in drivers))
    on_device = joined(matrices + weights, device).tensor_split([12 * count_all(drivers).matrices])
    return on_device[0].view(-1, 12), on_device[1]
