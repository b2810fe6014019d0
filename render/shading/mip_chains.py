"""A texture's mip levels, each `[3, H, W]` and down to one texel, made to suit what it means.

- A colour, or any other plain value, is averaged in linear light.
- A normal map's level holds its mean x and y, as the map codes them, and their spread.
- A bump map has two chains: the height's mean slopes along u and v, and each slope's spread.

A spread is the root of the variance among the texels that were averaged. A chain is 8-bit
if its texture is, but for a bump map's. Levels that a file stores take the place of averaged ones.
"""

import torch
from torch import Tensor
from torch.nn.functional import interpolate, normalize, pad

from stillray.render.display.luminance import luminance
from stillray.render.scene.textures import Encoded, as_rgb

Image = Tensor | Encoded

_LEAST_SPREAD = 1e-3  # below it lies rounding, and the root's gradient has no bound


def halve(image: Tensor, dim: int) -> Tensor:
    """The image at half its size along a dimension, by a box filter that keeps its mean."""
    image = image.movedim(dim, -1)
    size, half = image.shape[-1], image.shape[-1] // 2
    if size % 2 == 0:
        image = (image[..., 0::2] + image[..., 1::2]) / 2
    elif size > 1:
        index = torch.arange(half, device=image.device)
        outer = image[..., 0:-1:2] * (half - index) + image[..., 2::2] * (index + 1)
        image = (outer + image[..., 1::2] * half) / size
    return image.movedim(-1, dim)


def color_chain(texture: Image, coverage: Tensor | None = None) -> list[Image]:
    """RGB levels. With `coverage` `[1, H, W]`, what lies in holes is left out of the averages."""
    given = [
        Encoded(as_rgb(level.texels), level.srgb) if isinstance(level, Encoded) else as_rgb(level)
        for level in _stored_levels(texture)
    ]
    last = linear(given[-1])
    if coverage is None or coverage.shape[1:] != last.shape[1:]:
        smaller = _averages(last)[1:]
    else:
        smaller = _covered_averages(last, coverage)
    srgb = isinstance(texture, Encoded) and texture.srgb
    return given + [Encoded.encode(one, srgb) if is_bytes(texture) else one for one in smaller]


def normal_chain(texture: Image) -> list[Image]:
    """Levels of x, y and spread. A map of two channels, or without a height, gives x and y."""
    stored = [_sideways(linear(level)) for level in _stored_levels(texture)]
    levels = _means_and_spreads(stored[0])
    for index, own in enumerate(stored[: len(levels)]):
        mean, spread = levels[index].split(2)
        levels[index] = torch.cat([(own if own.shape == mean.shape else mean) / 2 + 0.5, spread])
    for index in range(len(stored), len(levels)):
        levels[index] = torch.cat([levels[index][:2] / 2 + 0.5, levels[index][2:]])
    return [Encoded.encode(level, False) if is_bytes(texture) else level for level in levels]


def brightness(texture: Image) -> Tensor:
    """An image's luminance `[1, H, W]`."""
    return luminance(as_rgb(linear(texture)))


def bump_chain(texture: Image, wrap: tuple[str, str], spreads: bool) -> list[Image]:
    """Levels of the red channel's slopes by central differences, or of their `spreads`."""
    height, slopes = linear(texture)[:1], []
    for dim, mode in zip((2, 1), wrap):
        rows = height.transpose(dim, 2)
        padded = pad(rows, (1, 1), "circular" if mode == "repeat" else "replicate")
        slopes.append(
            ((padded[..., 2:] - padded[..., :-2]) * (rows.shape[2] / 2)).transpose(dim, 2)
        )
    levels = zip(*map(_means_and_spreads, slopes))
    return [pad(torch.stack(pair)[:, int(spreads)], (0, 0, 0, 0, 0, 1)) for pair in levels]


def is_bytes(image: Image) -> bool:
    """Whether an image is 8-bit."""
    return isinstance(image, Encoded) and not image.texels.is_floating_point()


def linear(image: Image) -> Tensor:
    """An image's linear float32 `[C, H, W]`."""
    return image.decode() if isinstance(image, Encoded) else image.float()


def _stored_levels(texture: Image) -> list[Image]:
    if isinstance(texture, Encoded):
        return [Encoded(texels, texture.srgb) for texels in (texture.texels, *texture.mips)]
    return [texture]


def _averages(image: Tensor) -> list[Tensor]:
    levels = [image]
    while levels[-1].shape[1:] != (1, 1):
        levels.append(halve(halve(levels[-1], 1), 2))
    return levels


def _covered_averages(color: Tensor, coverage: Tensor) -> list[Tensor]:
    """Levels from 1 on. Filters read holes too, so these take the next level's colour."""
    weights = coverage + 1e-8  # a texture may be all hole
    *sums, last = _averages(torch.cat([color * weights, weights]))
    levels = [last[:3] / last[3:]]
    for level in reversed(sums[1:]):
        around = interpolate(levels[0][None], level.shape[1:], mode="nearest-exact")[0]
        levels.insert(0, (level[:3] + around * 1e-4) / (level[3:] + 1e-4))
    return levels if sums else []


def _sideways(image: Tensor) -> Tensor:
    """The x and y `[2, H, W]` of a normal map's unit normals."""
    vectors = (image if len(image) == 2 else as_rgb(image)) * 2 - 1
    if len(vectors) == 2:
        return vectors
    return normalize(vectors, dim=0)[:2].where(vectors[2:] > 0, vectors[:2])


def _means_and_spreads(vectors: Tensor) -> list[Tensor]:
    """Levels `[C + 1, H, W]` of vectors `[C, H, W]`."""
    levels = []
    for moments in _averages(torch.cat([vectors, vectors.square().sum(0, keepdim=True)])):
        variance = moments[-1:] - moments[:-1].square().sum(0, keepdim=True)
        spread = variance.clamp(min=_LEAST_SPREAD**2).sqrt()
        levels.append(torch.cat([moments[:-1], spread.where(variance > _LEAST_SPREAD**2, 0.0)]))
    return levels
