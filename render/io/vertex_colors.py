"""The vertex colours of OBJ and PLY files."""

import numpy as np
import torch

from stillray.render.display.srgb import srgb_to_linear
from stillray.render.io.contents import Contents
from stillray.render.scene.mesh import Mesh

_BRIGHTEST = 2  # floats above this are taken to run to 255


def fractions(stored: np.ndarray) -> np.ndarray:
    """Colour values with 1 for white."""
    if stored.dtype.kind == "f" and stored.max() <= _BRIGHTEST:
        return stored
    return stored / (65535 if stored.dtype == np.uint16 and stored.max() > 255 else 255)


def linear_colors(stored: np.ndarray) -> np.ndarray:
    """sRGB values as linear light."""
    return srgb_to_linear(torch.from_numpy(fractions(stored))).numpy()


def settle_colors(mesh: Mesh, contents: Contents) -> None:
    """Take the colours from a mesh that has a texture: a scan's are a coarse copy of that."""
    if mesh.colors is not None and "base_color" in mesh.material.textures:
        if (mesh.colors != 1).any():
            contents.note("vertex colours are left out where a texture gives the colour")
        mesh.colors = None
