"""Structures derived from a scene's tensors, kept for as long as those hold the same values."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor

from stillray.render.records import map_tensors, tensors_of, wants_gradient
from stillray.render.scene.textures import Encoded

Built = TypeVar("Built")


class Cache:
    """One entry a name, checked by content, since `.data` and fused optimisers leave no trace.

    A copy or a pickle of a cache is empty.
    """

    def __init__(self) -> None:
        self._entries: dict[str, tuple[Any, list[Tensor], Any]] = {}

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Cache, ()

    def get(self, name: str, sources: Any, build: Callable[[], Built], key: Any = None) -> Built:
        """`build()`, or its last result if `key` and the tensors in `sources` are as they were.

        Nothing is kept of a result that a gradient may flow through.
        """
        tensors = tensors_of(sources)
        if wants_gradient(tensors):
            return build()
        entry = self._entries.pop(name, None)
        if entry is None or entry[0] != key or not _same(entry[1], tensors):
            del entry  # free the old structure before the new one takes its memory
            # Not inference tensors, since a later render may save these for backward.
            with torch.inference_mode(False), torch.no_grad():
                entry = key, map_tensors(torch.clone, tensors), build()
        self._entries[name] = entry
        return entry[2]

    def get_of_images(
        self, name: str, images: Sequence[Tensor | Encoded], build: Callable[[], Built], key: Any
    ) -> Built:
        """`get` for textures. Users cannot change an encoded one, so it is known by identity."""
        encoded = [one if isinstance(one, Encoded) else None for one in images]
        tensors = [one for one in images if isinstance(one, Tensor)]
        return self.get(name, tensors, build, [key, *encoded])


def _same(old: list[Tensor], new: list[Tensor]) -> bool:
    return len(old) == len(new) and all(
        a.device == b.device and a.dtype == b.dtype and torch.equal(a, b) for a, b in zip(old, new)
    )
