"""Writing an HDR display's signal in a form that viewers recognise."""

import OpenImageIO as oiio
from torch import Tensor

from stillray.render.checks import check_shape
from stillray.render.display.hdr import SCRGB_NITS
from stillray.render.io.files import PathLike
from stillray.render.io.images import write_pixels

_REC_709_XY = (0.64, 0.33, 0.30, 0.60, 0.15, 0.06, 0.3127, 0.3290)  # red, green, blue, white
_PQ_CICP = (9, 16, 0, 1)  # Rec. 2020 primaries, ST 2084, RGB, full range


def write_scrgb(path: PathLike, signal: Tensor) -> None:
    """Write scRGB `[3, H, W]` as a half-float EXR that states its primaries and its nits."""
    spec = _spec(signal, "half")
    spec.attribute("compression", "zip")
    spec.attribute("chromaticities", "float[8]", _REC_709_XY)
    spec.attribute("whiteLuminance", SCRGB_NITS)
    write_pixels(path, "openexr", spec, signal)


def write_pq(path: PathLike, signal: Tensor) -> None:
    """Write a PQ signal `[3, H, W]` as a 16-bit PNG with a cICP chunk. NaN shows black."""
    spec = _spec(signal, "uint16")
    spec.attribute("oiio:ColorSpace", "pq_rec2020_display")  # or it is also marked as sRGB
    spec.attribute("CICP", "int[4]", _PQ_CICP)
    write_pixels(path, "png", spec, signal.nan_to_num())


def _spec(signal: Tensor, kind: str) -> oiio.ImageSpec:
    check_shape("signal", signal, (3, "H", "W"))
    return oiio.ImageSpec(signal.shape[2], signal.shape[1], 3, kind)
