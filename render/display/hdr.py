"""An HDR display: the neutral curve with more headroom, and the signals that carry its light."""

from dataclasses import dataclass

import numpy as np
from torch import Tensor

from stillray.errors import ArgumentError
from stillray.render.checks import as_number, check_choice
from stillray.render.display.channels import check_rgb, mix, widened
from stillray.render.display.exposing import BRIGHTEST, exposed, unexposed
from stillray.render.display.pq import PQ_NITS, nits_to_pq, pq_to_nits
from stillray.render.display.shoulder import shoulder, shoulder_inverse
from stillray.render.display.tone import tone_curve

ENCODINGS = ("scrgb", "pq")
SCRGB_NITS = 80.0

_TO_REC_2020 = np.array(
    [
        [0.6274038959, 0.3292830384, 0.0433130657],
        [0.0690972894, 0.9195403951, 0.0113623156],
        [0.0163914389, 0.0880133079, 0.8955952532],
    ]
)
_FROM_REC_2020 = np.linalg.inv(_TO_REC_2020)


@dataclass(frozen=True)
class HdrDisplay:
    """A display that shows scene light of 1 near `paper_white` and levels off at `peak`, in nits.

    Its light is linear Rec. 709 in nits. Every method is differentiable, gives at least float32,
    and takes any shape, except that "pq" needs `[..., 3, H, W]`.
    """

    peak: float = 1000.0
    paper_white: float = 200.0

    def __post_init__(self) -> None:
        for name in ("peak", "paper_white"):
            nits = as_number(name, getattr(self, name))
            if not 1 <= nits <= PQ_NITS:
                raise ArgumentError(f"{name} must be between 1 and {PQ_NITS:g} nits, not {nits:g}")
            object.__setattr__(self, name, nits)
        if self.peak < self.paper_white:
            raise ArgumentError(
                f"peak must be at least paper_white, {self.paper_white:g} nits, not {self.peak:g}"
            )

    def __call__(self, image: Tensor, exposure: float | Tensor = 1.0) -> Tensor:
        """Nits in `0..peak` from linear light times `exposure`; proportional to it up to 0.8."""
        shown = shoulder(exposed(image, exposure), top=self.peak / self.paper_white)
        return (self.paper_white * shown).clamp(max=self.peak)

    def inverse(self, nits: Tensor, exposure: float | Tensor = 1.0) -> Tensor:
        """The linear light that shows as `nits`; finite at the peak and beyond."""
        shown = widened("nits", nits).clamp(0, self.peak) / self.paper_white
        return unexposed(shoulder_inverse(shown, top=self.peak / self.paper_white), exposure)

    def to_sdr(self, nits: Tensor) -> Tensor:
        """Display-linear 0..1, as the SDR neutral curve shows the same light."""
        return tone_curve("neutral")(self.inverse(nits))

    def encode(self, nits: Tensor, encoding: str) -> Tensor:
        """The signal, not rounded: "scrgb" is nits / 80, and "pq" is Rec. 2020 by ST 2084."""
        nits = _checked("nits", nits, encoding)
        if encoding == "scrgb":
            return nits / SCRGB_NITS
        return nits_to_pq(mix(_TO_REC_2020, nits.clamp(-BRIGHTEST, BRIGHTEST)))

    def decode(self, signal: Tensor, encoding: str) -> Tensor:
        """The nits of a signal. A colour outside Rec. 709 has a negative channel."""
        signal = _checked("signal", signal, encoding)
        if encoding == "scrgb":
            return signal * SCRGB_NITS
        return mix(_FROM_REC_2020, pq_to_nits(signal))


def _checked(name: str, values: Tensor, encoding: str) -> Tensor:
    check_choice("encoding", encoding, ENCODINGS)
    values = widened(name, values)
    if encoding == "pq":
        check_rgb(name, values, "the pq encoding")
    return values
