"""Muon: momentum whose matrices are made orthogonal, so that rare directions learn as fast.

`torch.optim.Muon` takes no convolutions, and its bfloat16 costs seconds a step on most CPUs.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

_MOMENTUM = 0.95
_QUINTIC = (3.4445, -4.7750, 2.0315)  # five rounds of it take singular values to about 0.7..1.2
_ADAM_STEP = 0.2  # the usual root mean square of Adam's update, so that one rate suits both


class Muon(torch.optim.Optimizer):
    """For parameters of two or more axes, each seen as a matrix of its first axis by the rest."""

    def __init__(self, parameters: Iterable[Tensor], weight_decay: float) -> None:
        super().__init__(parameters, {"lr": 0.0, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        (group,), alike = self.param_groups, defaultdict(list)
        for parameter in group["params"]:
            if parameter.grad is not None:
                alike[parameter.shape].append(parameter)
                if not self.state[parameter]:
                    self.state[parameter]["momentum"] = torch.zeros_like(parameter)
        for shape, parameters in alike.items():
            gradients = [one.grad for one in parameters]
            momenta = [self.state[one]["momentum"] for one in parameters]
            torch._foreach_lerp_(momenta, gradients, 1 - _MOMENTUM)
            ahead = torch.stack(gradients).lerp(torch.stack(momenta), _MOMENTUM).flatten(2)
            size = group["lr"] * _ADAM_STEP * max(ahead.shape[1:]) ** 0.5
            updates = orthogonalized(ahead).reshape(-1, *shape).unbind()
            torch._foreach_mul_(parameters, 1 - group["lr"] * group["weight_decay"])
            torch._foreach_add_(parameters, updates, alpha=-size)


def orthogonalized(matrices: Tensor) -> Tensor:
    """`[N, A, B]` with the same singular vectors, and singular values near 1, by Newton-Schulz."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalized(matrices.mT).mT
    result = matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp(min=1e-12)
    result, (a, b, c) = result.bfloat16() if matrices.is_cuda else result, _QUINTIC
    for _ in range(5):
        gram = result @ result.mT
        result = result.baddbmm(gram.baddbmm(gram, gram, beta=b, alpha=c), result, beta=a)
    return result.to(matrices.dtype)
