"""Spectra as linear RGB."""

import numpy as np

_XYZ_TO_RGB = np.array(
    [
        [3.240479, -1.53715, -0.498535],
        [-0.969256, 1.875991, 0.041556],
        [0.055648, -0.204043, 1.057311],
    ]
)
_NANOMETRES = np.arange(360.0, 831.0)
# The CIE 1931 observer as sums of lopsided Gaussians (Wyman, Sloan and Shirley 2013):
# a height, a centre, and the widths below and above it.
_OBSERVER = (
    ((1.056, 599.8, 37.9, 31.0), (0.362, 442.0, 16.0, 26.7), (-0.065, 501.1, 20.4, 26.2)),
    ((0.821, 568.8, 46.9, 40.5), (0.286, 530.9, 16.3, 31.1)),
    ((1.217, 437.0, 11.8, 36.0), (0.681, 459.0, 26.0, 13.8)),
)

FLAT_LIGHT = _XYZ_TO_RGB.sum(axis=1)
"""The colour of light that is 1 at every wavelength, which is pinker than RGB's white."""


def spectrum_color(spectrum: float | np.ndarray, is_light: bool) -> np.ndarray:
    """`[3]` from one value, or `[N, 2]` of nanometres and values. A flat reflectance is grey."""
    if isinstance(spectrum, float):
        return spectrum * (FLAT_LIGHT if is_light else np.ones(3))
    values = np.interp(_NANOMETRES, spectrum[:, 0], spectrum[:, 1], left=0, right=0)
    color = _XYZ_TO_RGB @ [np.average(values, weights=_curve(lobes)) for lobes in _OBSERVER]
    return (color if is_light else color / FLAT_LIGHT).clip(min=0)


def _curve(lobes: tuple[tuple[float, float, float, float], ...]) -> np.ndarray:
    heights, centres, below, above = np.array(lobes).T
    offsets = _NANOMETRES[:, None] - centres
    return np.exp(-0.5 * (offsets / np.where(offsets < 0, below, above)) ** 2) @ heights
