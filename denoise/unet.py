"""A plain single-frame U-Net: the least that `stillray train` needs, as an example to copy."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, interpolate, max_pool2d, pad

from stillray.errors import ArgumentError
from stillray.render import Frame
from stillray.render.checks import as_count


class UNet(nn.Module):
    """It corrects the logarithm of a blurred picture. It has no history, and comes untrained.

    It does not repair damaged samples.

    Args:
        widths: the channels at full size, and after each halving.
    """

    def __init__(self, *, widths: Sequence[int] = (32, 48, 64, 96)) -> None:
        super().__init__()
        if not isinstance(widths, Sequence) or not widths:
            raise ArgumentError(f"widths must be one or more numbers, not {widths!r}")
        widths = [as_count("widths", width, 1) for width in widths]
        self.encoders = nn.ModuleList(_convolutions(a, b) for a, b in pairwise((9, *widths)))
        self.decoders = nn.ModuleList(_convolutions(a + b, a) for a, b in pairwise(widths))
        self.head = nn.Conv2d(widths[0], 3, 1)

    def forward(self, frame: Frame, history: None = None) -> tuple[Tensor, None]:
        """The linear image `[B, 3, H, W]`, and no history."""
        color = frame.color.float().relu()
        # Training's pictures are exposed, and a scene's own light may have any scale.
        scale = color.detach().sqrt().mean((1, 2, 3), keepdim=True).square() / 0.18 + 1e-20
        color = color / scale
        guides = [color * 0 if one is None else one.float() for one in (frame.albedo, frame.normal)]
        stream, skips = torch.cat([(color + 0.01).log() / 3, *guides], dim=1), []
        for level, encoder in enumerate(self.encoders):
            stream = encoder(max_pool2d(stream, 2, ceil_mode=True) if level else stream)
            skips.append(stream)
        for decoder, skip in reversed(list(zip(self.decoders, skips))):
            stream = decoder(torch.cat([interpolate(stream, skip.shape[2:]), skip], dim=1))
        blurred = avg_pool2d(pad(color, (2, 2, 2, 2), "replicate"), 5, stride=1)
        return scale * ((blurred + 0.01) * self.head(stream).float().exp() - 0.01).relu(), None


def _convolutions(inputs: int, outputs: int) -> nn.Module:
    first, second = (nn.Conv2d(width, outputs, 3, padding=1) for width in (inputs, outputs))
    return nn.Sequential(first, nn.ReLU(), second, nn.ReLU())
