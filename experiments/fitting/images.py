"""A texture and a sky, as unknowns."""

import copy
import math
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate

from stillray.errors import ArgumentError
from stillray.experiments.fitting.unknown import Unknown
from stillray.experiments.fitting.values import RANGES, with_value
from stillray.render import Camera, Scene
from stillray.render.checks import as_count, check_choice
from stillray.render.scene.materials import COLOR_SLOTS, SLOT_CHANNELS
from stillray.render.scene.textures import Textures, as_rgb

SEEN = 0.1
"""A texel is seen if it sways the pictures by this share of what the mean texel does."""

_SLOTS = [slot for slot in (*COLOR_SLOTS, *SLOT_CHANNELS) if slot != "anisotropy"]
_MOST_TEXELS_A_SIDE = 8192
_NEW_TEXTURE = (64, 64)
_DARK = 0.01  # of the sky's mean; added before logarithms, so that black has one


class Image(Unknown):
    """Texels `[C, H, W]`. They start flat at the truth's mean, the best guess with no detail."""

    label: str

    def __init__(self, truth: Tensor) -> None:
        super().__init__()
        self.truth = truth.detach()
        self.texels = nn.Parameter(self.truth.clone())
        self.start = self.truth
        self.seen = torch.ones_like(self.truth[0], dtype=torch.bool)

    def shown(self, texels: Tensor) -> Tensor:
        """Such texels as linear RGB, for a gallery."""
        return as_rgb(texels)

    def perturb(self, generator: torch.Generator) -> None:
        self.texels.copy_(self.truth.mean(dim=(1, 2), keepdim=True))

    def note_influence(self) -> None:
        assert self.texels.grad is not None
        influence = self.texels.grad.abs().sum(dim=0)
        self.start, self.seen = self.texels.detach().clone(), influence > SEEN * influence.mean()

    def errors(self) -> dict[str, float]:
        return {self.label: float((self.texels - self.truth)[:, self.seen].square().mean().sqrt())}


class Texture(Image):
    """A material's texture in one slot. Every material that has it there gets the fitted one.

    A material without one gets one, which takes over its value. The learning rate is linear.

    Args:
        material, texture: the name of one or the other. `texture` holds if both are given.
        size: `[width, height]`, if not the texture's own.
    """

    label = "texels (linear)"

    def __init__(
        self,
        scene: Scene,
        cameras: Camera,
        *,
        material: str | None = None,
        texture: str | None = None,
        slot: str = "base_color",
        size: Any = None,
    ) -> None:
        check_choice("slot", slot, _SLOTS)
        in_slot = [slots.get(slot) for slots in scene.materials.textures]
        if texture is not None:
            texture = str(texture)
            check_choice(f"a {slot} texture's name", texture, dict.fromkeys(filter(None, in_slot)))
        row = scene.materials.index(str(material)) if texture is None else in_slot.index(texture)
        old = in_slot[row]
        rows = [row] if old is None else [i for i, name in enumerate(in_slot) if name == old]
        _check_uvs(scene, row, slot)
        if old is None:
            value = getattr(scene.materials, slot)[row]
            truth = value.view(-1, 1, 1).expand(-1, *_NEW_TEXTURE)
        else:
            truth = as_rgb(scene.textures[old])
            truth = truth[SLOT_CHANNELS[slot], None] if slot in SLOT_CHANNELS else truth
        super().__init__(_resized(truth, size))
        self._slot, self._rows, self._old = slot, rows, old
        self._name = f"fitted {scene.materials.names[row]} {slot}"

    def forward(self, scene: Scene, cameras: Camera) -> tuple[Scene, Camera]:
        if self._old is None:
            scene = with_value(scene, self._rows[0], self._slot, 1.0)
        scene, name = copy.copy(scene), self._name
        slots = [dict(one) for one in scene.materials.textures]
        for row in self._rows:
            slots[row].pop(self._slot, None)
        if self._old and not any(self._old in one.values() for one in slots):
            name = self._old
        for row in self._rows:
            slots[row][self._slot] = name
        scene.materials = replace(scene.materials, textures=slots)
        scene.textures = Textures(scene.textures)
        scene.textures[name] = self.texels
        return scene, cameras

    def constrain(self) -> None:
        self.texels.clamp_(*RANGES[self._slot])


class Environment(Image):
    """The sky, held in stops, which is also the learning rate's unit.

    Args:
        size: `[width, height]`, if not the sky's own.
    """

    label = "texels (stops)"

    def __init__(self, scene: Scene, cameras: Camera, *, size: Any = None) -> None:
        if scene.environment is None or not scene.environment.any():
            raise ArgumentError("the scene has no sky to start from; give one as environment=")
        sky = _resized(scene.environment.detach().float().clamp(min=0), size)
        dark = _DARK * float(sky.mean())
        super().__init__((sky + dark).log2())
        self._dark = dark

    def shown(self, texels: Tensor) -> Tensor:
        return (texels.exp2() - self._dark).clamp(min=0)

    def forward(self, scene: Scene, cameras: Camera) -> tuple[Scene, Camera]:
        scene = copy.copy(scene)
        scene.environment = self.texels.exp2() - self._dark
        return scene, cameras

    def constrain(self) -> None:
        self.texels.clamp_(min=math.log2(1.001 * self._dark))


def _resized(image: Tensor, size: Any) -> Tensor:
    if size is None:
        return image.contiguous()
    if not isinstance(size, list | tuple) or len(size) != 2:
        raise ArgumentError(f"size must be [width,height], not {size}")
    width, height = (as_count("a side in size", side, 1, _MOST_TEXELS_A_SIDE) for side in size)
    return interpolate(image[None], (height, width), mode="bilinear", antialias=True)[0]


def _check_uvs(scene: Scene, row: int, slot: str) -> None:
    mapping = scene.materials.mappings[row].get(slot)
    is_second = mapping is not None and mapping.uv_set == 1 and scene.second_uvs is not None
    uvs: Any = scene.second_uvs if is_second else scene.uvs
    if not uvs[scene.faces[scene.material_ids == row]].any():
        raise ArgumentError(f"material {scene.materials.names[row]!r} is on no mesh that has UVs")
