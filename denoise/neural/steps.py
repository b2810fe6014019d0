"""The neural denoiser in tensor code, which defines it: one frame's way through it."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from stillray.denoise.lobes import lighting_of, shaded
from stillray.denoise.neural.features import features_of
from stillray.denoise.neural.memory import (
    HIDDEN,
    NeuralHistory,
    accumulated,
    blank_history,
    recall,
    with_tags,
)
from stillray.denoise.neural.network import by_pixel
from stillray.denoise.neural.pyramid import FINE_LOGITS, filtered, padded
from stillray.denoise.reprojection import Surfaces
from stillray.render.frame import Frame
from stillray.render.records import map_tensors


def run_steps(
    frame: Frame,
    history: NeuralHistory | None,
    network: Callable[[Sequence[Tensor]], list[Tensor]],
    exact: bool,
) -> tuple[Tensor, NeuralHistory]:
    """The image and the new history. Only the network follows an autocast.

    Args:
        exact: give the whole gradient. Without, it leaves out the paths through the features and
            through the sharpening of the history, which cost much and teach little.
    """
    height, width = frame.color.shape[2:]
    frame = with_tags(frame)
    with torch.autocast(frame.color.device.type, enabled=False):
        samples = lighting_of(frame)
        past = recall(history or blank_history(frame), frame, samples, exact)
        features = features_of(frame, samples, past, exact)
    fine, *coarse = map(by_pixel, network(features))
    with torch.autocast(frame.color.device.type, enabled=False):
        logits, keep, hidden = fine.split([FINE_LOGITS, 1, HIDDEN], dim=2)
        memory = accumulated(past.memory, samples, keep[..., :height, :width].sigmoid())
        earlier = [padded(past.memory.output), padded(past.reflected)]
        output = filtered(padded(memory.mean), earlier, [logits, *coarse])[..., :height, :width]
        memory = replace(memory, output=output, hidden=hidden[..., :height, :width].tanh())
        kept = NeuralHistory(memory=memory, tagged=Surfaces.of(frame))
        return shaded(output, frame), map_tensors(Tensor.contiguous, kept)
