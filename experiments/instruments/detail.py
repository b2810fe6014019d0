"""Splitting an error into blur, sparkle and what stays, and how much fine detail is kept."""

from dataclasses import dataclass

import kornia
import torch
from torch import Tensor

from stillray.denoise import reproject
from stillray.experiments.metrics import displayed
from stillray.render import Frame

LEAST_PIXELS = 200
"""In fewer, the fit would explain more than a few percent of any noise as blur."""

_DEVIATIONS = (0.5, 1.0, 2.0, 4.0, 8.0)  # pixels
_RIDGE = 1e-6


@dataclass(eq=False)
class Blurs:
    """A reference, and what each of K blurs adds to it on the display `[K, 3, H, W]`.

    The blurs are Gaussians in linear light: across, down, and both ways.
    """

    exposure: float
    reference: Tensor
    changes: Tensor

    @classmethod
    def of(cls, reference: Tensor, exposure: float) -> "Blurs":
        shapes = [shape for one in _DEVIATIONS for shape in ((one, 0.0), (0.0, one), (one, one))]
        blurred = torch.cat([gaussian(reference, *shape) for shape in shapes])
        blurred, shown = displayed(blurred, reference, exposure)
        return cls(exposure, reference, blurred - shown)

    def errors(self, images: Tensor) -> Tensor:
        """`[R, 3, H, W]` on the display, of linear repeats."""
        return torch.sub(*displayed(images, self.reference, self.exposure))


def split_error(
    errors: tuple[Tensor, Tensor],
    blurs: tuple[Blurs, Blurs],
    frames: tuple[Frame, Frame],
    masks: list[Tensor],
) -> list[dict[str, Tensor]]:
    """For each mask `[H, W]`, three mean squares `[R]` that add up to the second frame's.

    Each pair is of two consecutive frames. "blur" is the part that a filter of the reference
    explains, fitted in the mask. Of the rest, "steady" is what the last frame had too, along the
    motion, and "sparkle" is what it did not.
    """
    repeats = len(errors[0])
    past = torch.cat([errors[0], blurs[0].changes]).flatten(0, 1)[None]
    past, coverage = reproject(past, *frames)
    past = past.view(-1, *errors[0].shape[1:])
    parts = []
    for mask in masks:
        error, changes, old = (x[..., mask].flatten(1) for x in (errors[1], blurs[1].changes, past))
        gram = (changes.double() @ changes.double().T).cpu()
        gram += torch.eye(len(gram)) * (_RIDGE * gram.trace() + 1e-30)
        moments = (changes.double() @ error.double().T).cpu()
        weights = torch.linalg.solve(gram, moments).T.to(error.device)
        rest = error - weights @ changes.double()
        old_rest = old[:repeats] - weights @ old[repeats:].double()
        total, unexplained = error.double().square().mean(dim=1), rest.square().mean(dim=1)
        seen = (coverage[0, 0, mask] > 0).repeat(3)
        steady = (rest * old_rest)[:, seen].sum(dim=1) / seen.sum().clamp(min=1)
        steady = steady.relu().minimum(unexplained)
        blur = (total - unexplained).relu()
        parts.append({"blur": blur, "sparkle": unexplained - steady, "steady": steady})
    return parts


def finest_detail(shown: Tensor) -> Tensor:
    """What a Gaussian of one pixel's deviation takes from pictures `[B, 3, H, W]`."""
    return shown - gaussian(shown, 1.0, 1.0)


def detail_kept(detail: Tensor, halves: Tensor, mask: Tensor) -> Tensor:
    """`[R]`, the slope of the repeats' `finest_detail` on the reference's, in a mask `[H, W]`.

    The product of the two halves' details stands for the reference's square, without its noise.
    """
    first, second = halves[..., mask]
    return (detail[..., mask] * (first + second) / 2).sum(dim=(1, 2)) / (first * second).sum()


def gaussian(image: Tensor, across: float, down: float) -> Tensor:
    """`[B, C, H, W]` blurred by these deviations in pixels; 0 leaves that axis alone."""
    size = 2 * round(3 * down) + 1, 2 * round(3 * across) + 1
    deviations = down or 1.0, across or 1.0
    return kornia.filters.gaussian_blur2d(image, size, deviations, border_type="replicate")
