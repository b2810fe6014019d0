"""A scene's textures by name."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, MutableMapping
from dataclasses import dataclass
from itertools import count

import torch
from torch import Tensor

from stillray.errors import ArgumentError
from stillray.render.checks import check_shape
from stillray.render.display.srgb import linear_to_srgb, srgb_to_linear
from stillray.render.records import map_tensors, wants_gradient


@dataclass(eq=False)
class Encoded:
    """An image `[C, H, W]` as its file holds it: 8-bit, or linear floats if it brings its mips.

    Attributes:
        srgb: its 8-bit colour is sRGB-encoded; alpha never is.
        mips: the smaller levels that the file stores, largest first, each coded like `texels`.
    """

    texels: Tensor
    srgb: bool
    mips: tuple[Tensor, ...] = ()

    def decode(self) -> Tensor:
        """Linear float32 `[C, H, W]`."""
        if self.texels.is_floating_point():
            return self.texels.clone()
        values = self.texels.float() / 255
        if self.srgb:
            colors = color_channels(values)
            values[:colors] = srgb_to_linear(values[:colors])
        return values

    @classmethod
    def encode(cls, values: Tensor, srgb: bool) -> Encoded:
        """The nearest 8-bit image to linear `[C, H, W]`."""
        values = values.clamp(0, 1)
        if srgb:
            colors = color_channels(values)
            values[:colors] = linear_to_srgb(values[:colors])
        return cls((values * 255).round().to(torch.uint8), srgb)


def color_channels(image: Tensor) -> int:
    """How many channels of a grey, grey-alpha, RGB or RGBA image `[C, H, W]` are colour."""
    return 1 if len(image) < 3 else 3


def as_rgb(image: Tensor) -> Tensor:
    """A `[3, H, W]` view of such an image's colour, with grey repeated and alpha left out."""
    return image[: color_channels(image)].expand(3, -1, -1)


class Textures(MutableMapping[str, Tensor]):
    """Linear float `[C, H, W]` textures: grey, grey and alpha, RGB or RGBA. Row 0 is at v = 0.

    An 8-bit image stays 8-bit until it is read here. From then on the float tensor is the
    texture, so it can be changed in place or given a gradient.
    """

    def __init__(self, textures: Mapping[str, Tensor | Encoded] | None = None) -> None:
        self._current: dict[str, Tensor | Encoded] = {}
        self._as_loaded: dict[str, Encoded] = {}
        if not isinstance(textures, Mapping | None):
            raise ArgumentError("textures must be a dict of tensors by name")
        if isinstance(textures, Textures):
            self._current, self._as_loaded = dict(textures._current), dict(textures._as_loaded)
        else:
            self.update(textures or {})  # type: ignore[arg-type]

    def __getitem__(self, name: str) -> Tensor:
        if name not in self._current:
            raise _NoTexture(f"the scene has no texture {name!r}; it has {list(self)}")
        texture = self._current[name]
        if isinstance(texture, Encoded):
            self._as_loaded[name] = texture
            texture = self._current[name] = texture.decode()
        return texture

    def __setitem__(self, name: str, texture: Tensor | Encoded) -> None:
        texels = texture.texels if isinstance(texture, Encoded) else texture
        check_shape(f"texture {name!r}", texels, ("C", "H", "W"))
        if len(texels) > 4 or texels.numel() == 0:
            shape = list(texels.shape)
            raise ArgumentError(
                f"texture {name!r} must be [C, H, W] with C from 1 to 4, not {shape}"
            )
        if isinstance(texture, Tensor) and not texture.is_floating_point():
            raise ArgumentError(f"texture {name!r} must hold linear floats, not {texture.dtype}")
        self._current[name] = texture
        self._as_loaded.pop(name, None)

    def __delitem__(self, name: str) -> None:
        del self._current[name]
        self._as_loaded.pop(name, None)

    def __contains__(self, name: object) -> bool:
        return name in self._current

    def __iter__(self) -> Iterator[str]:
        return iter(self._current)

    def __len__(self) -> int:
        return len(self._current)

    def stored(self, name: str) -> Tensor | Encoded:
        """The texture as it is held, which leaves an 8-bit image 8-bit."""
        return self._current[name]

    def smallest(self, name: str) -> Tensor | Encoded:
        """The 8-bit image while it still equals the texture, so that a look changes no picture."""
        texture, loaded = self._current[name], self._as_loaded.get(name)
        if loaded is None or isinstance(texture, Encoded) or wants_gradient(texture):
            return texture
        return loaded if torch.equal(texture, loaded.decode()) else texture

    def joined(self, other: Textures) -> tuple[Textures, dict[str, str]]:
        """These and another's, one copy of each, and the names that the other's now have."""
        both, names = Textures(self), {}
        for name, texture in other._current.items():
            choices = (f"{name}.{n}" if n > 1 else name for n in count(1))
            names[name] = next(c for c in choices if both._current.get(c, texture) is texture)
            both._current[names[name]] = texture
        both._as_loaded |= {names[name]: loaded for name, loaded in other._as_loaded.items()}
        return both, names

    def to(self, device: torch.device) -> Textures:
        """The same textures on a device. Gradients flow back."""
        current, loaded = map_tensors(lambda t: t.to(device), (self._current, self._as_loaded))
        moved = Textures(current)
        moved._as_loaded = loaded
        return moved


class _NoTexture(ArgumentError, KeyError):
    """A `KeyError` too, as a mapping's `get` and `pop` expect."""
