"""How far each point was from an unknown camera a frame ago, from its motion and its depth."""

import torch
from torch import Tensor

from stillray.render.planes import geometric_mean

_MOST_SAMPLES_A_SIDE = 64
_REFITS = 3
_RIDGE = 1e-7  # a single plane does not tell a step from a turn


def previous_depth(now: Tensor, then: Tensor, depth: Tensor) -> Tensor:
    """`[B, 1, H, W]`, if most of the scene stood still. The sky's depth stays 0.

    A small turn E and a step t of the camera take the point z (x, y, 1) to z (I + E)(x, y, 1) + t,
    and E has no diagonal, whatever the lens. That is linear in nine unknowns, which are fitted
    with less weight each time on the pixels that disagree, as those of moving objects do.

    Args:
        now, then: `[B or 1, 2, H, W]`, each point's slopes (x, y) in this frame and the last.
    """
    found, typical = depth > 0, geometric_mean(depth.detach())
    x, y = now.expand_as(then).split(1, dim=1)
    with torch.no_grad():
        nearness = (typical / depth).clamp(max=100).where(found, 0.0)
        yaw, pitch, step = _fit(x, y, then, nearness, found)[:, 6:, None, None].split(1, dim=1)
    return (depth * (1 + yaw * x + pitch * y) + step * typical) * found


def _fit(x: Tensor, y: Tensor, then: Tensor, nearness: Tensor, found: Tensor) -> Tensor:
    """`[B, 9]`, the rows of E and t: three unknowns for x, three for y and three for depth."""
    stride = -(-max(x.shape[2:]) // _MOST_SAMPLES_A_SIDE)
    planes = torch.cat([x, y, then, nearness, found], dim=1)[:, :, ::stride, ::stride]
    x, y, last_x, last_y, near, counts = planes.flatten(2).double().unbind(1)
    one, zero = torch.ones_like(x), torch.zeros_like(x)
    rows = [
        [y, one, near, zero, zero, zero, -last_x * x, -last_x * y, -last_x * near],
        [zero, zero, zero, x, one, near, -last_y * x, -last_y * y, -last_y * near],
    ]
    system = torch.cat([torch.stack(row, dim=2) for row in rows], dim=1)
    flow = torch.cat([last_x - x, last_y - y], dim=1)[:, :, None]
    counts = counts.repeat(1, 2)[:, :, None] * (flow.abs() < 1)
    ridge = _RIDGE * system.shape[1] * torch.eye(9, dtype=x.dtype, device=x.device)
    weight = counts
    for _ in range(1 + _REFITS):
        weighted = (system * weight).mT
        unknowns = torch.linalg.solve_ex(weighted @ system + ridge, weighted @ flow).result
        miss = (system @ unknowns - flow).abs()
        usual = (miss * weight).sum(1, keepdim=True) / weight.sum(1, keepdim=True).clamp(min=1)
        weight = counts / (1 + (miss / (2 * usual + 1e-9)).square())
    return unknowns[:, :, 0].float()
