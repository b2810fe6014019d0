"""Noticing that an optimiser moves a tensor of which a scene holds only a copy."""

from typing import Any

import torch

from stillray.errors import warn
from stillray.render.records import tensors_of


class Originals:
    """The leaves that want a gradient among the parts that a scene was built from."""

    def __init__(self, parts: Any = ()) -> None:
        leaves = [t for t in tensors_of(parts) if t.requires_grad and t.is_leaf]
        self._pairs = [(leaf, leaf.detach().clone()) for leaf in leaves]

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Originals, ()

    def __add__(self, other: "Originals") -> "Originals":
        both = Originals()
        both._pairs = self._pairs + other._pairs
        return both

    def warn_if_changed(self) -> None:
        if not all(torch.equal(leaf, as_built) for leaf, as_built in self._pairs):
            warn(
                "a tensor given to Scene.build or Scene.merged has changed, but the scene holds "
                "its old value: build the scene each step, or optimise its own tensors, such as "
                "scene.vertices"
            )
