"""A scene's materials as one table, and their values at a hit."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from stillray.render.scene.materials import (
    COLOR_SLOTS,
    MATERIAL_SHAPES,
    NORMAL_SLOTS,
    SLOT_CHANNELS,
    TEXTURE_SLOTS,
    WIDE_RANGES,
)
from stillray.render.shading.bsdf.albedos import Table
from stillray.render.shading.detail import detailed
from stillray.render.shading.geometry import Needs
from stillray.render.shading.normals import Relief
from stillray.render.shading.surface import Surface
from stillray.render.shading.texture_set import Texels, TextureSet
from stillray.render.shading.water import wetted
from stillray.render.vector import Vec3, gather, select

SCATTERING_SLOTS = (*(s for s in TEXTURE_SLOTS if s not in ("emission", "alpha")), "bump_spread")

RELIEFS = (*NORMAL_SLOTS, "bump")


@dataclass(eq=False, kw_only=True)
class Parameters:
    """A material's values at N hits, textures applied. None stands for a feature not in the scene.

    Attributes:
        floor: each lobe's least weight.
        grain: the anisotropy's direction in the surface's tangent frame, of any length.
        puddle: 0 to 1, how far the surface is that of standing water.
    """

    base_color: Vec3
    roughness: Tensor
    metallic: Tensor
    specular: Tensor
    ior: Tensor
    transmission: Tensor
    thin: Tensor
    floor: Tensor
    specular_color: Vec3 | None = None
    metal_eta: Vec3 | None = None
    metal_k: Vec3 | None = None
    anisotropy: Tensor | None = None
    grain: tuple[Tensor, Tensor] | None = None
    clearcoat: Tensor | None = None
    clearcoat_roughness: Tensor | None = None
    sheen_color: Vec3 | None = None
    sheen_roughness: Tensor | None = None
    normal_map: Relief | None = None
    clearcoat_normal_map: Relief | None = None
    bump_map: Relief | None = None
    bump_spread: Vec3 | None = None
    puddle: Tensor | None = None


@dataclass(eq=False, kw_only=True)
class MaterialTable:
    """The materials, and which features any of them has.

    Attributes:
        scattering: `[M, K]`, the values named in `columns`, a colour taking three.
        emission: `[M, 5]`: RGB, whether the back glows too, and whether vertex colours tint it.
        solids: `[M, 4]`, if any glass absorbs: the RGB absorption, and whether it bounds a solid.
        albedos: the tables of the lobes in use.
        compensated: whether rough lobes get back the light that they lose among their facets.
        has_clear: whether anything may be a perfect mirror or clear glass.
    """

    scattering: Tensor
    columns: tuple[str, ...]
    emission: Tensor
    solids: Tensor | None
    textures: TextureSet
    needs: Needs
    albedos: dict[str, Table]
    compensated: bool
    has_gloss: bool
    has_glass: bool
    has_clear: bool

    def parameters(self, surface: Surface, texels: Texels) -> Parameters:
        """The values at each hit, clamped to their ranges."""
        row = _by_name(gather(self.scattering, surface.material), self.columns)
        reliefs = {f"{s}_map": (texels[s], row[f"{s}_scale"]) for s in RELIEFS if s in texels}
        if surface.color is not None:
            row["base_color"] = row["base_color"] * surface.color
        for slot, texel in texels.items():
            if slot in SLOT_CHANNELS:
                row[slot] = row[slot] * (texel.x, texel.y, texel.z)[SLOT_CHANNELS[slot]]
            elif slot in COLOR_SLOTS and slot in row:
                row[slot] = row[slot] * texel
        if "detail" in texels:
            row["base_color"] = detailed(row["base_color"], texels["detail"])
        angle = row.pop("anisotropy_angle", None)
        values = {
            name: value.clamp(*WIDE_RANGES.get(name, (0, 1)))
            for name, value in row.items()
            if not name.endswith("_scale")
        }
        values |= {name: _whole_if_nearly(values[name]) for name in ("metallic", "transmission")}
        values |= {"thin": row["thin"] > 0, "floor": row["floor"].detach(), **reliefs}
        grain = None if angle is None else _grain(angle, texels.get("anisotropy"))
        given = Parameters(grain=grain, bump_spread=texels.get("bump_spread"), **values)
        return wetted(given, texels["water"]) if "water" in texels else given

    def glow(self, material: Tensor, front: Tensor, color: Vec3 | None) -> Vec3:
        """The radiance of materials `[N]` at vertex colours, from either side, before textures."""
        red, green, blue, double_sided, tinted = gather(self.emission, material)
        radiance = select(front | (double_sided > 0), Vec3(red, green, blue), 0.0)
        return radiance if color is None else radiance * select(tinted > 0, color, 1.0)


def _by_name(columns: Iterable[Tensor], names: Sequence[str]) -> dict[str, Any]:
    """A table's columns as the tensors and `Vec3`s of these material values."""
    rest = iter(columns)
    return {
        name: Vec3(next(rest), next(rest), next(rest)) if MATERIAL_SHAPES.get(name) else next(rest)
        for name in names
    }


def _whole_if_nearly(share: Tensor) -> Tensor:
    """Exactly 1 where only a texture filter's rounding keeps it below."""
    return share + torch.where(share > 1 - 1e-5, 1 - share, 0.0).detach()


def _grain(degrees: Tensor, texel: Vec3 | None) -> tuple[Tensor, Tensor]:
    cosine, sine = (degrees * (math.pi / 180)).cos(), (degrees * (math.pi / 180)).sin()
    if texel is None:
        return cosine, sine
    x, y = texel.x * 2 - 1, texel.y * 2 - 1
    return cosine * x - sine * y, sine * x + cosine * y
