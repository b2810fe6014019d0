"""Denoisers: modules that map `(frame, history | None)` to `(image, history)`."""

from stillray.denoise.accumulate import Accumulate, AccumulateHistory
from stillray.denoise.oidn import Oidn, OidnHistory
from stillray.denoise.relax.module import Relax
from stillray.denoise.relax.temporal import RelaxHistory
from stillray.denoise.reprojection import Surfaces, reproject
from stillray.denoise.resolve.history import ResolveHistory
from stillray.denoise.resolve.module import TemporalResolve
from stillray.denoise.svgf import Svgf, SvgfHistory

__all__ = [
    "Accumulate",
    "AccumulateHistory",
    "Oidn",
    "OidnHistory",
    "Relax",
    "RelaxHistory",
    "ResolveHistory",
    "Surfaces",
    "Svgf",
    "SvgfHistory",
    "TemporalResolve",
    "reproject",
]
