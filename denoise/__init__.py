"""Denoisers: modules that map `(frame, history | None)` to `(image, history)`."""

from stillray.denoise.accumulate import Accumulate, AccumulateHistory
from stillray.denoise.neural.memory import NeuralHistory
from stillray.denoise.neural.module import NeuralDenoiser
from stillray.denoise.oidn import Oidn, OidnHistory
from stillray.denoise.relax.module import Relax
from stillray.denoise.relax.temporal import RelaxHistory
from stillray.denoise.reprojection import Surfaces, reproject
from stillray.denoise.resolve.history import ResolveHistory
from stillray.denoise.resolve.module import TemporalResolve
from stillray.denoise.svgf import Svgf, SvgfHistory
from stillray.denoise.unet import UNet
from stillray.denoise.weights import load_weights

__all__ = [
    "Accumulate",
    "AccumulateHistory",
    "NeuralDenoiser",
    "NeuralHistory",
    "Oidn",
    "OidnHistory",
    "Relax",
    "RelaxHistory",
    "ResolveHistory",
    "Surfaces",
    "Svgf",
    "SvgfHistory",
    "TemporalResolve",
    "UNet",
    "load_weights",
    "reproject",
]
