"""The ReLAX-like denoiser that users call."""

import copy
import math
from functools import partial

import torch
from torch import Tensor, nn

from stillray.denoise.fog.apart import filter_fog, with_fog_apart
from stillray.denoise.history import as_history, check_floats
from stillray.denoise.inputs import admitted, with_a_camera_a_view
from stillray.denoise.launch import may_launch
from stillray.denoise.lobes import LOBES
from stillray.denoise.relax.constants import TUNED, Constants, Switches
from stillray.denoise.relax.stages import Stages
from stillray.denoise.relax.temporal import RelaxHistory
from stillray.denoise.relax.twin import run_kernels
from stillray.errors import ArgumentError
from stillray.render.checks import as_count, as_number, check_choice
from stillray.render.frame import Frame


class Relax(nn.Module):
    """A ReLAX-like filter over space and time, for sequences with few samples a pixel.

    It filters diffuse and specular lighting apart, with the surface's colour divided out; emission
    and the sky pass around it, and fog has a filter of its own. It comes frozen, and
    `.requires_grad_()` makes its constants trainable. It runs on the frame's device, wherever the
    module is.

    Args:
        passes: à-trous passes; n of them reach 2**n - 1 pixels each way.
        tuned: use the fitted constants, not the ones that fitting starts from.
        kernels: use the CUDA kernels on an NVIDIA GPU whenever no gradient is wanted.
        settings: other values for any of `Switches` and `Constants`.
    """

    def __init__(
        self, *, passes: int = 5, tuned: bool = True, kernels: bool = True, **settings: float
    ) -> None:
        super().__init__()
        self.passes, self.kernels = as_count("passes", passes, 0, 12), kernels
        for name in settings:
            check_choice("a setting of Relax", name, Switches._fields + Constants._fields)
        switches = {name: settings.pop(name) for name in Switches._fields if name in settings}
        for name, value in {"tuned": tuned, "kernels": kernels, **switches}.items():
            check_choice(name, value, (True, False))
        self.switches = Switches(**{name: bool(value) for name, value in switches.items()})
        for name, value in settings.items():
            if not 1e-6 <= as_number(name, value) <= 1e6:
                raise ArgumentError(f"{name} must be between 1e-6 and 1e6, not {value}")
        constants = (TUNED if tuned else Constants())._replace(**settings)
        # As logarithms they stay positive in training, and one learning rate suits them all.
        self.log_constants = nn.ParameterDict(
            (name, nn.Parameter(torch.tensor(math.log(value)), requires_grad=False))
            for name, value in constants._asdict().items()
        )

    def constants(self, device: str | torch.device = "cpu") -> Constants:
        """The present constants, as float32 scalars on a device. Gradients flow back."""
        return Constants(*self._table(device))

    def forward(
        self, frame: Frame, history: RelaxHistory | None = None
    ) -> tuple[Tensor, RelaxHistory]:
        """The linear float32 image `[B, 3, H, W]`, and the history to pass with the next frame."""
        frame, history, on = self._admit(frame, history)
        return with_fog_apart(partial(self._filter, on), frame, history)

    def stages(self, frame: Frame, history: RelaxHistory | None = None) -> dict[str, Tensor]:
        """The output `[B, C, H, W]` of each stage that this call would run, in their order."""
        frame, history, on = self._admit(frame, history)
        outputs: dict[str, Tensor] = {}

        def keep(name: str, output: Tensor) -> None:
            names = [f"{lobe}_{name}" for lobe in LOBES]
            outputs.update(zip(names, output.unbind(1)) if output.ndim == 5 else {name: output})

        Stages(self.constants(frame.color.device), on, self.passes, keep).run(frame, history)
        if not frame.clear_air:
            outputs["fog"], fog = filter_fog(frame, history)
            outputs["fog_history_length"] = fog.length
        return outputs

    def ablations(self) -> dict[str, "Relax"]:
        """Copies of this filter, each without one of the stages that it runs, by stage."""
        copies = {}
        for stage, is_on in (*self.switches._asdict().items(), ("passes", self.passes)):
            if is_on:
                copies[stage] = other = copy.deepcopy(self)
                if stage == "passes":
                    other.passes = 0
                else:
                    other.switches = self.switches._replace(**{stage: False})
        return copies

    def _filter(
        self, on: Switches, frame: Frame, history: RelaxHistory | None
    ) -> tuple[Tensor, RelaxHistory]:
        table = self._table(frame.color.device)
        if self.kernels and may_launch(frame.color.device, (table, frame, history)):
            return run_kernels(frame, history, table, on, self.passes)
        return Stages(Constants(*table), on, self.passes).run(frame, history)

    def _table(self, device: str | torch.device) -> Tensor:
        held = dict(self.log_constants.named_parameters(remove_duplicate=False))
        logs = torch.stack([held[name] for name in Constants._fields])
        # A copy from the host need not be waited for; one to the host must be.
        return logs.to(device, torch.float32, non_blocking=logs.is_cpu).exp()

    def _admit(
        self, frame: Frame, history: RelaxHistory | None
    ) -> tuple[Frame, RelaxHistory | None, Switches]:
        """The whole frame, the history if it is to be used, and the stages that they allow."""
        frame, on = admitted(frame), self.switches
        if (history := as_history(history, RelaxHistory)) is not None:
            history.tagged.check_fits("history", frame)
            check_floats(history, frame.color.device)
        if frame.camera is None or frame.previous_camera is None:
            on = on._replace(virtual_motion=False)
        elif on.virtual_motion:
            frame = with_a_camera_a_view(frame)
        return frame, history if on.accumulate else None, on
