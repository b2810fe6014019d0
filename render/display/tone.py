"""Tone curves: from linear light to display-linear 0..1, channel by channel."""

from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor

from stillray.render.checks import check_choice

_KNEE = 0.8
_WHITE = 1e8  # every curve is 1 here in float32; the cap keeps infinity from becoming NaN


def _reinhard(light: Tensor) -> Tensor:
    return light / (1 + light)


def _neutral(light: Tensor) -> Tensor:
    """The identity up to the knee, then Reinhard's curve scaled to leave it at slope 1."""
    headroom = 1 - _KNEE
    shoulder = _KNEE + headroom * _reinhard((light - _KNEE).clamp(min=0) / headroom)
    return light.where(light <= _KNEE, shoulder)


CURVES: dict[str, Callable[[Tensor], Tensor]] = {"neutral": _neutral, "reinhard": _reinhard}


@dataclass(frozen=True)
class ToneCurve:
    """A differentiable tone curve. Get one from `tone_curve`."""

    name: str

    def __call__(self, image: Tensor, exposure: float | Tensor = 1.0) -> Tensor:
        """Display-linear 0..1 from linear light of any shape, times `exposure`."""
        light = image if image.element_size() >= 4 else image.float()  # half precision overflows
        return CURVES[self.name]((light * exposure).clamp(0, _WHITE))


def tone_curve(name: str) -> ToneCurve:
    """The curve `curve(image, exposure=1.0)` of this name. Its result is not yet sRGB-encoded.

    "neutral" is the identity up to 0.8, with a smooth shoulder above that tends to 1.
    "reinhard" is x / (1 + x). Negative light shows black.
    """
    check_choice("tone_curve", name, CURVES)
    return ToneCurve(name)
