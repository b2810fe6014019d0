"""Vertex normals for meshes that bring none."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

_TINY = 1e-200  # below any squared length of float32 vertices


def smooth_normals(vertices: Tensor, faces: Tensor) -> Tensor:
    """Unit normals `[V, 3]`: the mean of the normals of `faces` `[F, 3]` round each vertex.

    Each counts by its angle there, so it matters little how polygons were cut into triangles.
    A vertex that touches no area gets zero, which means flat shading.
    """
    points, corners = vertices.double(), faces.long().T
    edges = [points[corners[(i + 1) % 3]] - points[corners[i]] for i in range(3)]
    across = torch.linalg.cross(edges[0], edges[1])
    area, facing = across.norm(dim=1), normalize(across, dim=1, eps=_TINY)
    sums = torch.zeros_like(points)
    for i in range(3):
        angle = torch.atan2(area, -(edges[i] * edges[i - 1]).sum(dim=1))
        sums.index_add_(0, corners[i], facing * angle[:, None])
    # Faces that lie back to back cancel, and leave only rounding.
    return (normalize(sums, dim=1) * (sums.norm(dim=1, keepdim=True) > 1e-9)).float()
