"""A window's gradient, left in the parameters: directly, or by replaying a CUDA graph."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from stillray.datasets import Pair
from stillray.errors import ArgumentError
from stillray.render.records import map_tensors, tensors_of

_WARM_UPS = 2  # a capture must find everything compiled and allocated


class Gradient:
    """Of a `Window`, or of DDP around one."""

    def __init__(self, window: nn.Module) -> None:
        self.window = window

    def __call__(self, pairs: Sequence[Pair], history: Any) -> tuple[Tensor, Any]:
        """The loss followed by its terms, and the history for the next window."""
        self.window.zero_grad()
        loss, terms, history = self.window(pairs, history)
        if not loss.requires_grad:
            raise ArgumentError("the denoiser's image has no gradient, so it cannot be trained")
        loss.backward()
        return torch.cat([loss.detach()[None], terms]), cut_off(history)


class ReplayedGradient(Gradient):
    """The same without Python between the kernels. Results last until the next call.

    It is captured again when fog comes or goes, since a denoiser then takes other steps.
    """

    _graph: torch.cuda.CUDAGraph | None = None
    _inputs: tuple[Sequence[Pair], Any]

    def __call__(self, pairs: Sequence[Pair], history: Any) -> tuple[Tensor, Any]:
        if self._graph is None or pairs[0].noisy.clear_air != self._inputs[0][0].noisy.clear_air:
            self._graph = self._capture(pairs, history)
        held, given = tensors_of(self._inputs), tensors_of((pairs, history))
        if [one.shape for one in held] != [one.shape for one in given]:
            raise ArgumentError(
                "cuda_graph needs clips of one size, and a history that is None or has .reset"
            )
        with torch.no_grad():
            for target, source in zip(held, given):
                target.copy_(source)
        self._graph.replay()
        return self._results

    def _capture(self, pairs: Sequence[Pair], history: Any) -> torch.cuda.CUDAGraph:
        self._inputs = cut_off(map_tensors(Tensor.clone, (pairs, history)))
        graph, aside = torch.cuda.CUDAGraph(), torch.cuda.Stream()
        aside.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(aside):
            for _ in range(_WARM_UPS):
                super().__call__(*cut_off(self._inputs))
        torch.cuda.current_stream().wait_stream(aside)
        with torch.cuda.graph(graph, stream=aside):
            self._results = super().__call__(*cut_off(self._inputs))
        return graph


def cut_off(history: Any) -> Any:
    """Without its graph. What wanted a gradient still does, so that one compiled program fits."""
    if not tensors_of(history) and hasattr(history, "detach"):
        return history.detach()
    return map_tensors(lambda one: one.detach().requires_grad_(one.requires_grad), history)
