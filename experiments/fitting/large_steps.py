"""Smooth steps for a mesh: Nicolet, Jacobson and Jakob 2021, "Large Steps in Inverse Rendering"."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from scipy import sparse
from scipy.sparse.csgraph import laplacian
from scipy.sparse.linalg import splu
from torch import Tensor

from stillray.experiments.fitting.unknown import BETAS, EPSILON


class Diffusion:
    """Differentiably solves (I + λL) x = u, where L is the uniform Laplacian of a welded mesh."""

    def __init__(self, faces: Tensor, count: int, smoothing: float) -> None:
        """`faces` `[F, 3]` index `count` vertices. The matrix is factored once, on the CPU."""
        starts, ends = faces.cpu().numpy().ravel(), faces.roll(1, 1).cpu().numpy().ravel()
        edges = sparse.coo_array((np.ones(len(starts)), (starts, ends)), (count, count))
        neighbours = ((edges + edges.T) > 0).astype(float)
        matrix = sparse.identity(count) + smoothing * laplacian(neighbours)
        self._factors = splu(sparse.csc_matrix(matrix), permc_spec="MMD_AT_PLUS_A")

    def __call__(self, values: Tensor) -> Tensor:
        """x `[V, C]` from u `[V, C]`."""
        return _Solve.apply(values, self._factors)


class _Solve(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor, factors: Any) -> Tensor:
        ctx.factors = factors
        return torch.from_numpy(factors.solve(values.detach().cpu().double().numpy())).to(values)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None]:
        return _Solve.apply(upstream, ctx.factors), None  # the matrix is symmetric


class UniformAdam(torch.optim.Optimizer):
    """Adam with one scale for a whole tensor, its largest, so that a smooth step stays smooth."""

    def __init__(self, parameters: Iterable[Tensor], learning_rate: float) -> None:
        super().__init__(parameters, {"lr": learning_rate})

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for parameter in group["params"]:
                state, gradient = self.state[parameter], parameter.grad
                state["steps"] = state.get("steps", 0) + 1
                moments = []
                for power, beta in enumerate(BETAS, 1):
                    key = f"moment {power}"
                    state[key] = beta * state.get(key, 0) + (1 - beta) * gradient**power
                    moments.append(state[key] / (1 - beta ** state["steps"]))
                parameter -= group["lr"] * moments[0] / (moments[1].max().sqrt() + EPSILON)
