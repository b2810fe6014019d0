"""Metering a scene, and noticing a picture that needed it."""

from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d

from stillray.errors import warn
from stillray.render import Camera, PathTracer, Scene
from stillray.render.display.luminance import luminance

_MIDDLE_GREY = 0.18
_NEARLY_BLACK, _NEARLY_WHITE = 0.01, 2.0
_METER_HEIGHT, _METER_SPP, _PATCHES = 48, 16, 16


def meter(scene: Scene, camera: Camera, tracer: PathTracer, aspect: float) -> float:
    """The exposure that shows this view's typical luminance as middle grey; 1 if it is black."""
    width = max(round(_METER_HEIGHT * aspect), 1)
    color = tracer(scene, camera, width=width, height=_METER_HEIGHT, spp=_METER_SPP).color
    return exposure_of(color)


def exposure_of(color: Tensor) -> float:
    """That exposure for a linear picture `[B, 3, H, W]`."""
    level = _typical_luminance(color)
    return float(f"{_MIDDLE_GREY / level:.3g}") if level else 1.0


def warn_if_badly_exposed(color: Tensor, exposure: float) -> None:
    """Hint at a cure if linear `[B, 3, H, W]` would show nearly black or nearly white."""
    level = _typical_luminance(color)
    if not level:
        warn("the picture is black: check the camera, the environment and tracer.bounces")
    elif not _NEARLY_BLACK < level * exposure < _NEARLY_WHITE:
        look = "black" if level * exposure < _MIDDLE_GREY else "white"
        better = _MIDDLE_GREY / level
        warn(f"the picture is nearly {look}: try exposure={better:.2g} or exposure=auto")


def _typical_luminance(color: Tensor) -> float:
    """The median over patches that get any light, so that lamps and voids do not sway it."""
    patches = luminance(adaptive_avg_pool2d(color.detach(), _PATCHES))
    lit = patches[patches > 0]
    return float(lit.median()) if len(lit) else 0.0
