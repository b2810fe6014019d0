"""Noticing noise that a pixel filter has spread, which a denoiser would keep as detail."""

import torch
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d, max_pool2d

from stillray.errors import warn
from stillray.render.display.luminance import luminance
from stillray.render.foreign.geometry import sane
from stillray.render.frame import Frame

LEAST_AGREEMENT = 0.08
"""A box filter gives 0, a tent about 0.16, and Mitsuba's Gaussian about 0.24."""

_LEAST_NOISE = 0.01  # as a share of the light
_LEAST_NOISY_SHARE = 0.2
_FAR = 3  # pixels, beyond a filter's reach
_TILES = 4


@torch.no_grad()
def check_noise(frame: Frame) -> None:
    """Warn if neighbouring pixels share their noise. It waits for the device."""
    if min(frame.color.shape[2:]) < 8 * _TILES:
        return
    light = luminance(sane(frame.color)).relu()
    albedo = None if frame.albedo is None else sane(frame.albedo)
    normal = None if frame.normal is None else sane(frame.normal)
    turned = (None if one is None else one.mT for one in (albedo, normal))
    if _agrees_along_rows(light, albedo, normal) and _agrees_along_rows(light.mT, *turned):
        warn(
            "the noise is correlated between pixels, so much of it will stay: render with a box "
            "filter (Mitsuba's rfilter), and neither resize nor denoise the picture first"
        )


def _agrees_along_rows(light: Tensor, albedo: Tensor | None, normal: Tensor | None) -> bool:
    """Whether a pixel that stands out from its column has a next one that does the same.

    Signs are compared, so that fireflies count as any pixel does. Edges and shading agree further
    along the row as well, which is taken off, and what the guides explain is left out.
    """
    bend, floor = _relative_bend(light), torch.full_like(light[:, :, 2:], _LEAST_NOISE)
    if albedo is not None:
        floor = floor + 2 * _widest(_relative_bend(albedo))
    if normal is not None:
        floor = floor + _widest(normal.diff(n=2, dim=2))
    sign = bend.sign() * (bend.abs() > floor)
    here, near, far = sign[..., :-_FAR], sign[..., 1 : 1 - _FAR], sign[..., _FAR:]
    noisy = here.abs()
    agreement, count = here * (near - far), float(noisy.sum())
    if count < _LEAST_NOISY_SHARE * noisy.numel():
        return False
    if agreement.sum() / count < max(LEAST_AGREEMENT, 4 / count**0.5):
        return False
    if albedo is not None:
        return True
    # Nothing tells grain in a texture from noise, except that noise is everywhere.
    agreement, noisy, lit = (adaptive_avg_pool2d(x, _TILES) for x in (agreement, noisy, light))
    agrees = (noisy > _LEAST_NOISY_SHARE) & (agreement > LEAST_AGREEMENT / 2 * noisy)
    return bool(agrees.sum() >= 0.75 * (lit > 0).sum())


def _relative_bend(image: Tensor) -> Tensor:
    """The second difference down each column, over the level there."""
    level = (image[:, :, :-2] + image[:, :, 1:-1] + image[:, :, 2:]) / 3
    return image.diff(n=2, dim=2) / level.clamp(min=1e-30)


def _widest(bend: Tensor) -> Tensor:
    return max_pool2d(bend.abs().amax(dim=1, keepdim=True), 3, stride=1, padding=1)
