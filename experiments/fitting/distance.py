"""How far apart two surfaces are. A surface is its triangles' corners `[F, 3, 3]`."""

import torch
from scipy.spatial import KDTree
from torch import Tensor

from stillray.datasets.patterns import seeded

_POINTS = 2048
_MARKS_A_POINT = 8
_CANDIDATES = 8
_TINY = 1e-200


def surface_distance(first: Tensor, second: Tensor) -> float:
    """The mean distance from a point on either surface to the other one, in their unit."""
    first, second = first.detach().cpu().double(), second.detach().cpu().double()
    return (_one_way(first, second) + _one_way(second, first)) / 2


def points_on(surface: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Points `[count, 3]` spread evenly by area, the same each time, and their triangles."""
    areas = _normals(surface).norm(dim=-1).cumsum(0)
    shares = (torch.arange(count).to(areas) + 0.5) / count
    triangles = torch.searchsorted(areas, shares * areas[-1])
    weights = -torch.rand(count, 3, generator=seeded(0)).clamp(min=1e-9).log().to(surface)
    points = (surface[triangles] * weights[..., None]).sum(dim=1) / weights.sum(1, keepdim=True)
    return points, triangles


def _one_way(source: Tensor, target: Tensor) -> float:
    """Each point is measured exactly against the triangles that bear the marks nearest to it."""
    points, _ = points_on(source, _POINTS)
    marks, triangles = points_on(target, _MARKS_A_POINT * _POINTS)
    _, nearest = KDTree(marks.numpy()).query(points.numpy(), _CANDIDATES)
    candidates = target[triangles[torch.from_numpy(nearest)]]
    return float(_to_triangles(points[:, None], candidates).amin(dim=1).mean())


def _to_triangles(points: Tensor, corners: Tensor) -> Tensor:
    """`[...]` from points `[..., 3]` to triangles `[..., 3, 3]`."""
    edges, offsets = corners.roll(-1, -2) - corners, points[..., None, :] - corners
    along = (offsets * edges).sum(-1) / edges.square().sum(-1).clamp(min=_TINY)
    to_edges = (offsets - along.clamp(0, 1)[..., None] * edges).norm(dim=-1).amin(dim=-1)
    normals = _normals(corners)
    is_over = ((torch.linalg.cross(edges, offsets) * normals[..., None, :]).sum(-1) > 0).all(-1)
    height = (offsets[..., 0, :] * normals).sum(-1).abs() / normals.norm(dim=-1).clamp(min=_TINY)
    return height.where(is_over, to_edges)


def _normals(corners: Tensor) -> Tensor:
    """`[..., 3]`, twice as long as each triangle's area."""
    first, second, third = corners.unbind(-2)
    return torch.linalg.cross(second - first, third - first)
