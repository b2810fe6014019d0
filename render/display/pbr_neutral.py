"""The Khronos PBR Neutral tone mapper, over `[..., 3, H, W]`."""

from torch import Tensor

from stillray.render.display.shoulder import shoulder, shoulder_inverse

_FRESNEL = 0.04  # what a dielectric reflects head-on, which the curve takes off
_KNEE = 0.8 - _FRESNEL
_DESATURATION = 0.15
_STRAIGHT_BELOW = 1e-9  # bounds the square root's slope at 0, to what float16 holds


def pbr_neutral(light: Tensor) -> Tensor:
    toe = light.amin(-3, keepdim=True).clamp(max=2 * _FRESNEL)
    color = light - toe + toe.square() / (4 * _FRESNEL)
    peak = color.amax(-3, keepdim=True).clamp(min=_KNEE)
    shown_peak = shoulder(peak, _KNEE)
    return (color * (shown_peak / peak)).lerp(shown_peak, 1 - 1 / _dilution(peak, shown_peak))


def pbr_neutral_inverse(display: Tensor) -> Tensor:
    shown_peak = display.amax(-3, keepdim=True).clamp(min=_KNEE)
    peak = shoulder_inverse(shown_peak, _KNEE)
    undiluted = display + (display - shown_peak) * (_dilution(peak, shown_peak) - 1)
    color = undiluted.clamp(min=0) * (peak / shown_peak)
    toe = color.amin(-3, keepdim=True).clamp(max=_FRESNEL)
    return color - toe + toe * (4 * _FRESNEL / toe.clamp(min=_STRAIGHT_BELOW)).sqrt()


def _dilution(peak: Tensor, shown_peak: Tensor) -> Tensor:
    """By what factor a compressed colour comes nearer to white: the specification's 1 / g."""
    return _DESATURATION * (peak - shown_peak) + 1
