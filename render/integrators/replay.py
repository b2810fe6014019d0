"""Differentiating a sum of wavefronts in the memory of one, by rendering each again."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from stillray.render.records import tensors_of, with_tensors

Inputs = TypeVar("Inputs")


@dataclass
class Job(Generic[Inputs]):
    """A `[C, pixels]` image that is a sum of parts.

    Attributes:
        inputs: a record of all the tensors that the parts depend on.
        forward: the image, from the inputs.
        parts: from the inputs, each part in turn: its columns, and its values for the first rows.
    """

    inputs: Inputs
    forward: Callable[[Inputs], Tensor]
    parts: Callable[[Inputs], Iterable[tuple[slice, Tensor]]]


def replayed(job: Job[Inputs]) -> Tensor:
    """The job's image. It keeps no graph; its backward pass differentiates one part at a time."""
    return _Replay.apply(job, *tensors_of(job.inputs))


class _Replay(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, job: Job[Any], *tensors: Tensor) -> Tensor:
        # Detached, so that compiled stages see the same inputs whether or not a gradient is wanted.
        inputs = with_tensors(job.inputs, [tensor.detach() for tensor in tensors])
        ctx.inputs, ctx.parts = inputs, job.parts
        return job.forward(inputs)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        wanted = ctx.needs_input_grad[1:]
        tensors = [t.detach().requires_grad_(w) for t, w in zip(tensors_of(ctx.inputs), wanted)]
        with torch.enable_grad():
            for columns, values in ctx.parts(with_tensors(ctx.inputs, tensors)):
                if values.requires_grad:
                    values.backward(upstream[: len(values), columns])
        gradients = [
            t.grad if t.grad is not None or not t.requires_grad else torch.zeros_like(t)
            for t in tensors
        ]
        return None, *gradients
