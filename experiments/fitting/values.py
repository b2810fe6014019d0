"""One number or colour of a material, as an unknown."""

import copy
import math
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from stillray.errors import ArgumentError
from stillray.experiments.fitting.unknown import Unknown
from stillray.render import Camera, Scene
from stillray.render.checks import as_tensor, check_choice, check_finite
from stillray.render.shading.bsdf.microfacet import SMOOTH_ROUGHNESS

_ROUGH = (1.1 * SMOOTH_ROUGHNESS, 1.0)  # a smoother surface is a mirror, with no gradient
RANGES = {
    **dict.fromkeys(["base_color", "specular_color", "sheen_color"], (0.0, 1.0)),
    **dict.fromkeys(["roughness", "clearcoat_roughness", "sheen_roughness"], _ROUGH),
    **dict.fromkeys(["metallic", "specular", "transmission", "clearcoat"], (0.0, 1.0)),
    **dict.fromkeys(["emission", "absorption"], (0.0, math.inf)),
    "anisotropy": (0.0, 1.0),
    "ior": (1.01, 4.0),
}


class MaterialValue(Unknown):
    """A material's roughness, or another of its values. The learning rate is in its own unit.

    Args:
        start: where it starts if the scene is the truth: a number, or three for a colour.
    """

    def __init__(
        self,
        scene: Scene,
        cameras: Camera,
        *,
        material: str,
        value: str = "roughness",
        start: Any = 0.5,
    ) -> None:
        super().__init__()
        check_choice("a material's value", value, RANGES)
        self._row, self._key = scene.materials.index(str(material)), value
        self._truth = getattr(scene.materials, value)[self._row].detach()
        self._start = as_tensor("start", start, torch.float32)
        check_finite("start", self._start)
        if self._start.shape not in ((), self._truth.shape):
            raise ArgumentError(f"start must be one number, or three for a colour, not {start}")
        self.value = nn.Parameter(self._truth.clone())

    def forward(self, scene: Scene, cameras: Camera) -> tuple[Scene, Camera]:
        return with_value(scene, self._row, self._key, self.value), cameras

    def perturb(self, generator: torch.Generator) -> None:
        self.value.copy_(self._start)

    def errors(self) -> dict[str, float]:
        return {self._key: float((self.value - self._truth).square().mean().sqrt())}

    def constrain(self) -> None:
        self.value.clamp_(*RANGES[self._key])


def with_value(scene: Scene, row: int, key: str, value: Tensor | float) -> Scene:
    """A copy of the scene in which one material has another value."""
    column = getattr(scene.materials, key).clone()
    column[row] = value
    scene = copy.copy(scene)
    scene.materials = replace(scene.materials, **{key: column})
    return scene
