"""Metering a scene, and noticing a picture that needed it."""

from torch import Tensor

from stillray.errors import warn
from stillray.render import Camera, PathTracer, Scene
from stillray.render.display.metering import MIDDLE_GREY, exposure_of, typical_luminance

_NEARLY_BLACK, _NEARLY_WHITE = 0.01, 2.0
_METER_HEIGHT, _METER_SPP = 48, 16


def meter(scene: Scene, camera: Camera, tracer: PathTracer, aspect: float) -> float:
    """The exposure that shows this view's typical luminance as middle grey; 1 if it is black."""
    width = max(round(_METER_HEIGHT * aspect), 1)
    color = tracer(scene, camera, width=width, height=_METER_HEIGHT, spp=_METER_SPP).color
    return exposure_of(color)


def warn_if_badly_exposed(color: Tensor, exposure: float) -> None:
    """Hint at a cure if linear `[B, 3, H, W]` would show nearly black or nearly white."""
    level = typical_luminance(color)
    if not level:
        warn("the picture is black: check the camera, the environment and tracer.bounces")
    elif not _NEARLY_BLACK < level * exposure < _NEARLY_WHITE:
        look = "black" if level * exposure < MIDDLE_GREY else "white"
        better = MIDDLE_GREY / level
        warn(f"the picture is nearly {look}: try exposure={better:.2g} or exposure=auto")
