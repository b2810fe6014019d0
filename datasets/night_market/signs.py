"""Neon, screens, and the gate at the street's end."""

import math
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from stillray.datasets import neon
from stillray.datasets.neon import Glyph, arc
from stillray.datasets.night_market.lot import FAR_END, HALF_WIDTH, LEFT, RIGHT, Lot, card
from stillray.datasets.patterns import Color
from stillray.datasets.random_scenes.dice import brighter
from stillray.datasets.random_scenes.forms import Span, boxes, copies, tubes, xyz
from stillray.datasets.shapes import placement, sheet, sphere
from stillray.render import Material, PointLight, SpotLight

_PINK, _CYAN, _GREEN = (1.0, 0.04, 0.32), (0.03, 0.7, 1.0), (0.15, 1.0, 0.3)
_GOLD, _VIOLET = (1.0, 0.5, 0.04), (0.4, 0.12, 1.0)
_RADIANCE = 6.0

_LETTERS: dict[str, Glyph] = {
    "S": [[*arc(0.5, 0.75, 0.25, 20, 270), *arc(0.5, 0.25, 0.25, 60, -160)]],
    "T": [[(0.1, 1), (0.9, 1)], [(0.5, 1), (0.5, 0)]],
    "I": [[(0.5, 0), (0.5, 1)], [(0.3, 0), (0.7, 0)], [(0.3, 1), (0.7, 1)]],
    "L": [[(0.2, 1), (0.2, 0), (0.85, 0)]],
    "R": [
        [(0.2, 0), (0.2, 1), *arc(0.52, 0.72, 0.28, 90, -90), (0.2, 0.44)],
        [(0.5, 0.44), (0.85, 0)],
    ],
    "A": [[(0.05, 0), (0.5, 1), (0.95, 0)], [(0.2, 0.33), (0.8, 0.33)]],
    "Y": [[(0.1, 1), (0.5, 0.48), (0.9, 1)], [(0.5, 0.48), (0.5, 0)]],
}
_BOWL: Glyph = [
    [*arc(0, 0, 0.36, 180, 360), (-0.36, 0)],
    [(-0.14, -0.4), (0.14, -0.4)],
    [(0.05, 0.06), (0.42, 0.42)],
    *([(x, 0.08), (x - 0.05, 0.2), (x + 0.03, 0.3), (x - 0.02, 0.42)] for x in (-0.22, -0.06)),
]
# Each sign's side, y and z, and the colours of its words and its rim.
_BLADES = {
    "pink": (RIGHT, 3.9, 0.5, _PINK, _VIOLET),
    "cyan": (LEFT, 3.85, 0.25, _CYAN, _CYAN),
    "green": (RIGHT, 3.1, -8.4, _GREEN, _GOLD),
    "rose": (LEFT, 3.3, -5.6, _PINK, _PINK),
    "gold": (LEFT, 2.5, -13.0, _GOLD, _PINK),
}
_FAN_HEIGHT, _FAN_RADIUS = 2.6, 1.5


def add_signs(lot: Lot) -> None:
    """Blades that stand out from the fronts, a footbridge that bears the name, and a screen."""
    for name, (side, y, z, color, rim) in _BLADES.items():
        words = neon.written(
            [neon.invented_glyph(lot.dice) for _ in range(3)], 0.42, downwards=True
        )
        _blade(lot, name, (side, y, z), (0.74, 1.9), [(color, words), (rim, [_frame(0.74, 1.9)])])
    bowl: list[tuple[Color, Glyph]] = [(_GOLD, _BOWL), (_CYAN, [arc(0, 0, 0.56)])]
    _blade(lot, "bowl", (RIGHT, 3.6, -3.4), (1.15, 1.15), bowl)
    _footbridge(lot, 4.6, -10.2)
    case = boxes([(-0.42, -0.33, -0.3, 0.42, 0.33, -0.005)], lot["iron"])
    lot.add([case, card((0, 0, 0), 0.76, 0.58, lot["screen"])], (-3.05, 3.3, 2.3), 0.45)


def _tube(lot: Lot, sign: str, color: Color, strength: float = 1.0) -> Material:
    """Each sign's has its own name, so that a study can take one sign for a light."""
    return replace(lot["neon"], name=f"neon {sign}", emission=brighter(color, strength * _RADIANCE))


def _frame(width: float, height: float) -> neon.Stroke:
    x, y = width / 2 - 0.03, height / 2 - 0.03
    return [(-x, -y), (x, -y), (x, y), (-x, y), (-x, -y)]


def _blade(
    lot: Lot,
    name: str,
    place: tuple[int, float, float],
    size: tuple[float, float],
    drawings: list[tuple[Color, Glyph]],
) -> None:
    """A dark board on two arms, with tubes on the face that looks up the street."""
    (side, y, z), x, half = place, size[0] / 2, size[1] / 2
    at = side * (HALF_WIDTH - 0.35 - x), y, z
    spans: list[Span] = [(-x, -half, -0.16, x, half, -0.06)]
    left, right = sorted((0, side * (x + 0.35)))
    spans += [(left, h, -0.13, right, h + 0.03, -0.09) for h in (-0.8 * half, 0.8 * half)]
    lot.add([boxes(spans, lot["board"])], at)
    lot.add([neon.bent(lines, 0.015, _tube(lot, name, color)) for color, lines in drawings], at)
    lot.halo((at[0], y, z + 0.05), (size[0] + 1.2, size[1] + 1.6), drawings[0][0], 0.45)


def _footbridge(lot: Lot, y: float, z: float) -> None:
    """Its floor is a grate, under a lamp whose shafts stand in the mist."""
    wide = HALF_WIDTH
    slats = torch.linspace(-wide, wide, 23).tolist()
    spans: list[Span] = [(x - 0.085, y, z - 1.8, x + 0.085, y + 0.03, z) for x in slats]
    spans += [
        (-wide, y + h, a - 0.03, wide, y + h + 0.05, a) for h in (0, 1.05) for a in (z, z - 1.8)
    ]
    spans += [(x - 0.012, y, z - 0.03, x + 0.012, y + 1.05, z) for x in slats]
    lot.add([boxes(spans, lot["iron"])])
    lot.add([boxes([(-2.05, y - 0.3, z, 2.05, y + 0.95, z + 0.04)], lot["board"])])
    name = neon.fitted(neon.written([_LETTERS[one] for one in "STILLRAY"], 0.62), 0, 0, 0.57, 1)
    lot.add(
        [neon.bent(name, 0.034, _tube(lot, "name", _PINK, 1.5))],
        (0, y + 0.47, z + 0.12),
    )
    lot.halo((0, y + 0.47, z + 0.2), (7.0, 2.8), _PINK, 0.5)
    lot.add([card((0, y - 0.14, z + 0.05), 3.9, 0.24, lot["ticker"])])
    lamp = SpotLight(
        position=(0.1, y + 1.25, z - 0.9),
        direction=(0, -1, 0),
        intensity=(14.0, 38.0, 62.0),
        radius=0.01,
        inner_angle=28,
        outer_angle=42,
        reach=14.0,
        fog=14.0,
    )
    lot.lights.append(lamp)


def add_gate(lot: Lot) -> None:
    """The end wall, with a fan turning in a round opening before a lamp, and warning lights."""
    angles = torch.linspace(0, math.tau, 33)
    way = torch.stack([angles.cos(), angles.sin()], dim=1)
    flat = torch.stack([3.6 * way / way.abs().amax(dim=1, keepdim=True), _FAN_RADIUS * way])
    hub = 0.0, _FAN_HEIGHT, FAR_END
    _, opening = points = xyz(flat[..., 0], flat[..., 1], 0)
    wall = sheet(points, flat * torch.tensor([1, -1]), lot["brick"])
    ring = tubes(opening, 0.1, lot["concrete"])
    lot.add([wall, ring, card((0, 0, -3), 7, 7, lot["backlight"])], hub)
    blade = boxes([(-0.16, -0.01, 0.05, 0.16, 0.01, _FAN_RADIUS - 0.1)], lot["iron"])
    fan = copies(blade, torch.zeros(7, 3), yaw=torch.arange(7) * math.tau / 7)
    lot.meshes.append(replace(fan, name="fan", motion=partial(_spin, hub)))
    cool = (8.0, 20.0, 28.0)
    behind = 0.0, _FAN_HEIGHT + 0.3, FAR_END - 2.2
    lot.lights.append(PointLight(position=behind, intensity=cool, radius=0.03, reach=14.0, fog=2.0))
    warnings: dict[float, dict] = {
        -2.6: {"shape": "searchlight", "period": 3.0},
        -1.3: {"signal": "blink", "period": 1.5},
        0.0: {"signal": "pulse", "period": 2.0},
        1.3: {"signal": "flicker"},
        2.6: {"shape": "rotor", "period": 2.0},
    }
    for x, manner in warnings.items():
        at = x, 5.4, FAR_END + 0.4
        lot.add([sphere(at, 0.07, lot.glowing("bulb", _GOLD, 4.0), segments=6)])
        lot.lights.append(PointLight(position=at, intensity=_GOLD, reach=4.0, **manner))


def _spin(hub: tuple[float, float, float], seconds: float) -> Tensor:
    return placement(hub, turn=20 * seconds, axis=(0, 0, 1)) @ placement(turn=90, axis=(1, 0, 0))
