"""Detail textures: a fine grain over the base colour, in layers that fade in as the eye nears."""

from collections.abc import Callable

from torch import Tensor

from stillray.render.display.srgb import linear_to_srgb, srgb_to_linear
from stillray.render.records import map_tensors
from stillray.render.scene.units import UNITS_A_METRE
from stillray.render.shading.mipmaps import Footprint
from stillray.render.stage import stage
from stillray.render.vector import Vec3

_LAYERS = 3
_FINER = 4.223  # each layer than the last, and as much nearer
_BEGINS, _WHOLE = 380 / UNITS_A_METRE, 107 / UNITS_A_METRE  # the first, in metres from the eye


def detail_factor(
    texture: Tensor,
    footprint: Footprint,
    from_eye: Tensor,
    read: Callable[[Tensor, Footprint], Vec3],
) -> Vec3:
    """The factor on the displayed colour of hits so many metres from the eye.

    `texture` `[N]` is -1 where there is none, and `read` filters textures over footprints.
    """
    fades, texels = [], []
    for layer in range(_LAYERS):
        fade, shown, finer = _layer(texture, footprint, from_eye, _FINER**layer)
        fades.append(fade)
        texels.append(read(shown, finer))
    return _product(fades, texels)


def detailed(color: Vec3, factor: Vec3) -> Vec3:
    """A linear colour whose displayed value is multiplied by `factor`."""
    return map_tensors(lambda own, by: srgb_to_linear(linear_to_srgb(own) * by), color, factor)


@stage
def _layer(
    texture: Tensor, footprint: Footprint, from_eye: Tensor, scale: float
) -> tuple[Tensor, Tensor, Footprint]:
    """How much of a layer shows, and what to read for it: nothing where none does."""
    fade = ((_BEGINS - from_eye * scale) / (_BEGINS - _WHOLE)).clamp(0, 1) * (texture >= 0)
    return fade, texture.where(fade > 0, -1), map_tensors(lambda part: part * scale, footprint)


@stage
def _product(fades: list[Tensor], texels: list[Vec3]) -> Vec3:
    """Of each layer twice its texel, faded to mid grey."""
    factor = Vec3.full(fades[0], 1.0)
    for fade, texel in zip(fades, texels):
        factor = factor * ((texel * 2 - 1) * fade + 1)
    return factor
