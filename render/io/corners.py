"""From the corners of OBJ's and PLY's polygons to a mesh's vertices."""

from collections.abc import Iterator

import numpy as np


def weld(corners: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows `[V]` of the distinct `corners` `[N, K]`, and every row's place `[N]` in those."""
    order = np.lexsort(corners.T[::-1])  # np.unique along an axis is many times slower
    ordered = corners[order]
    is_new = np.concatenate([[True], (ordered[1:] != ordered[:-1]).any(axis=1)])
    indices = np.empty(len(corners), np.int64)
    indices[order] = np.cumsum(is_new) - 1
    return order[is_new], indices


def rows_by_label(labels: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Each distinct one of `labels` `[N]`, in order of first use, with the rows that have it."""
    order = np.argsort(labels, kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(labels[order])) + 1)
    for rows in sorted(groups, key=lambda rows: rows[0]):
        yield int(labels[rows[0]]), rows


def flip_v(uvs: np.ndarray) -> np.ndarray:
    """UVs `[N, 2]` with v = 0 at an image's bottom, as a scene's, which have it at the top."""
    return uvs * (1, -1) + (0, 1)


def unit(vectors: np.ndarray) -> np.ndarray:
    """`[N, 3]` at unit length; zero stays zero."""
    lengths = np.hypot.reduce(vectors, axis=1, keepdims=True)  # squares would overflow
    return vectors / np.where(lengths > 0, lengths, 1)
