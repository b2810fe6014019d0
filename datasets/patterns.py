"""Procedural textures, `[C, H, W]` and linear. Equal seeds give equal textures, and they tile."""

import math

import torch
from torch import Tensor

Color = tuple[float, float, float]


def seeded(seed: int) -> torch.Generator:
    """A generator of its own, which leaves torch's global one alone."""
    return torch.Generator().manual_seed(seed)


def coordinates(size: int) -> tuple[Tensor, Tensor]:
    """The texel centres' u (right) and v (down), `[size, size]` each, in 0..1."""
    centres = (torch.arange(size) + 0.5) / size
    u, v = torch.meshgrid(centres, centres, indexing="xy")
    return u, v


def paint(under: Color | Tensor, over: Color | Tensor, cover: Tensor) -> Tensor:
    """`[3, H, W]`: a colour or image laid over another, as far as `cover` `[H, W]` is 1."""
    under, over = (
        layer if isinstance(layer, Tensor) else torch.tensor(layer)[:, None, None]
        for layer in (under, over)
    )
    return under + (over - under) * cover.float().clamp(0, 1)


def noise(size: int, seed: int, across: float, down: float) -> Tensor:
    """`[size, size]` fractal noise of mean 0 and deviation 1, with about so many blobs each way."""
    cycles = torch.fft.fftfreq(size, 1 / size)
    amplitude = 1 / (1 + (cycles / across) ** 2 + (cycles[:, None] / down) ** 2)
    white = torch.randn(size, size, generator=seeded(seed))
    field = torch.fft.ifft2(torch.fft.fft2(white) * amplitude).real
    return (field - field.mean()) / field.std()


def wood(light: Color, dark: Color, seed: int, size: int = 256) -> Tensor:
    """Timber whose grain runs along u."""
    return paint(light, dark, 0.5 + 0.22 * noise(size, seed, 1, 24))


def planks(light: Color, dark: Color, seed: int, rows: int = 8, size: int = 512) -> Tensor:
    """Floorboards that run along u, each with its own shade and grain, their joints staggered."""
    u, v = coordinates(size)
    row = (v * rows).long()
    shade, stagger = torch.rand(2, rows, generator=seeded(seed))
    along = (u + stagger[row]) % 1
    grain = noise(size, seed + 1, 1, 40).gather(1, (along * size).long() % size)
    boards = paint(light, dark, 0.15 + 0.6 * shade[row] + 0.16 * grain)
    is_joint = (along * size < 2) | (v * rows % 1 * size / rows < 2)
    return boards * (1 - 0.6 * is_joint)


def marble(stone: Color, vein: Color, seed: int, size: int = 256) -> Tensor:
    """Stone crossed by thin, wandering veins."""
    u, v = coordinates(size)
    wave = (math.tau * (u + 2 * v) + 1.6 * noise(size, seed, 2, 2)).sin()
    return paint(stone, vein, (-7 * wave.abs()).exp())


def weave(seed: int, threads: int = 64, size: int = 256) -> Tensor:
    """Grey cloth, a little under 1, for a material's colour to tint."""
    u, v = coordinates(size)
    crossing = (math.tau * threads * u).sin() * (math.tau * threads * v).sin()
    slubs = noise(size, seed, 4, 90) + noise(size, seed + 1, 90, 4)
    return (0.85 + 0.07 * crossing + 0.045 * slubs).clamp(0, 1)[None]


def lattice(ground: Color, line: Color, seed: int, cells: int = 3, size: int = 256) -> Tensor:
    """A woollen rug's diamonds, their lines a little uneven."""
    u, v = coordinates(size)
    diamond = (u * cells % 1 - 0.5).abs() + (v * cells % 1 - 0.5).abs()
    distance = (diamond - 0.5 + 0.012 * noise(size, seed, 12, 12)).abs()
    pile = 0.9 + 0.05 * noise(size, seed + 1, 60, 60)
    return (paint(ground, line, 2 - distance * 50) * pile).clamp(0, 1)


def stripes(first: Color, second: Color, count: int, size: int = 256) -> Tensor:
    """`count` pairs of upright stripes."""
    u, _ = coordinates(size)
    return paint(first, second, u * count % 1 < 0.5)


def hills(paper: Color, sun: Color, ridges: list[Color], seed: int, size: int = 256) -> Tensor:
    """A print of a sun over ridges, the farthest first, with a margin of paper."""
    u, v = coordinates(size)
    picture = paint(paper, sun, (0.16 - torch.hypot(u - 0.62, v - 0.32)) * size)
    phases = torch.rand(len(ridges), generator=seeded(seed)) * math.tau
    for index, (color, phase) in enumerate(zip(ridges, phases)):
        crest = 0.48 + 0.42 * index / len(ridges) + 0.06 * ((6 + index) * u + phase).sin()
        picture = paint(picture, color, (v - crest) * size)
    return paint(picture, paper, torch.maximum((u - 0.5).abs(), (v - 0.5).abs()) > 0.44)


def nested_checks(seed: int, size: int = 512) -> Tensor:
    """Random squares within squares, so that every mip level has detail that the next one lacks."""
    generator, levels = seeded(seed), range(1, size.bit_length() - 1)
    shade = torch.zeros(size, size)
    for level in levels:
        signs = torch.randint(2, (size >> level, size >> level), generator=generator) * 2 - 1
        shade += signs.repeat_interleave(1 << level, 0).repeat_interleave(1 << level, 1)
    return paint((0.04, 0.06, 0.1), (0.85, 0.78, 0.62), 0.5 + 0.3 * shade / math.sqrt(len(levels)))


def halo(size: int = 64) -> Tensor:
    """A grey glare that is 1 in the middle and fades to nothing at the rim."""
    u, v = coordinates(size)
    away = 2 * torch.hypot(u - 0.5, v - 0.5)
    return ((1 - away).clamp(min=0) ** 2 / (1 + 6 * away**2))[None]


def plume(seed: int, size: int = 64) -> Tensor:
    """A grey wisp that widens and thins as it rises, and is 0 along all four edges."""
    u, v = coordinates(size)
    drift = (1 - v) * 0.07 * noise(size, seed, 1, 3)
    body = (1 - ((u - 0.5 + drift) / (0.42 - 0.26 * v)) ** 2).clamp(min=0) ** 2
    return (body * v * (8 - 8 * v).clamp(max=1) * (4 * u * (1 - u)))[None]


def stained_glass(colors: list[Color], seed: int, panes: int = 24, size: int = 128) -> Tensor:
    """Panes of these colours in turn, about scattered points, with dark leads between them."""
    sites = torch.rand(panes, 2, 1, 1, generator=seeded(seed))
    offsets = (torch.stack(coordinates(size)) - sites + 0.5) % 1 - 0.5
    distances, nearest = offsets.square().sum(dim=1).sqrt().topk(2, dim=0, largest=False)
    glass = torch.tensor(colors).T[:, nearest[0] % len(colors)]
    return paint((0.02, 0.02, 0.02), glass, (distances[1] - distances[0]) * size - 1)
