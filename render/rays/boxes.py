"""Boxes around triangles, with long slanted ones cut into several.

A box is `[..., 6]`: its low corner, then its high corner negated. The union of boxes is then their
minimum, and the empty box is all infinity.
"""

import torch
from torch import Tensor

_SPLIT_ROUNDS = 8
_SPLITS_A_ROUND = 0.08  # of the triangle count


def box_around(points: Tensor) -> Tensor:
    """The box of `[..., P, 3]`."""
    return torch.cat([points, -points], dim=-1).amin(dim=-2)


def box_size(boxes: Tensor) -> Tensor:
    """`[..., 3]`; 0 for an empty box."""
    return (-boxes[..., 3:] - boxes[..., :3]).clamp(min=0)


def half_area(boxes: Tensor) -> Tensor:
    """Half the surface area, to which the chance that a ray enters the box is proportional."""
    x, y, z = box_size(boxes).unbind(-1)
    return x * y + y * z + z * x


def split_triangles(corners: Tensor) -> tuple[Tensor, Tensor]:
    """Boxes `[R, 6]` that together cover triangles `[F, 3, 3]`, and each one's triangle `[R]`.

    Each round cuts the boxes whose two parts save the most area. Cuts lie on the coarsest planes of
    one grid, so that neighbours are cut alike (after Karras and Aila 2013).
    """
    boxes, owner = box_around(corners), torch.arange(len(corners), device=corners.device)
    # Rounding in a cut, or in the triangle test, must not carry a hit outside its box.
    slack = corners.abs().amax(dim=(1, 2)) * 2.0**-21
    scene = boxes.amin(dim=0)
    for _ in range(_SPLIT_ROUNDS):
        size = box_size(boxes)
        axis = size.argmax(dim=1, keepdim=True)
        plane = _coarsest_plane(boxes, axis, scene)
        below, above = (_clip(corners[owner], boxes, axis, plane, side) for side in (1, -1))
        saved = half_area(boxes) - half_area(below) - half_area(above)
        saved, rows = saved.topk(min(int(len(corners) * _SPLITS_A_ROUND) + 16, len(saved)))
        rows = rows[saved > 0.1 * half_area(boxes[rows])]
        rows = rows[(below[rows] + above[rows]).isfinite().all(dim=1)]
        boxes = torch.cat([boxes.index_copy(0, rows, below[rows]), above[rows]])
        owner = torch.cat([owner, owner[rows]])
    return boxes - slack[owner, None], owner


def _coarsest_plane(boxes: Tensor, axis: Tensor, scene: Tensor) -> Tensor:
    """`[R, 1]`: the coarsest plane of the scene's halving grid in the middle half of each box."""
    start, extent = scene[axis], box_size(scene).max().clamp(min=1e-30)
    low, high = boxes.gather(1, axis) - start, -boxes.gather(1, axis + 3) - start
    cell = extent * ((high - low) / (2 * extent)).clamp(min=1e-12).log2().floor().exp2()
    return start + ((low + high) / (2 * cell)).round() * cell


def _clip(corners: Tensor, boxes: Tensor, axis: Tensor, plane: Tensor, side: int) -> Tensor:
    """The part of each box around what of its triangle lies below (1) or above (-1) the plane."""
    height = side * (corners.gather(2, axis[:, None].expand(-1, 3, 1)) - plane[:, None])
    following, next_height = corners.roll(1, dims=1), height.roll(1, dims=1)
    crosses = (height <= 0) != (next_height <= 0)
    crossing = corners.lerp(following, height / (height - next_height).where(crosses, 1.0))
    points, kept = torch.cat([corners, crossing], dim=1), torch.cat([height <= 0, crosses], dim=1)
    return torch.cat([points, -points], dim=2).where(kept, torch.inf).amin(dim=1).maximum(boxes)
