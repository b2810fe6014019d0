"""The ReLAX-like denoiser: its stages in order."""

import math
from dataclasses import replace

import torch
from torch import Tensor, nn

from stillray.denoise.constants import Constants
from stillray.denoise.history import RelaxHistory
from stillray.denoise.inputs import clean_lighting, read, require
from stillray.denoise.reprojection import REPROJECTION_BUFFERS, Surfaces
from stillray.denoise.spatial import Edges, atrous_pass, estimate_variance, repair_young
from stillray.denoise.temporal import accumulate, carry_over, clamp_to_fast, nothing_yet
from stillray.errors import ArgumentError
from stillray.render.checks import as_count, as_number, check_choice
from stillray.render.frame import LEAST_ALBEDO, Frame

_LOBES, _ALBEDOS = ("diffuse", "specular"), ("albedo", "specular_albedo")
BUFFERS = ("emission", *_LOBES, *_ALBEDOS, "position", "roughness", *REPROJECTION_BUFFERS)


class Relax(nn.Module):
    """A ReLAX-like filter over space and time, for sequences with few samples a pixel.

    It filters diffuse and specular lighting apart, with the surface's colour divided out; emission
    and the sky pass around it. It comes frozen, and `.requires_grad_()` makes its constants
    trainable. It runs on the frame's device, wherever the module is.

    Args:
        passes: à-trous passes; n of them reach 2**n - 1 pixels each way.
        constants: other values for any of `Constants`.
    """

    def __init__(self, *, passes: int = 5, **constants: float) -> None:
        super().__init__()
        self.passes = as_count("passes", passes, 0, 12)
        for name, value in constants.items():
            check_choice("a constant of Relax", name, Constants._fields)
            if not 1e-6 <= as_number(name, value) <= 1e6:
                raise ArgumentError(f"{name} must be between 1e-6 and 1e6, not {value}")
        # As logarithms they stay positive in training, and one learning rate suits them all.
        self.log_constants = nn.ParameterDict(
            {
                name: nn.Parameter(torch.tensor(math.log(value)), requires_grad=False)
                for name, value in Constants(**constants)._asdict().items()
            }
        )

    def constants(self, device: str | torch.device = "cpu") -> Constants:
        """The present constants, as float32 scalars on a device. Gradients flow back."""
        logs = torch.stack([self.log_constants[name] for name in Constants._fields])
        # A copy from the host need not be waited for; one to the host must be.
        return Constants(*logs.to(device, torch.float32, non_blocking=logs.is_cpu).exp())

    def forward(
        self, frame: Frame, history: RelaxHistory | None = None
    ) -> tuple[Tensor, RelaxHistory]:
        """The linear float32 image `[B, 3, H, W]`, and the history to pass with the next frame."""
        _check(frame, history)
        constants = self.constants(frame.color.device)
        albedos = torch.stack([read(frame, name).relu() for name in _ALBEDOS], dim=1)
        kind = _reflected_channels(albedos)
        frame = _split_objects(frame, kind)
        history = _remember(frame, history, constants)

        edges = Edges.of(frame, history.surfaces, kind, constants)
        lighting = repair_young(history.lighting, edges, constants)
        color, variance = lighting.slow, estimate_variance(lighting, edges, constants)
        for index in range(self.passes):
            color, variance = atrous_pass(color, variance, edges, 2**index, constants)
        return read(frame, "emission").clamp(min=0) + (albedos * color).sum(dim=1), history


def _check(frame: Frame, history: RelaxHistory | None) -> None:
    require("frame", frame, BUFFERS)
    if isinstance(history, RelaxHistory):
        history.surfaces.check_fits("history", frame)
    elif history is not None:
        raise ArgumentError(f"history must be a RelaxHistory or None, not {type(history).__name__}")


def _remember(frame: Frame, history: RelaxHistory | None, constants: Constants) -> RelaxHistory:
    """The history with this frame in it. Nothing that is filtered in space is fed back."""
    lobes = torch.stack([getattr(frame, name).float() for name in _LOBES], dim=1)
    samples, present = clean_lighting(lobes)
    past = nothing_yet(samples) if history is None else carry_over(history, frame)
    lighting = clamp_to_fast(accumulate(past, samples, present, constants), constants)
    return RelaxHistory(lighting=lighting, surfaces=Surfaces.of(frame))


def _reflected_channels(albedos: Tensor) -> Tensor:
    """`[B, 2, 1, H, W]`, three bits that say which colours each lobe reflects.

    A channel that reflects nothing reports no lighting, however bright it is there. Mixed with its
    neighbours, it would draw a dark or tinted halo around metal, black print and pure colours.
    """
    red, green, blue = (albedos > LEAST_ALBEDO).to(torch.uint8).split(1, dim=2)
    return red + 2 * green + 4 * blue


def _split_objects(frame: Frame, kind: Tensor) -> Frame:
    """The frame with an id for each kind of an object's pixels, so that histories do not mix."""
    assert frame.object_id is not None
    return replace(frame, object_id=frame.object_id.long() * 64 + kind[:, 0] * 8 + kind[:, 1])
