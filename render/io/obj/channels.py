"""The textures that MTL's options make of an image."""

from collections.abc import Callable

from torch import Tensor

from stillray.render.display.luminance import luminance
from stillray.render.io.contents import Contents
from stillray.render.io.images import levels_of
from stillray.render.scene.textures import Encoded, as_rgb, color_channels

_CHANNEL_NAMES = {"r": "red", "g": "green", "b": "blue"}
_MOST_SAMPLES = 256  # a side, to judge an image by


def one_channel(contents: Contents, name: str, channel: str) -> str:
    """A grey texture of an image's r, g, b or m, which is alpha; failing that, its luminance."""
    if channel == "m" and (mask := contents.add_mask(name)):
        return mask
    texture = contents.textures[name]
    texels, srgb = levels_of(texture)[0], isinstance(texture, Encoded) and texture.srgb
    if len(texels) == 1:
        return name
    if channel in _CHANNEL_NAMES:
        index = "rgb".index(channel)
        return contents.derive(name, _CHANNEL_NAMES[channel], lambda x: as_rgb(x)[[index]], srgb)
    return contents.derive(name, "grey", _luminance, srgb)


def _luminance(texels: Tensor) -> Tensor:
    """`[1, H, W]`, in the type of `texels`."""
    grey = luminance(as_rgb(texels))
    return grey if texels.is_floating_point() else grey.round().to(texels.dtype)


def mapped(contents: Contents, name: str, suffix: str, curve: Callable[[Tensor], Tensor]) -> str:
    """A texture of `curve` of this one's linear colour. An 8-bit one stays 8-bit."""
    texture = contents.textures[name]
    srgb = isinstance(texture, Encoded) and texture.srgb

    def change(level: Tensor) -> Tensor:
        values = curve(Encoded(level[: color_channels(level)], srgb).decode())
        return values if level.is_floating_point() else Encoded.encode(values, srgb).texels

    return contents.derive(name, suffix, change, srgb)


def samples(contents: Contents, name: str) -> Tensor:
    """Some evenly spread texels `[C, h, w]` of a texture, as data with 1 for white."""
    texels = levels_of(contents.textures[name])[0]
    down, across = (size // _MOST_SAMPLES | 1 for size in texels.shape[1:])
    return Encoded(texels[:, ::down, ::across], srgb=False).decode()
