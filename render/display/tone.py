"""Tone curves: from linear light to display-linear 0..1, both in Rec. 709."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from torch import Tensor

from stillray.render.checks import check_choice
from stillray.render.display.aces import aces, aces_inverse
from stillray.render.display.agx import agx, agx_inverse
from stillray.render.display.channels import check_rgb, widened
from stillray.render.display.exposing import exposed, unexposed
from stillray.render.display.pbr_neutral import pbr_neutral, pbr_neutral_inverse
from stillray.render.display.shoulder import (
    below_one,
    reinhard,
    reinhard_inverse,
    shoulder,
    shoulder_inverse,
)


class _Formulas(NamedTuple):
    """`forward` takes finite light that is not negative, and `inverse` takes 0..1."""

    forward: Callable[[Tensor], Tensor]
    inverse: Callable[[Tensor], Tensor]
    mixes_channels: bool = False


CURVES: dict[str, _Formulas] = {
    "linear": _Formulas(lambda light: light, lambda display: display),
    "exponential": _Formulas(
        lambda light: -(-light).expm1(), lambda display: -(-below_one(display)).log1p()
    ),
    "reinhard": _Formulas(reinhard, reinhard_inverse),
    "neutral": _Formulas(shoulder, shoulder_inverse),
    "aces": _Formulas(aces, aces_inverse, mixes_channels=True),
    "pbr_neutral": _Formulas(pbr_neutral, pbr_neutral_inverse, mixes_channels=True),
    "agx": _Formulas(agx, agx_inverse, mixes_channels=True),
}


@dataclass(frozen=True)
class ToneCurve:
    """A differentiable tone curve. Get one from `tone_curve`."""

    name: str

    def __call__(self, image: Tensor, exposure: float | Tensor = 1.0) -> Tensor:
        """Display-linear 0..1 from linear light times `exposure`, in at least float32."""
        light = exposed(image, exposure)
        return self._formulas_for("image", light).forward(light).clamp(0, 1)

    def inverse(self, display: Tensor, exposure: float | Tensor = 1.0) -> Tensor:
        """The linear light that shows as `display`, finite and not negative.

        It undoes the curve wherever that did not clip, and 1 gives light that shows white.
        A colour too saturated for the curve to show gives light with a channel at 0.
        """
        display = widened("display", display).clamp(0, 1)
        return unexposed(self._formulas_for("display", display).inverse(display), exposure)

    def _formulas_for(self, argument: str, values: Tensor) -> _Formulas:
        formulas = CURVES[self.name]
        if formulas.mixes_channels:
            check_rgb(argument, values, f"the {self.name} curve")
        return formulas


def tone_curve(name: str) -> ToneCurve:
    """The curve `curve(image, exposure=1.0)` of this name. Its result is not yet sRGB-encoded.

    These work channel by channel, on any shape: "linear" clips at 1, "exponential" is
    1 - exp(-x), "reinhard" is x / (1 + x), and "neutral" is the identity up to 0.8, with a smooth
    shoulder above that tends to 1.

    These need `[..., 3, H, W]`: "aces" is Stephen Hill's fit, "pbr_neutral" is Khronos PBR Neutral,
    and "agx" is Troy Sobotka's original AgX Base.

    Negative light counts as 0. Each has `curve.inverse(display, exposure=1.0)`.
    """
    check_choice("tone_curve", name, CURVES)
    return ToneCurve(name)
