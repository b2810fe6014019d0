"""A denoiser's loss over consecutive frames, as one module for DDP to wrap."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from stillray.datasets import Pair
from stillray.experiments.denoisers import check_result
from stillray.experiments.failures import inside
from stillray.experiments.training import losses


class Window(nn.Module):
    """It holds the denoiser, and has no weights of its own.

    Args:
        weights: of the terms of the loss, by name.
        precision: the type of the autocast around the denoiser; the losses are float32.
    """

    def __init__(
        self,
        denoiser: nn.Module,
        weights: Mapping[str, float],
        precision: torch.dtype = torch.float32,
        compile: bool = False,
    ) -> None:
        super().__init__()
        self.denoiser, self.weights, self.precision = denoiser, dict(weights), precision

        def prepared(function: Callable[..., Any]) -> Callable[..., Any]:
            return torch.compile(function, dynamic=False) if compile else function

        # A frame at a time: a whole window would take as many times longer to compile.
        self._denoise = prepared(denoiser.__call__)
        self._terms, self._flicker = prepared(losses.frame_terms), prepared(losses.flicker)

    def forward(self, pairs: Sequence[Pair], history: Any) -> tuple[Tensor, Tensor, Any]:
        """The loss, its unweighted terms `[len(weights)]` without a graph, and the new history."""
        found, last = defaultdict(list), None
        for pair in pairs:
            frame = pair.noisy
            with self.autocast(frame.color.device), inside("the denoiser"):
                check_result(
                    type(self.denoiser).__name__, frame, result := self._denoise(frame, history)
                )
            image, history = result
            terms, error = self._terms(image.float(), pair.reference, self.weights)
            if last is not None and "flicker" in self.weights:
                terms["flicker"] = self._flicker(error, last[0], frame, last[1]).mean()
            for name, term in terms.items():
                found[name].append(term)
            last = error, frame
        means = [torch.stack(found[name] or [0 * error.mean()]).mean() for name in self.weights]
        loss = torch.stack([m * weight for m, weight in zip(means, self.weights.values())]).sum()
        return loss, torch.stack(means).detach(), history

    def autocast(self, device: torch.device) -> torch.autocast:
        """The context in which the denoiser runs. A cache of cast weights would break a graph."""
        is_mixed = self.precision != torch.float32
        return torch.autocast(device.type, torch.bfloat16, is_mixed, cache_enabled=False)
