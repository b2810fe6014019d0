"""Denoisers: modules that map `(frame, history | None)` to `(image, history)`."""

from stillray.denoise.accumulate import Accumulate, AccumulateHistory
from stillray.denoise.oidn import Oidn, OidnHistory
from stillray.denoise.relax.module import Relax
from stillray.denoise.relax.temporal import RelaxHistory
from stillray.denoise.reprojection import Surfaces, reproject
from stillray.denoise.svgf import Svgf, SvgfHistory

__all__ = [
    "Accumulate",
    "AccumulateHistory",
    "Oidn",
    "OidnHistory",
    "Relax",
    "RelaxHistory",
    "Surfaces",
    "Svgf",
    "SvgfHistory",
    "reproject",
]
