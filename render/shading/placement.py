"""From a mesh's sets of UVs to a texture's own, by each material's `TextureMapping`."""

from collections.abc import Sequence
from typing import TypeVar

import torch
from torch import Tensor

from stillray.render.scene.mapping import PLAIN, TextureMapping, current_matrix, slides
from stillray.render.vector import Vec3, gather, pad_rows

Coordinate = TypeVar("Coordinate", Tensor, Vec3)
Uv = tuple[Tensor, Tensor]


def placement_table(
    mappings: Sequence[TextureMapping], uv_sets: int, device: torch.device
) -> Tensor | None:
    """`[M, 10]`: u and then v as sums over (u0, v0, u1, v1, 1). None if each is (u0, v0) itself."""
    on_second = [bool(m.uv_set) and uv_sets > 1 for m in mappings]
    if not any(on_second) and all(m.matrix == PLAIN.matrix and not slides(m) for m in mappings):
        return None
    rows = [
        [(0, 0, a, b, c) if second else (a, b, 0, 0, c) for a, b, c in current_matrix(mapping)]
        for mapping, second in zip(mappings, on_second)
    ]
    return pad_rows(torch.tensor(rows, device=device).flatten(1))


class Placement:
    """The rows `[N]` of a `placement_table`. Its methods take one (u, v) for each set of UVs."""

    def __init__(self, table: Tensor | None, material: Tensor) -> None:
        self._columns = None if table is None else gather(table, material)

    def point(self, uvs: Sequence[Uv]) -> Uv:
        """The texture's UV."""
        u, v = self.change(uvs)
        return (u, v) if self._columns is None else (u + self._columns[4], v + self._columns[9])

    def change(
        self, changes: Sequence[tuple[Coordinate, Coordinate]]
    ) -> tuple[Coordinate, Coordinate]:
        """A difference, or a gradient, of the texture's UV."""
        if self._columns is None:
            return changes[0]
        parts = [part for pair in changes for part in pair]

        def total(factors: Sequence[Tensor]) -> Coordinate:
            terms = [part * factor for part, factor in zip(parts, factors)]
            return sum(terms[1:], terms[0])

        return total(self._columns[:4]), total(self._columns[5:9])
