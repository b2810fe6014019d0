"""The neural denoiser that users call."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from torch import Tensor, nn

from stillray.denoise.fog.apart import with_fog_apart
from stillray.denoise.history import as_history, check_floats
from stillray.denoise.inputs import admitted, with_a_camera_a_view
from stillray.denoise.launch import may_launch
from stillray.denoise.neural.half_network import HalfNetwork
from stillray.denoise.neural.memory import NeuralHistory
from stillray.denoise.neural.network import Network
from stillray.denoise.neural.pyramid import LEVELS
from stillray.denoise.neural.steps import run_steps
from stillray.denoise.neural.twin import run_kernels
from stillray.denoise.weights import load_weights, read_weights
from stillray.errors import ArgumentError, FileError
from stillray.render.checks import as_count, check_choice
from stillray.render.frame import Frame
from stillray.render.io.files import PathLike
from stillray.render.precision import in_float32

WIDTHS = (96, 96, 128, 128)

_SHIPPED = Path(__file__).with_name("pretrained.safetensors")


class NeuralDenoiser(nn.Module):
    """A recurrent network that predicts filters over space and time; see `pretrained`.

    Its lighting is a weighted mean of samples, so it is never negative and scales with them. A new
    one is untrained: a blur with accumulation. In training mode its gradient leaves out paths that
    teach little; after `.eval()` it is exact.

    Args:
        widths: the network's channels at 1/2, 1/4, 1/8 and 1/16 of the picture's size.
        kernels: use the CUDA kernels, and half precision in the network, on an NVIDIA GPU whenever
            no gradient is wanted.
    """

    @in_float32()
    def __init__(self, *, widths: Sequence[int] = WIDTHS, kernels: bool = True) -> None:
        super().__init__()
        if not isinstance(widths, Sequence) or len(widths) != LEVELS - 1:
            raise ArgumentError(f"widths must be {LEVELS - 1} numbers, not {widths!r}")
        check_choice("kernels", kernels, (True, False))
        self.kernels = kernels
        self.network = Network([as_count("widths", width, 1, 1024) for width in widths])

    @classmethod
    def pretrained(
        cls, checkpoint: PathLike | None = None, *, kernels: bool = True
    ) -> NeuralDenoiser:
        """The shipped denoiser, or that of a weights file from `stillray train`.

        It comes frozen, on the CPU and in evaluation mode.
        """
        path = _SHIPPED if checkpoint is None else checkpoint
        weights = read_weights(path)
        biases = [weights.get(f"network.downs.{level}.bias") for level in range(LEVELS - 1)]
        widths = [bias.numel() for bias in biases if bias is not None]
        if len(widths) < len(biases):
            raise FileError(f"{path}: these are not the weights of a NeuralDenoiser")
        return load_weights(cls(widths=widths, kernels=kernels), path)

    def forward(
        self, frame: Frame, history: NeuralHistory | None = None
    ) -> tuple[Tensor, NeuralHistory]:
        """The linear float32 image `[B, 3, H, W]`, and the history to pass with the next frame."""
        frame = admitted(frame)
        device, own = frame.color.device, next(self.parameters()).device
        if device != own:
            raise ArgumentError(f"the denoiser is on {own}, but the frame is on {device}; use .to")
        if (history := as_history(history, NeuralHistory)) is not None:
            history.tagged.check_fits("history", frame)
            check_floats(history.memory, device)
        if frame.camera is not None and frame.previous_camera is not None:
            frame = with_a_camera_a_view(frame)
        return with_fog_apart(self._filter, frame, history)

    def _filter(self, frame: Frame, history: NeuralHistory | None) -> tuple[Tensor, NeuralHistory]:
        parameters = dict(self.network.named_parameters(remove_duplicate=False))
        if self.kernels and may_launch(frame.color.device, (parameters, frame, history)):
            return run_kernels(frame, history, HalfNetwork(parameters))
        return run_steps(frame, history, self.network, exact=not self.training)
