"""What the network sees. None of it changes with the scale of the light or the scene's units."""

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, interpolate

from stillray.denoise.inputs import read
from stillray.denoise.lobes import albedos_of, remoteness_of
from stillray.denoise.neural.memory import Recollection, accumulated
from stillray.denoise.neural.pyramid import LEVELS, padded, shifted
from stillray.denoise.pixels import LEAST_SCALE, box_mean, dot
from stillray.render.display.luminance import luminance
from stillray.render.frame import LEAST_ALBEDO, Frame
from stillray.render.vector import safe_sqrt

FINE_FEATURES, COARSE_FEATURES = 56, 8
"""Channels at full size, and at each smaller level."""

DARKEST = 1e-3
"""Light below this share of its surroundings' is black to the network."""


def features_of(frame: Frame, samples: Tensor, past: Recollection, exact: bool) -> list[Tensor]:
    """`[B, C, H / 2**l, W / 2**l]` for each level l, of the picture as `padded` extends it.

    Args:
        frame: with tags for ids.
        samples: `[B, 2, 3, H, W]`.
        exact: let gradients pass through all of them, not through the hidden channels alone.
    """
    with torch.set_grad_enabled(exact and torch.is_grad_enabled()):
        memory, mixed = past.memory, accumulated(past.memory, samples, 1.0).mean
        lights = [*map(luminance, (samples, mixed, memory.mean, memory.output)), memory.fast]
        pyramid = [padded(torch.cat(lights, dim=2)).flatten(1, 2)]
        while len(pyramid) < LEVELS:
            pyramid.append(avg_pool2d(pyramid[-1], 2))
        pyramid = [level.unflatten(1, (2, -1)) for level in pyramid]
        around = box_mean(pyramid[-1][:, :, 1], 1) + LEAST_SCALE
        scales = [
            interpolate(around, level.shape[-2:], mode="bilinear")[:, :, None] for level in pyramid
        ]
        light = [_changes(x / s, gain) for gain, (x, s) in enumerate(zip(pyramid, scales), 2)]
        scale = scales[0][..., : samples.shape[-2], : samples.shape[-1]]
        own = [*_details(samples, mixed, past, scale), *_surfaces(frame), *_moves(frame, past)]
    rest = padded(torch.cat([*own, memory.hidden.flatten(1, 2)], dim=1))
    return [torch.cat([light[0], rest], dim=1), *light[1:]]


def _changes(lights: Tensor, gain: float) -> Tensor:
    """8 channels: each lobe's brightness, and how three means differ from the last output.

    They are pooled in linear light, where noise averages out and a change of light shows.
    """
    sample, mixed, mean, output, fast = lights.split(1, dim=2)
    changes = [
        _contrast(light, output) * factor
        for light, factor in ((sample, gain / 2), (mean, gain), (fast, gain))
    ]
    return torch.cat([_stops(mixed), *changes], dim=2).flatten(1, 2)


def _details(samples: Tensor, mixed: Tensor, past: Recollection, scale: Tensor) -> list[Tensor]:
    """20 channels on the light of single pixels, over that of their surroundings, `scale`."""
    memory = past.memory
    sample, mean, output, reflected = (
        luminance(light) / scale for light in (samples, memory.mean, memory.output, past.reflected)
    )
    spread = memory.spread / scale
    lobes = [
        _stops(sample),
        sample.log1p(),
        _stops(output),
        2 * spread / (spread + mean + DARKEST),
        memory.length.log1p() / 2,
        _chroma(mixed / scale),
        _chroma(memory.output / scale),
    ]
    followed = [_stops(reflected)[:, 1], 2 * _contrast(reflected, output)[:, 1]]
    return [torch.cat(lobes, dim=2).flatten(1, 2), *followed]


def _surfaces(frame: Frame) -> list[Tensor]:
    """19 channels: the material, the normal, and what changes towards the right and below."""
    assert frame.object_id is not None
    albedos, normal = albedos_of(frame).clamp(LEAST_ALBEDO, 1), read(frame, "normal").clamp(-1, 1)
    position, depth = read(frame, "position"), read(frame, "depth").abs()
    features = [
        luminance(albedos).log().flatten(1, 2) / 3 + 1,
        (albedos > LEAST_ALBEDO).all(dim=2).float(),
        2 * remoteness_of(frame).flatten(1, 2),
        2 * read(frame, "roughness").clamp(0, 1) - 1,
        normal,
        torch.ones_like(depth),  # against the convolutions' zeros, it shows the picture's border
    ]
    for x, y in ((1, 0), (0, 1)):
        step, chord = shifted(position, x, y) - position, shifted(normal, x, y) - normal
        other = shifted(depth, x, y)
        features += [
            2 * dot(step, normal) / safe_sqrt(dot(step, step)),
            (30 * (other - depth) / (other + depth + LEAST_SCALE)).tanh(),
            (10 * safe_sqrt(dot(chord, chord))).log1p() / 2,
            (shifted(frame.object_id, x, y) != frame.object_id).float(),
        ]
    return features


def _moves(frame: Frame, past: Recollection) -> list[Tensor]:
    """5 channels on how far the history has moved, and how much of it was found."""
    speeds = (safe_sqrt(dot(step, step)) for step in (read(frame, "motion"), past.slide))
    sizes = [size.clamp(max=50).log1p() / 2 for size in (*speeds, 20 * past.turn)]
    return [*sizes, past.coverage, past.reflected_coverage]


def _stops(light: Tensor) -> Tensor:
    return (light + DARKEST).log() / 2


def _contrast(light: Tensor, other: Tensor) -> Tensor:
    return (light - other) / (light + other + DARKEST)


def _chroma(color: Tensor) -> Tensor:
    red, green, blue = color.split(1, dim=2)
    return 2 * torch.cat([red - green, blue - green], dim=2) / (red + green + blue + DARKEST)
