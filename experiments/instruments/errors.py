"""The usual metrics, and the user's own, in bins of pixels."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from stillray.errors import ArgumentError
from stillray.experiments import metrics
from stillray.experiments.failures import inside
from stillray.experiments.instruments.catalogue import Reading
from stillray.render.checks import as_tensor

LEVELS = 255
"""8-bit levels from black to white."""

USUAL = ("relmse", "psnr", "ssim", "flip", "energy")

_OF_SQUARES: dict[str, Callable[[Tensor], Tensor]] = {
    "psnr": lambda mean: -10 * mean.log10(),
    "rmse": lambda mean: LEVELS * mean.sqrt(),
}


class Bin(NamedTuple):
    """Some pixels, as a bool `[H, W]`, and their place on an axis."""

    name: str
    mask: Tensor
    at: float | None = None


def everything(like: Tensor, name: str = "all", at: float | None = None) -> Bin:
    """The bin of all the pixels of `[..., H, W]`."""
    return Bin(name, torch.ones(like.shape[-2:], dtype=torch.bool, device=like.device), at)


def errors_in(
    bins: Sequence[Bin],
    images: Tensor,
    reference: Tensor,
    exposure: float,
    names: Sequence[str] = USUAL,
    own: Mapping[str, Callable[[Tensor, Tensor], Any]] | None = None,
) -> Iterator[Reading]:
    """Readings of linear repeats `[R, 3, H, W]` against `[1, 3, H, W]`, in each bin with pixels.

    A metric that has no value a pixel, as `ssim`, is read only where a bin is the whole picture.
    """
    maps = {name: _own(name, metric, images, reference) for name, metric in (own or {}).items()}
    if "flip" in names:
        maps["flip"] = metrics.flip_map(images, reference, exposure)[:, 0]
    maps |= dict.fromkeys(_OF_SQUARES, _squares(images, reference, exposure))
    for one in bins:
        if not (pixels := int(one.mask.sum())):
            continue
        is_whole = pixels == one.mask.numel()
        for name in (*names, *(own or ())):
            if name in maps and maps[name].ndim == 3:
                values = _OF_SQUARES.get(name, Tensor.clone)(maps[name][:, one.mask].mean(dim=1))
            elif name in ("ssim", *maps) and not is_whole:
                continue
            elif name in maps:
                values = maps[name]
            else:
                some, theirs = (
                    x if is_whole else x[..., one.mask, None] for x in (images, reference)
                )
                values = torch.stack([metrics.METRICS[name](x, theirs, exposure) for x in some])
            yield Reading(one.name, name, values, pixels, one.at)


def _squares(images: Tensor, reference: Tensor, exposure: float) -> Tensor:
    """`[R, H, W]`, the displayed error's, made once since a profile has a hundred bins."""
    return torch.sub(*metrics.displayed(images, reference, exposure)).square().mean(dim=1)


def _own(name: str, metric: Callable[..., Any], images: Tensor, reference: Tensor) -> Tensor:
    """`[R]` or `[R, H, W]`, from a user's function of one image and its reference."""
    values = []
    for image in images:
        with inside(f"metric {name}"):
            value = metric(image[None].clone(), reference.clone())
        value = as_tensor(f"metric {name}", value).to(images.device, torch.float32)
        if value.shape[-2:] == images.shape[2:]:
            values.append(value.reshape(-1, *images.shape[2:]).mean(dim=0))
        elif value.numel() == 1:
            values.append(value.reshape(()))
        else:
            raise ArgumentError(
                f"metric {name} must return one number, or [1, C, H, W], not {list(value.shape)}"
            )
    return torch.stack(values)
