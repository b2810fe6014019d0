"""Denoisers: modules that map `(frame, history | None)` to `(image, history)`."""

from stillray.denoise.history import RelaxHistory
from stillray.denoise.relax import Relax
from stillray.denoise.reprojection import Surfaces, reproject

__all__ = ["Relax", "RelaxHistory", "Surfaces", "reproject"]
