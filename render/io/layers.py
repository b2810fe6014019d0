"""The named layers of a multilayer or multipart EXR. Any other image is one layer with no name."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from stillray.render.io.files import blaming, existing_file
from stillray.render.io.images import read_image
from stillray.render.io.limits import check_limit
from stillray.render.io.pixels import opened, read_channels

_ORDER = ("R", "RED", "G", "GREEN", "B", "BLUE", "X", "Y", "Z", "U", "V", "W", "A", "ALPHA")


@dataclass(frozen=True)
class Layer:
    """Some channels of one part of a file, in the order RGBA or XYZW; none stands for them all."""

    file: Path
    name: str = ""
    part: int = 0
    channels: tuple[int, ...] = ()

    def read(self, srgb: bool) -> Tensor:
        """Float32 `[C, H, W]`. `srgb` says whether an 8-bit or a 16-bit image is a colour."""
        if not self.channels:
            return read_image(self.file, srgb=srgb)
        with blaming(self.file), opened(self.file) as file:
            file.seek_subimage(self.part, 0)
            return torch.from_numpy(read_channels(file, self.channels))

    def __str__(self) -> str:
        # A bare number says nothing without its folder.
        file = Path(*self.file.parts[-2:]) if self.file.stem.isdigit() else self.file.name
        return f"{self.name} in {file}" if self.name else str(file)


def list_layers(path: Path) -> list[Layer]:
    """A file's layers, from its headers alone."""
    path = existing_file("path", path)
    if path.suffix.lower() != ".exr":
        return [Layer(path)]
    layers, part, count = [], 0, 0
    with blaming(path), opened(path) as file:
        while file.seek_subimage(part, 0):
            spec = file.spec()
            check_limit("channels", count := count + spec.nchannels)
            groups = _group(spec.channelnames, spec.get_string_attribute("name"))
            layers += [Layer(path, name, part, channels) for name, channels in groups.items()]
            part += 1
    return layers


def _group(channels: Sequence[str], part_name: str) -> dict[str, tuple[int, ...]]:
    """Each layer's channels. A Z beside RGB is a layer of its own, as is a name such as depth."""
    groups: dict[str, list[tuple[int, int]]] = {}
    for index, channel in enumerate(channels):
        layer, _, letter = channel.rpartition(".")
        is_depth = channel == "Z" and "R" in channels
        if is_depth or (len(letter) > 1 and letter.upper() not in _ORDER):
            layer = channel
        rank = _ORDER.index(letter.upper()) if letter.upper() in _ORDER else len(_ORDER)
        groups.setdefault(layer or part_name, []).append((rank, index))
    return {name: tuple(index for _, index in sorted(found)) for name, found in groups.items()}
