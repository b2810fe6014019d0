"""Random tiling fields `[H, W]` in 0..1, and the textures that are made of them."""

import math
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import normalize

from stillray.datasets.patterns import coordinates, nested_checks, noise
from stillray.datasets.random_scenes.dice import Dice

SIZE = 256

Motif = Callable[[Dice], Tensor]


def clouds(dice: Dice) -> Tensor:
    blobs = dice.scale(1, 60)
    return 0.5 + 0.22 * noise(SIZE, dice.key(), blobs, blobs)


def grain(dice: Dice) -> Tensor:
    return 0.5 + 0.22 * noise(SIZE, dice.key(), dice.scale(0.7, 3), dice.scale(15, 80))


def blotches(dice: Dice) -> Tensor:
    return (0.5 + (clouds(dice) - dice.uniform(0.35, 0.7)) * dice.scale(3, 40)).clamp(0, 1)


def veins(dice: Dice) -> Tensor:
    u, v = coordinates(SIZE)
    wander = dice.scale(0.3, 2.5) * noise(SIZE, dice.key(), 2, 2)
    wave = (math.tau * (dice.randint(0, 2) * u + dice.count(1, 12) * v) + wander).sin()
    return 1 - (-dice.scale(1, 9) * wave.abs()).exp()


def masonry(dice: Dice) -> Tensor:
    """Tiles, bricks or boards, each of its own shade, with dark joints."""
    rows = 2 * dice.count(1, 8)
    columns = max(rows // dice.choice((1, 1, 2, 3, 8)), 1)
    u, v = coordinates(SIZE)
    row = (v * rows).long()
    shifts = dice.choice((torch.zeros(rows), torch.arange(rows) / 2, dice.tensor(rows)))
    along = u * columns + shifts[row]
    shade = dice.tensor(rows, columns)[row, along.long() % columns]
    inside = torch.minimum(along % 1 / columns, v * rows % 1 / rows) * SIZE
    detail = dice.choice((clouds, grain))(dice) - 0.5
    face = 1 - dice.uniform(0.05, 0.7) * shade + dice.uniform(0, 0.7) * detail
    return face * (inside - dice.scale(0.5, 3)).clamp(0, 1)


def checks(dice: Dice) -> Tensor:
    """Squares, stripes, plaid or zigzags."""
    u, v = coordinates(SIZE)
    count, duty = dice.count(1, 24), dice.choice((0.5, dice.uniform(0.1, 0.9)))
    if dice.chance(0.3):
        u, v = u + v, u - v
    elif dice.chance(0.2):
        u = u + (v * count % 1 - 0.5).abs() / count
    across, down = ((one * count % 1 < duty).float() for one in (u, v))
    return dice.choice((across, across, (across - down).abs(), (across + down) / 2))


def ornament(dice: Dice) -> Tensor:
    """Dots, rings and rosettes in rows."""
    count = dice.count(1, 16)
    x, y = (one * count % 1 - 0.5 for one in coordinates(SIZE))
    petals = 1 + dice.uniform(0, 0.4) * (dice.choice((0, 4, 5, 8)) * torch.atan2(y, x)).cos()
    rings = (torch.hypot(x, y) * petals * dice.scale(5, 30)).cos()
    return (0.5 + dice.scale(0.5, 8) * rings).clamp(0, 1)


def cobbles(dice: Dice) -> Tensor:
    """Voronoi cells, with cracks between them."""
    count, cell = dice.choice((4, 8, 16, 32)), torch.stack(coordinates(SIZE // 2))
    sites = dice.tensor(3, count, count).repeat_interleave(SIZE // 2 // count, 1)
    sites, within = sites.repeat_interleave(SIZE // 2 // count, 2), cell * count % 1
    steps = [(x, y) for x in (-1, 0, 1) for y in (-1, 0, 1)]
    near = torch.stack([sites.roll([-n * SIZE // 2 // count for n in s], (2, 1)) for s in steps])
    offsets = near[:, :2] + torch.tensor(steps)[..., None, None] - within
    distances, which = offsets.square().sum(1).sqrt().topk(2, dim=0, largest=False)
    crack = ((distances[1] - distances[0]) * dice.scale(3, 20)).clamp(max=1)
    return crack * (1 - dice.uniform(0, 0.7) * near[:, 2].gather(0, which[:1])[0])


def cloth(dice: Dice) -> Tensor:
    u, v = coordinates(SIZE)
    threads = math.tau * dice.count(8, 64)
    return 0.3 * (threads * u).sin() * (threads * v).sin() + 0.25 + 0.5 * clouds(dice)


def lettering(dice: Dice) -> Tensor:
    """Lines of blocky glyphs."""
    cells = dice.choice((32, 64, 128))
    index = torch.arange(cells)
    inked = (dice.tensor(cells, cells) < 0.55) & (index % 4 < 3) & (index % 8 < 5)[:, None]
    words = dice.tensor(cells // 8, cells // 4) < 0.8
    inked &= words.repeat_interleave(8, 0).repeat_interleave(4, 1)
    return 1 - inked.float().repeat_interleave(2, 0).repeat_interleave(2, 1)


def squares(dice: Dice) -> Tensor:
    return nested_checks(dice.key(), SIZE)[0]


MOTIFS: dict[Motif, float] = {
    **{clouds: 3, grain: 3, masonry: 4, checks: 2, veins: 1.5, blotches: 1.5},
    **{ornament: 1.2, cobbles: 1.2, cloth: 1.2, lettering: 0.6, squares: 0.4},
}


def collage(dice: Dice, colors: Tensor) -> Tensor:
    """`[3, H, W]`: discs and oblongs of `colors` `[N, 3]` that hide each other, as in a photo."""
    u, v = (one.numpy() for one in coordinates(SIZE))
    top = torch.zeros(SIZE, SIZE, dtype=torch.int64)
    for index in range(1, len(colors)):
        half = 0.5 / index**0.6
        x = abs((u[:1] - dice.random()) % 1 - 0.5) * dice.scale(0.5, 2)
        y = abs((v[:, :1] - dice.random()) % 1 - 0.5)
        inside = x * x + y * y < half * half if index % 3 else (x < half) & (y < half)
        top.numpy()[inside] = index
    return colors.T[:, top] * (0.7 + 0.3 * clouds(dice))


def normal_map(height: Tensor, slope: float) -> Tensor:
    """`[3, H, W]` in 0..1, of a surface whose typical slope is `slope`."""
    right, up = height.roll(-1, 1) - height.roll(1, 1), height.roll(1, 0) - height.roll(-1, 0)
    gain = slope / float((right.square() + up.square()).mean().sqrt().clamp(min=0.03))
    normals = torch.stack([-gain * right, -gain * up, torch.ones_like(up)], dim=2)
    return normalize(normals, dim=2).permute(2, 0, 1).contiguous() / 2 + 0.5


def leaves_mask(dice: Dice) -> Tensor:
    """One leaf, a frond or a spray of leaves, to fit a card once."""
    u, v = coordinates(SIZE // 2)
    outline = 0.48 * (math.pi * v).sin() ** dice.uniform(0.5, 1.2) - (u - 0.5).abs()
    frond = (math.tau * dice.randint(5, 14) * (v + 0.6 * (u - 0.5).abs())).sin() + 0.2
    spray = noise(SIZE // 2, dice.key(), 7, 7)
    inside = dice.choice((outline, frond.where((u - 0.5).abs() > 0.02, 1.0), spray))
    return ((outline > 0) & (inside > 0)).float()


def grille_mask(dice: Dice) -> Tensor:
    """Wire mesh, slots or punched holes."""
    u, v = coordinates(SIZE // 2)
    if dice.chance(0.4):
        u, v = u + v, u - v
    count, half = dice.count(2, 10), dice.uniform(0.27, 0.44)
    x, y = ((one * count % 1 - 0.5).abs() for one in (u, v))
    return (dice.choice((x.maximum(y), x.maximum(y), torch.hypot(x, y), x)) > half).float()
