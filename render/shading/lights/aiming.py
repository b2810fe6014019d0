"""Which of a crowd of lights a mirrored ray tries.

No light sample finds what a mirror shows. Were its ray to try one light of many by their power,
each lamp in a puddle would be a rare and blinding spark.
"""

import math

import torch
from torch import Tensor
from torch.nn.functional import normalize

from stillray.render.rays.query import Rays
from stillray.render.shading.lights.punctual import Punctual

_PAIRS = 1 << 21  # of a ray and a light, at once
_WIDER, _ROUNDING = 1.02, 1e-5  # too many candidates cost noise, but too few would lose light


@torch.no_grad()
def aimed(punctual: Punctual, rays: Rays, spiked: Tensor, pick: Tensor) -> tuple[Tensor, Tensor]:
    """New `pick`s `[N]`, by which the `spiked` rays try one of the lights that they run through.

    The second result is the factor on what they find, which makes up for the changed chance.
    """
    choice, pick, factor = punctual.choice, pick.clone(), torch.ones_like(pick)
    table = punctual.table[: len(choice.edges) - 1]
    origins, directions = rays.origin.stack(), rays.direction.stack()
    spiked_rows = (spiked & (rays.reach > 0)).nonzero()[:, 0]
    for rows in spiked_rows.split(max(_PAIRS // len(table), 1)):
        running = _runs_through(table, origins[rows], directions[rows]).cumsum(dim=1)
        count = running[:, -1]
        item = (running <= (pick[rows] * count)[:, None]).sum(dim=1).clamp(max=len(table) - 1)
        pick[rows] = choice.edges[item] * 2.0**-choice.bits
        factor[rows] = count * choice.chance(item)
    return pick, factor


def _runs_through(table: Tensor, origins: Tensor, directions: Tensor) -> Tensor:
    """`[K, L]` bool: whether lines from `[K, 3]` along unit `[K, 3]` may meet each light."""
    size, is_sun = table[:, 9].clamp(min=0), table[:, 12] > 0
    radius = (size.clamp(max=179) * (math.pi / 360)).sin().where(is_sun, size)
    offsets = (-normalize(table[:, 3:6], dim=1)).where(
        is_sun[:, None], table[:, :3] - origins[:, None]
    )
    along = torch.linalg.vecdot(offsets, directions[:, None])
    aside = (offsets - directions[:, None] * along[..., None]).norm(dim=2)
    return (along > 0) & (radius > 0) & (aside < _WIDER * radius + _ROUNDING * along)
