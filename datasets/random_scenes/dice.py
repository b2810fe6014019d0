"""The random numbers of one scene."""

import colorsys
import math
import random
from collections.abc import Mapping
from typing import TypeVar

import torch
from torch import Tensor

from stillray.datasets.patterns import Color, seeded

Option = TypeVar("Option")


class Dice(random.Random):
    """Python's generator, with the draws that scenes need."""

    def chance(self, probability: float) -> bool:
        return self.random() < probability

    def scale(self, low: float, high: float) -> float:
        """A number whose logarithm is uniform."""
        return low * (high / low) ** self.random()

    def count(self, low: int, high: int) -> int:
        """A whole number from `low` to `high`, small ones more often."""
        return int(self.scale(low, high + 1))

    def about(self, reach: float) -> float:
        return self.uniform(-reach, reach)

    def angle(self) -> float:
        """Radians."""
        return self.uniform(0, math.tau)

    def weighted(self, weights: Mapping[Option, float]) -> Option:
        return self.choices(list(weights), list(weights.values()))[0]

    def key(self) -> int:
        """A seed for another generator."""
        return self.getrandbits(48)

    def tensor(self, *shape: int, low: float = 0.0, high: float = 1.0) -> Tensor:
        """Uniform numbers, on the CPU."""
        return low + (high - low) * torch.rand(shape, generator=seeded(self.key()))

    def color(self, value: float, saturation: float, hue: float | None = None) -> Color:
        """Linear RGB whose largest channel is `value`; of any hue, unless given one in turns."""
        return colorsys.hsv_to_rgb(self.random() if hue is None else hue % 1, saturation, value)

    def light_color(self, vivid: float = 0.12) -> Color:
        """White, warm or cool, or with the chance `vivid` any strong colour. Its mean is 1."""
        if self.chance(vivid):
            red, green, blue = self.color(1, self.uniform(0.5, 0.98))
        else:
            warmth = 0.0 if self.chance(0.4) else self.uniform(-0.3, 0.45)
            red, green, blue = math.exp(0.7 * warmth), 1.0, math.exp(-1.2 * warmth)
        return brighter((red, green, blue), 3 / (red + green + blue))


def brighter(color: Color, factor: float) -> Color:
    return color[0] * factor, color[1] * factor, color[2] * factor
