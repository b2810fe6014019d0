"""The triangles of an OBJ file's statements."""

from dataclasses import dataclass

import numpy as np
import torch

from stillray.errors import FileError
from stillray.render.io.corners import flip_v, unit, weld
from stillray.render.io.normals import smooth_normals
from stillray.render.io.obj.statements import Setting, Statements
from stillray.render.io.obj.tables import TABLES
from stillray.render.io.polygons import triangulate
from stillray.render.io.vertex_colors import linear_colors
from stillray.render.scene.mesh import Mesh

_NO_SMOOTHING = ("", "0", "off")
_ONE_MORE_ROW = (0, 1), (0, 0)


@dataclass(eq=False)
class Geometry:
    """A file's tables, and the triangles that index them.

    Attributes:
        positions, normals, uvs: the last row of the latter two is zero, for corners with none.
        colors: linear RGB a position, or None.
        triangles: `[F, 3, 3]`, each corner's position, uv and normal.
        polygons: `[F]`, the number of each triangle's `f` statement.
    """

    positions: np.ndarray
    colors: np.ndarray | None
    normals: np.ndarray
    uvs: np.ndarray
    triangles: np.ndarray
    polygons: np.ndarray

    def by_triangle(self, setting: Setting) -> np.ndarray:
        """`[F]`: which of a setting's names holds at each triangle."""
        return setting.by_face(self.polygons[-1] + 1)[self.polygons]

    def mesh(self, name: str, rows: np.ndarray | slice = slice(None)) -> Mesh:
        """Some of the triangles, with a vertex for each distinct corner."""
        corners = self.triangles[rows].reshape(-1, 3)
        distinct, indices = weld(corners)
        position, uv, normal = corners[distinct].T
        return Mesh(
            self.positions[position],
            indices.reshape(-1, 3),
            normals=self.normals[normal],
            uvs=self.uvs[uv],
            colors=None if self.colors is None else self.colors[position],
            name=name,
        )


def read_geometry(statements: Statements) -> Geometry:
    """The faces as triangles."""
    if not statements.faces:
        is_cloud = statements.counts["v"] > 0
        raise FileError("it holds no triangles" + ", only points, lines or curves" * is_cloud)
    corners, sizes = map(np.concatenate, zip(*statements.faces))
    for keyword, highest in zip(TABLES, corners.max(axis=0)):
        if highest >= (count := statements.counts[keyword]):
            raise FileError(f"a face's {keyword} index, {highest + 1}, is out of range 1..{count}")
    positions, uvs, normals = (
        _columns(statements.rows[keyword], 0, width) for keyword, width in zip(TABLES, (3, 2, 3))
    )
    return Geometry(
        positions=positions,
        colors=_colors(statements.rows["v"]),
        normals=np.pad(unit(normals), _ONE_MORE_ROW),
        uvs=np.pad(flip_v(np.where(np.isnan(uvs), 0, uvs)), _ONE_MORE_ROW),
        triangles=corners[triangulate(positions, corners[:, 0], sizes)],
        polygons=np.repeat(np.arange(len(sizes)), sizes - 2),
    )


def smooth(geometry: Geometry, smoothing: Setting) -> None:
    """Give corners that have no normal one from their smoothing group, if they are in one."""
    is_smooth = np.array([name.lower() not in _NO_SMOOTHING for name in smoothing.names])
    groups, given = geometry.by_triangle(smoothing), geometry.triangles[..., 2]
    rows = np.flatnonzero(is_smooth[groups] & (given < 0).any(axis=1))
    if not len(rows):
        return
    corners = np.stack([geometry.triangles[rows, :, 0].ravel(), groups[rows].repeat(3)], axis=1)
    distinct, indices = weld(corners)
    vertices, faces = geometry.positions[corners[distinct, 0]], indices.reshape(-1, 3)
    normals = smooth_normals(torch.from_numpy(vertices), torch.from_numpy(faces)).numpy()
    given[rows] = np.where(given[rows] < 0, faces + len(geometry.normals) - 1, given[rows])
    geometry.normals = np.vstack([geometry.normals[:-1], normals, geometry.normals[-1:]])


def _columns(blocks: list[np.ndarray], start: int, stop: int) -> np.ndarray:
    """These columns of all the blocks' rows; NaN where a row lacks them."""
    table, row = np.full((sum(map(len, blocks)), stop - start), np.nan, np.float32), 0
    for block in blocks:
        part = block[:, start:stop]
        table[row : row + len(part), : part.shape[1]] = part
        row += len(part)
    return table


def _colors(blocks: list[np.ndarray]) -> np.ndarray | None:
    """Linear RGB `[V, 3]` if any `v` has a colour; white where one has none, or only a weight."""
    if all(block.shape[1] < 6 for block in blocks):
        return None
    colors = _columns(blocks, 3, 6)
    is_plain = np.isnan(colors[:, 2])
    colors[is_plain], colors[~is_plain] = 1, linear_colors(colors[~is_plain])
    return colors
