"""The weights in training, their optimisers and their running mean."""

import copy
from collections.abc import Mapping

import torch
from torch import Tensor, nn

from stillray.errors import ArgumentError
from stillray.experiments.training.muon import Muon

_WARM_UP, _MOST_WARM_UP_STEPS = 0.05, 200
_COOLING = 0.7  # the last part of the run, in which the rate falls in a line


class Learner:
    """A frozen denoiser is thawed; one that is partly frozen stays so.

    Attributes:
        average: a copy in evaluation mode, with the running mean of the weights.
        lost_steps: a count of gradients that were not finite, on the device.
    """

    lost_steps: Tensor | int = 0

    def __init__(
        self,
        denoiser: nn.Module,
        optimizer: str,
        rate: float | None,
        decay: float,
        averaging: float,
    ) -> None:
        if not any(one.requires_grad for one in denoiser.parameters()):
            denoiser.requires_grad_()
        self.denoiser, self.averaging = denoiser.train(), averaging
        self.average = copy.deepcopy(denoiser).eval().requires_grad_(False)
        self._trained = [one for one in denoiser.parameters() if one.requires_grad]
        if not self._trained:
            raise ArgumentError(f"{type(denoiser).__name__} has no parameters to train")
        self.rate = rate or (1e-3 if any(one.ndim for one in self._trained) else 0.03)
        self._optimizers: dict[str, torch.optim.Optimizer] = {}
        if vectors := [one for one in self._trained if one.ndim < 2]:
            self._optimizers["vectors"] = torch.optim.Adam(vectors, betas=(0.9, 0.99))
        if matrices := [one for one in self._trained if one.ndim > 1]:
            self._optimizers["matrices"] = (
                Muon(matrices, decay)
                if optimizer == "muon"
                else torch.optim.AdamW(matrices, betas=(0.9, 0.99), weight_decay=decay)
            )

    def rate_at(self, step: int, steps: int) -> float:
        """It rises, holds, and falls to nearly 0."""
        rising = (step + 1) / min(_WARM_UP * steps, _MOST_WARM_UP_STEPS)
        return self.rate * min(rising, 1.0, (steps - step) / (_COOLING * steps))

    @torch.no_grad()
    def update(self, step: int, steps: int) -> None:
        """Follow the gradient's direction, so that no batch outweighs the others.

        A gradient that is not finite counts as 0.
        """
        gradients = [one.grad for one in self._trained if one.grad is not None]
        length = nn.utils.get_total_norm(gradients)
        self.lost_steps = self.lost_steps + (~length.isfinite()).int()
        torch._foreach_div_(gradients, length)
        for gradient in gradients:
            gradient.nan_to_num_(0.0, 0.0, 0.0)
        for optimizer in self._optimizers.values():
            optimizer.param_groups[0]["lr"] = self.rate_at(step, steps)
            optimizer.step()
        share = max(1 - self.averaging, 9 / (step + 10))  # or the start would linger in a short run
        torch._foreach_lerp_([*self.average.parameters()], [*self.denoiser.parameters()], share)
        for mean, buffer in zip(self.average.buffers(), self.denoiser.buffers()):
            mean.copy_(buffer)

    def state(self) -> dict[str, Tensor]:
        """All that `restore` needs."""
        tensors = {
            f"{part}.{name}": tensor
            for part, module in self._modules().items()
            for name, tensor in module.state_dict().items()
        }
        for part, optimizer in self._optimizers.items():
            for index, own in optimizer.state_dict()["state"].items():
                tensors |= {f"{part}.{index}.{name}": tensor for name, tensor in own.items()}
        return tensors

    def restore(self, tensors: Mapping[str, Tensor]) -> None:
        """Take up a `state`."""

        def under(part: str) -> dict[str, Tensor]:
            names = (name for name in tensors if name.startswith(f"{part}."))
            return {name.removeprefix(f"{part}."): tensors[name] for name in names}

        for part, module in self._modules().items():
            module.load_state_dict(under(part))
        for part, optimizer in self._optimizers.items():
            indices = {int(name.partition(".")[0]) for name in under(part)}
            state = {index: under(f"{part}.{index}") for index in indices}
            optimizer.load_state_dict(optimizer.state_dict() | {"state": state})

    def _modules(self) -> dict[str, nn.Module]:
        return {"weights": self.denoiser, "average": self.average}
