"""`Network.forward` in half precision, on tensors `[B, h, w, C]`, in as few passes as may be."""

import functools
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor
from torch.nn.functional import conv2d, linear, pad

from stillray.denoise.launch import for_each_pixel
from stillray.denoise.neural.pyramid import COARSE_LOGITS, FINE_LOGITS, LEVELS

Head = tuple[Tensor, Tensor]
"""A level's outputs `[B, h / 2, w / 2, 8 K]` without their bias, and that, as `_taps_first` has
them."""

_CHANNELS = 8  # in 16 bytes, which tensor cores and add_doubled.cu take at a time
_ALIGNMENT = 128  # numbers, so that each weight starts as a tensor of its own would


class HalfNetwork:
    """A network with these parameters, by name, as they are now.

    Nothing of their values is cached, since fused optimisers and `.data` change them without a
    trace. One gather puts them all in order.
    """

    def __init__(self, parameters: Mapping[str, Tensor]) -> None:
        values = [parameter.reshape(-1) for parameter in parameters.values()]
        shapes = tuple((name, parameter.shape) for name, parameter in parameters.items())
        order, places = _plan(shapes, values[0].device)
        weights = torch.cat([values[0].new_zeros(1), *values]).half().index_select(0, order)
        self._weights = {name: weights.as_strided(*place) for name, place in places.items()}

    def __call__(self, features: Sequence[Tensor]) -> list[Head]:
        """From each level's features. Those at full size are followed by their block's."""
        weights, stream, skips = self._weights, features[0], []
        for level in range(LEVELS - 1):
            tap = linear(features[level + 1], weights[f"taps.{level}.weight"]) if level else None
            stream = self._rectified(f"downs.{level}", stream, tap, 2, int(level == 0))
            stream = self._block(f"encoders.{level}", stream)
            skips.append(stream)
        outputs = []
        for level in reversed(range(LEVELS - 1)):
            if level < LEVELS - 2:
                stream = _add_doubled(skips[level], linear(stream, weights[f"ups.{level}.weight"]))
            stream = self._block(f"decoders.{level}", stream)
            head = conv2d(_planar(stream), weights[f"heads.{level + 1}.weight"], stride=2)
            outputs.append(head.permute(0, 2, 3, 1))
        outputs.append(linear(stream, weights["heads.0.weight"]))
        return [(one, weights[f"heads.{level}.bias"]) for level, one in enumerate(outputs[::-1])]

    def _block(self, name: str, stream: Tensor) -> Tensor:
        inner = self._rectified(f"{name}.first", stream, None, 1, 1)
        return self._rectified(f"{name}.second", inner, stream, 1, 1)

    def _rectified(
        self, name: str, stream: Tensor, added: Tensor | None, stride: int, padding: int
    ) -> Tensor:
        """The ReLU of a convolution plus `added`."""
        weight, bias = self._weights[f"{name}.weight"], self._weights[f"{name}.bias"]
        stream, geometry = _planar(stream), ((stride, stride), (padding, padding), (1, 1), 1)
        if not _can_fuse(stream):
            result = conv2d(stream, weight, bias, *geometry)
            result = (result if added is None else result.add_(_planar(added))).relu_()
        elif added is None:
            result = torch.cudnn_convolution_relu(stream, weight, bias, *geometry)
        else:
            added = _planar(added)
            result = torch.cudnn_convolution_add_relu(stream, weight, added, 1.0, bias, *geometry)
        return result.permute(0, 2, 3, 1)


def _can_fuse(stream: Tensor) -> bool:
    return stream.is_cuda and torch.backends.cudnn.is_acceptable(stream)


def _planar(stream: Tensor) -> Tensor:
    return stream.permute(0, 3, 1, 2)


def _add_doubled(skip: Tensor, above: Tensor) -> Tensor:
    views, height, width, channels = skip.shape
    sums, threads = skip.new_empty(skip.shape), channels // _CHANNELS
    path, shape = "denoise/neural/cuda/add_doubled.cu", (views, 1, height, width * threads)
    for_each_pixel(path, shape, skip.device, skip, above, sums, threads)
    return sums


@functools.lru_cache(maxsize=8)
def _plan(
    shapes: tuple[tuple[str, torch.Size], ...], device: torch.device
) -> tuple[Tensor, dict[str, tuple[torch.Size, tuple[int, ...], int]]]:
    """Where each number comes from, among a 0 and all parameters; and each weight's view."""
    sizes = [shape.numel() for _, shape in shapes]
    numbers = torch.arange(1, sum(sizes) + 1, dtype=torch.int32, device=device).split(sizes)
    arranged = _arranged({name: own.view(shape) for (name, shape), own in zip(shapes, numbers)})
    pieces, places, start = [], {}, 0
    for name, weight in arranged.items():
        stored = weight.movedim(1, -1).contiguous() if weight.ndim == 4 else weight.contiguous()
        view = stored.movedim(-1, 1) if weight.ndim == 4 else stored
        places[name] = view.shape, view.stride(), start
        pieces.append(pad(stored.flatten(), (0, -stored.numel() % _ALIGNMENT)))
        start += len(pieces[-1])
    return torch.cat(pieces), places


def _arranged(parameters: dict[str, Tensor]) -> dict[str, Tensor]:
    """With channels by the 8, heads in the kernels' order, and 1x1 convolutions as matrices."""
    # As more channels of the entry, the first tap needs no pass of its own over a large tensor.
    tap = pad(parameters.pop("taps.0.weight"), (1, 2, 1, 2))
    parameters["downs.0.weight"] = torch.cat([parameters["downs.0.weight"], tap], dim=1)
    for name, weight in parameters.items():
        if name.startswith("heads."):
            weight = _taps_first(weight, FINE_LOGITS if "heads.0." in name else COARSE_LOGITS)
        spare = [-size % _CHANNELS for size in weight.shape[:2]]
        weight = pad(weight, (0, 0, 0, 0, 0, spare[1], 0, spare[0]) if spare[1:] else (0, *spare))
        parameters[name] = weight.flatten(1) if weight.shape[2:] == (1, 1) else weight
    return parameters


def _taps_first(head: Tensor, logits: int) -> Tensor:
    """`[8 K, ...]` with all filters' taps before the rest, so that a kernel reads just its own."""
    outputs = head.unflatten(0, (8, -1))
    others = torch.cat([outputs[:, :1], outputs[:, logits:]], dim=1)
    return torch.cat([outputs[:, 1:logits].flatten(0, 1), others.flatten(0, 1)])
