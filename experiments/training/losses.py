"""The terms of the loss. Each scores exposed linear pictures `[B, 3, H, W]` as `[B]`.

References are noisy. `displayed` and `relative` weigh the linear error by something that a pixel's
own reference does not affect, so that this noise does not train a dark bias. `l1` has that bias;
so, a little, has `broad`, and `displayed` where references have fireflies. `energy` opposes it.
"""

from collections.abc import Callable, Mapping

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, huber_loss

from stillray.denoise.pixels import neighbor_sum
from stillray.denoise.reprojection import reproject
from stillray.experiments.metrics import RELMSE_FLOOR
from stillray.render import Frame

_PICTURE = (1, 2, 3)
_SQUARES = (4, 16)  # pixels a side


def displayed_error(image: Tensor, reference: Tensor) -> Tensor:
    """`[B, 3, H, W]`, about what a display shows of the error, as a share of its range."""
    around = neighbor_sum(reference) / neighbor_sum(torch.ones_like(reference)).clamp(min=1)
    return (image - reference) * _slope((image.detach() + around) / 2)


def displayed(image: Tensor, reference: Tensor) -> Tensor:
    """The root mean square of `displayed_error`, which follows PSNR."""
    return _root_mean_square(displayed_error(image, reference))


def broad(image: Tensor, reference: Tensor) -> Tensor:
    """The mean size of the displayed error over squares, where the eye sees blotches."""
    errors = []
    for side in _SQUARES:
        own, true = (avg_pool2d(one, side, ceil_mode=True) for one in (image, reference))
        errors.append(((own - true) * _slope((own.detach() + true) / 2)).abs().mean(_PICTURE))
    return torch.stack(errors).mean(dim=0)


def energy(image: Tensor, reference: Tensor) -> Tensor:
    """The share of the picture's light that was lost or gained."""
    own, true = image.mean(_PICTURE), reference.mean(_PICTURE)
    return 2 * (own - true).abs() / (own.detach().abs() + true + RELMSE_FLOOR)


def relative(image: Tensor, reference: Tensor) -> Tensor:
    """The mean squared error over the picture's own square, which carries no gradient."""
    return ((image - reference).square() / (image.detach().square() + RELMSE_FLOOR)).mean(_PICTURE)


def l1(image: Tensor, reference: Tensor) -> Tensor:
    """The mean absolute error of log(1 + light). It darkens unless the references are clean."""
    return (image.relu().log1p() - reference.log1p()).abs().mean(_PICTURE)


def flicker(error: Tensor, last_error: Tensor, frame: Frame, last_frame: Frame) -> Tensor:
    """The root mean square of the change in `displayed_error` along the motion."""
    moved, coverage = reproject(last_error, last_frame, frame)
    return _root_mean_square((error - moved) * (coverage > 0))


OF_ONE_FRAME: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    term.__name__: term for term in (displayed, broad, energy, relative, l1)
}
TERMS = (*OF_ONE_FRAME, "flicker")


def frame_terms(
    image: Tensor, reference: Tensor, weights: Mapping[str, float]
) -> tuple[dict[str, Tensor], Tensor]:
    """The batch's mean of each of these terms that needs one frame, and the `displayed_error`."""
    names = [name for name in weights if name in OF_ONE_FRAME]
    terms = {name: OF_ONE_FRAME[name](image, reference).mean() for name in names}
    return terms, displayed_error(image, reference)


def _slope(light: Tensor) -> Tensor:
    """Near that of a tone curve and sRGB, but never 0, so that highlights still count."""
    return 0.55 * ((light.relu() + 0.005) * (light.relu() + 1)).rsqrt()


def _root_mean_square(error: Tensor) -> Tensor:
    """Past the display's whole range an error counts linearly, or one firefly would rule a step."""
    squares = 2 * huber_loss(error, torch.zeros_like(error), reduction="none")
    return (squares.mean(_PICTURE) + 1e-8).sqrt()
