"""Scoring a denoiser on clips that it is not trained on."""

import statistics
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from stillray.datasets import Clip
from stillray.datasets.augmentation import relit
from stillray.experiments import metrics
from stillray.experiments.denoisers import denoise
from stillray.render.completion import completed

_MOST_SHOWN = 8  # clips


@torch.no_grad()
def validate(denoiser: nn.Module, clips: Sequence[Clip]) -> tuple[dict[str, float], Tensor]:
    """Mean scores over all frames, and a picture `[3, H, W]` in sRGB of the last ones.

    It has a column for each clip, and rows of noisy, denoised and reference.
    """
    scores, columns = zip(*(_score(denoiser, clip) for clip in clips))
    means = {
        name: statistics.fmean(one[name] for one in scores if name in one)
        for name in dict.fromkeys(name for one in scores for name in one)
    }
    shown = columns[:_MOST_SHOWN]
    height = max(column.shape[1] for column in shown)
    return means, torch.cat([pad(one, (0, 1, 0, height - one.shape[1])) for one in shown], dim=2)


def _score(denoiser: nn.Module, clip: Clip) -> tuple[dict[str, float], Tensor]:
    frames, images, references, history = [], [], [], None
    for index in range(clip.frames):
        pair = relit(clip.take(0, None, slice(index, index + 1)), lambda x: x * clip.exposure)
        frames.append(completed(pair.noisy))
        image, history = denoise(type(denoiser).__name__, denoiser, frames[-1], history)
        images.append(image)
        assert pair.reference is not None
        references.append(pair.reference)
    noisy, image = torch.cat([frame.color for frame in frames]), torch.cat(images)
    reference = torch.cat(references)
    scores = {
        "noisy_psnr": metrics.psnr(noisy, reference),
        "psnr": metrics.psnr(image, reference),
        "energy": metrics.energy(image, reference),
    }
    if clip.frames > 1:
        scores["flicker"] = metrics.flicker(images, references, frames)
    shown = metrics.displayed(torch.stack([noisy[-1], image[-1]]), reference[-1], 1.0)
    column = torch.cat([*shown[0], shown[1][0]], dim=1)
    return {name: float(one) for name, one in scores.items() if one.isfinite()}, column
