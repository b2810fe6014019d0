"""Noticing noise that a pixel filter has spread, which a denoiser would keep as detail."""

import torch
from torch import Tensor
from torch.nn.functional import max_pool2d

from stillray.errors import warn
from stillray.render.display.luminance import luminance
from stillray.render.foreign.geometry import sane
from stillray.render.frame import Frame

LEAST_AGREEMENT = 0.08
"""A box filter gives 0, a tent about 0.16, and Mitsuba's Gaussian about 0.24."""

WIDE_AGREEMENT = 0.35
"""More than a picture's detail gives. Below it, a filter is known by its short reach."""

_LEAST_NOISE = 0.01  # as a share of the light
_LEAST_NOISY_SHARE = 0.2
_FAR = 3  # pixels, beyond a filter's reach


@torch.no_grad()
def check_noise(frame: Frame) -> None:
    """Warn if neighbouring pixels share their noise. It waits for the device.

    It needs the albedo, without which a texture's grain is just like such noise.
    """
    if frame.albedo is None or min(frame.color.shape[2:]) <= 2 * _FAR:
        return
    light, albedo = luminance(sane(frame.color)).relu(), sane(frame.albedo)
    normal = torch.zeros_like(light) if frame.normal is None else sane(frame.normal)
    if _is_shared(light, albedo, normal) and _is_shared(light.mT, albedo.mT, normal.mT):
        warn(
            "the noise is correlated between pixels, so much of it will stay: render with a box "
            "filter (Mitsuba's rfilter), and neither resize nor denoise the picture first"
        )


def _is_shared(light: Tensor, albedo: Tensor, normal: Tensor) -> bool:
    """Whether a pixel that stands out from its column has a next one that does the same.

    Signs are compared, so that fireflies count as any pixel does. Edges and shading agree further
    along the row as well, which is taken off, and what the guides explain is left out.
    """
    bend = _relative_bend(light)
    explained = 2 * _widest(_relative_bend(albedo)) + _widest(normal.diff(n=2, dim=2))
    sign = bend.sign() * (bend.abs() > _LEAST_NOISE + explained)
    here, far = sign[..., :-_FAR], sign[..., _FAR:]
    count = float(here.abs().sum())
    if count < _LEAST_NOISY_SHARE * here.numel():
        return False
    first, second = (float((here * (sign[..., n : n - _FAR] - far)).sum()) / count for n in (1, 2))
    chance = 4 / count**0.5
    is_short = second < first / 4 + chance / 4
    return first > max(LEAST_AGREEMENT if is_short else WIDE_AGREEMENT, chance)


def _relative_bend(image: Tensor) -> Tensor:
    """The second difference down each column, over the level there."""
    level = (image[:, :, :-2] + image[:, :, 1:-1] + image[:, :, 2:]) / 3
    return image.diff(n=2, dim=2) / level.clamp(min=1e-30)


def _widest(bend: Tensor) -> Tensor:
    return max_pool2d(bend.abs().amax(dim=1, keepdim=True), 3, stride=1, padding=1)
