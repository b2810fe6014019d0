"""How much light the pigment under a plastic's coat returns.

Light enters the coat, is scattered by the pigment, and is partly reflected back down before it
leaves. Our diffuse lobe has no such model, so the pigment's colour is changed to return as much.
"""

import functools
import math

import torch
from torch import Tensor

from stillray.render.shading.bsdf.fresnel import dielectric

_VIEWS, _SLOPES, _AZIMUTHS = 48, 32, 12


@functools.lru_cache(maxsize=1024)
def coat_shares(ior: float, alpha: float) -> tuple[float, float]:
    """`escaping` and `trapped` for a GGX coat: the albedo is c * escaping / (1 - c * trapped).

    They add up to 1 for a smooth coat. A rough one loses what its facets shadow.
    """
    reflected, entering = _diffuse_shares(ior, alpha)
    trapped, _ = _diffuse_shares(1 / ior, alpha)
    # Our own diffuse lobe is already dimmed by what the coat reflects.
    return entering * entering / (ior * ior * max(1 - reflected, 1e-6)), trapped


def _diffuse_shares(ratio: float, alpha: float) -> tuple[float, float]:
    """What one meeting with the facets reflects and transmits of light from all directions."""
    cosine = _midpoints(_VIEWS).sqrt()[:, None, None]
    share = _midpoints(_SLOPES)[:, None]
    tilt = (alpha * (share / (1 - share)).sqrt()).atan()
    sideways = tilt.sin() * (math.pi * _midpoints(_AZIMUTHS)).cos()
    facing = ((1 - cosine**2).sqrt() * sideways + cosine * tilt.cos()).clamp(min=1e-9)
    seen = facing / tilt.cos()
    seen = seen / seen.sum(dim=(1, 2), keepdim=True) / _VIEWS
    reflectance, refracted = dielectric(facing, torch.tensor(ratio))
    upward = 2 * facing * tilt.cos() - cosine
    downward = cosine / ratio + (refracted - facing / ratio) * tilt.cos()
    return (
        float((seen * reflectance * _unshadowed(upward, alpha)).sum()),
        float((seen * (1 - reflectance) * _unshadowed(downward, alpha)).sum()),
    )


def _unshadowed(cosine: Tensor, alpha: float) -> Tensor:
    """Smith's term for a direction that leaves the surface; 0 for one that does not."""
    cosine = cosine.clamp(1e-9, 1)
    return 2 * cosine / (cosine + (alpha**2 + (1 - alpha**2) * cosine**2).sqrt())


def _midpoints(count: int) -> Tensor:
    return (torch.arange(count, dtype=torch.float64) + 0.5) / count
