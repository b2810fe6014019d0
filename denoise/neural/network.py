"""The U-Net that predicts the filters. It works at half size and below, where it is cheap."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate

from stillray.denoise.neural.features import COARSE_FEATURES, FINE_FEATURES
from stillray.denoise.neural.memory import HIDDEN
from stillray.denoise.neural.pyramid import COARSE_LOGITS, FINE_LOGITS, LEVELS, starting_logits

FINE_OUTPUTS = FINE_LOGITS + 1 + HIDDEN
"""For each pixel and lobe: its filter's logits, that of the history to keep, and hidden notes."""

_KEEP_AT_FIRST = 3.0  # a logit


class Network(nn.Module):
    """From each level's features to each level's outputs.

    Args:
        widths: the channels at 1/2, 1/4, 1/8 and 1/16 of the picture's size.
    """

    def __init__(self, widths: Sequence[int]) -> None:
        super().__init__()
        entry = nn.Conv2d(FINE_FEATURES, widths[0], 4, stride=2, padding=1)
        self.downs = nn.ModuleList([entry, *(nn.Conv2d(a, b, 2, 2) for a, b in pairwise(widths))])
        self.taps = nn.ModuleList(nn.Conv2d(COARSE_FEATURES, w, 1, bias=False) for w in widths)
        self.encoders = nn.ModuleList(map(Block, widths))
        self.ups = nn.ModuleList(nn.Conv2d(b, a, 1, bias=False) for a, b in pairwise(widths))
        self.decoders = nn.ModuleList(map(Block, widths))
        # A head speaks for a 2x2 block at once, so it knows where in the block each pixel lies.
        fine = nn.Conv2d(widths[0], 8 * FINE_OUTPUTS, 1)
        self.heads = nn.ModuleList([fine, *(nn.Conv2d(w, 8 * COARSE_LOGITS, 2, 2) for w in widths)])
        for level, head in enumerate(self.heads):
            _start_as_a_blur(head, level)

    def forward(self, features: Sequence[Tensor]) -> list[Tensor]:
        """For each level, `[B, 8 K, h / 2, w / 2]`: K outputs by row, column and lobe."""
        stream, skips = features[0].contiguous(memory_format=torch.channels_last), []
        for down, tap, encoder, own in zip(self.downs, self.taps, self.encoders, features[1:]):
            own = own.contiguous(memory_format=torch.channels_last)
            stream = encoder((down(stream) + tap(own)).relu())
            skips.append(stream)
        outputs = []
        for level in reversed(range(LEVELS - 1)):
            if level < len(self.ups):
                stream = skips[level] + interpolate(self.ups[level](stream), scale_factor=2)
            stream = self.decoders[level](stream)
            outputs.append(self.heads[level + 1](stream))
        return [self.heads[0](stream), *reversed(outputs)]


class Block(nn.Module):
    """Two 3x3 convolutions beside a shortcut."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.second = (nn.Conv2d(width, width, 3, padding=1) for _ in range(2))

    def forward(self, stream: Tensor) -> Tensor:
        return (self.second(self.first(stream).relu()) + stream).relu()


def by_pixel(outputs: Tensor) -> Tensor:
    """One level of the network's outputs as float32 `[B, 2 lobes, K, h, w]`."""
    blocks = outputs.float().unflatten(1, (2, 2, 2, -1)).permute(0, 3, 4, 5, 1, 6, 2)
    return blocks.flatten(3, 4).flatten(4, 5)


@torch.no_grad()
def _start_as_a_blur(head: nn.Module, level: int) -> None:
    assert isinstance(head, nn.Conv2d)
    assert head.bias is not None
    start = starting_logits(level)
    if level == 0:
        rest = torch.tensor([_KEEP_AT_FIRST] + [0.0] * HIDDEN)
        start = torch.cat([start, rest.expand(2, 2, -1)], dim=2)
    head.weight.mul_(0.1)
    head.bias.copy_(start[:, :, None].expand(-1, -1, 2, -1).flatten())
