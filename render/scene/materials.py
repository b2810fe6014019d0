"""Materials: one at a time as users write them, and all of a scene's as tensors."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from stillray.errors import ArgumentError
from stillray.render.checks import as_floats, check_choice, check_shape

TEXTURE_SLOTS = (
    "base_color",
    "emission",
    "normal",
    "roughness",
    "metallic",
    "transmission",
    "alpha",
)
_COLORS = ("base_color", "emission")
_SCALARS = (
    "roughness",
    "metallic",
    "specular",
    "ior",
    "transmission",
    "normal_scale",
    "alpha_cutoff",
)
_SWITCHES = ("thin", "double_sided")
MATERIAL_SHAPES: dict[str, tuple[int, ...]] = dict.fromkeys(_COLORS, (3,)) | dict.fromkeys(
    _SCALARS + _SWITCHES, ()
)


@dataclass(eq=False, kw_only=True)
class Material:
    """A surface in glTF's metallic-roughness model. Numbers may be tensors.

    Attributes:
        base_color: linear RGB; the diffuse albedo, a metal's reflectance, or glass's tint.
        emission: linear RGB radiance.
        roughness: 0 to 1; GGX's alpha is its square. Below 0.03 the surface is perfectly smooth.
        metallic: 0 to 1.
        specular: 0 to 1, the strength of a non-metal's reflection. 0 is exactly Lambertian.
        ior: the index of refraction, which also sets a non-metal's reflectance.
        transmission: 0 to 1, the share of a non-metal that is smooth glass.
        thin: glass is a sheet that bends no ray, rather than the boundary of a solid.
        double_sided: it glows from its back too. Reflection is always two-sided.
        normal_scale: multiplies the normal map's x and y.
        alpha_cutoff: there is a hole where the `alpha` texture is below this.
        textures: names from `scene.textures` by slot. A texture multiplies the value of the same
            name: `base_color` and `emission` by its RGB, `transmission` by its red, `roughness` by
            its green and `metallic` by its blue. `alpha` reads its last channel. `normal` is in
            tangent space, with green pointing up the image.
    """

    name: str = ""
    base_color: Any = (0.8, 0.8, 0.8)
    emission: Any = (0.0, 0.0, 0.0)
    roughness: Any = 1.0
    metallic: Any = 0.0
    specular: Any = 1.0
    ior: Any = 1.5
    transmission: Any = 0.0
    thin: bool = False
    double_sided: bool = False
    normal_scale: Any = 1.0
    alpha_cutoff: Any = 0.5
    textures: Mapping[str, str] = field(default_factory=dict)


@dataclass(eq=False, kw_only=True)
class Materials:
    """A scene's M materials. Each field of `Material` is a tensor `[M]` or `[M, 3]` here.

    Change or replace any of them; values outside their range are clamped when rendering.
    `textures[m]` is material m's dict from slot to texture name.
    """

    names: list[str]
    base_color: Tensor
    emission: Tensor
    roughness: Tensor
    metallic: Tensor
    specular: Tensor
    ior: Tensor
    transmission: Tensor
    thin: Tensor
    double_sided: Tensor
    normal_scale: Tensor
    alpha_cutoff: Tensor
    textures: list[dict[str, str]]

    def __len__(self) -> int:
        return len(self.names)

    def index(self, name: str) -> int:
        """The row of the first material of this name."""
        check_choice("a material's name", name, dict.fromkeys(self.names))
        return self.names.index(name)


def stack_materials(materials: Sequence[Material], device: torch.device) -> Materials:
    """The materials as tensors on a device."""
    columns = {
        key: torch.stack(
            [
                as_floats(f"material {one.name!r}: {key}", getattr(one, key), shape).to(device)
                for one in materials
            ]
        )
        for key, shape in MATERIAL_SHAPES.items()
    }
    return Materials(
        names=[one.name for one in materials],
        textures=[dict(one.textures) for one in materials],
        **columns | {key: columns[key].bool() for key in _SWITCHES},
    )


def check_materials(materials: Materials, textures: Mapping[str, Tensor]) -> None:
    """Require one row a material in every field, and textures that the scene has."""
    for key, shape in MATERIAL_SHAPES.items():
        check_shape(f"materials.{key}", getattr(materials, key), (len(materials), *shape))
    if len(materials.textures) != len(materials):
        raise ArgumentError(f"materials.textures must hold {len(materials)} dicts, one a material")
    for name, slots in zip(materials.names, materials.textures):
        for slot, texture in slots.items():
            check_choice(f"material {name!r}: a texture slot", slot, TEXTURE_SLOTS)
            if not isinstance(texture, str) or texture not in textures:
                given = repr(texture) if isinstance(texture, str) else type(texture).__name__
                raise ArgumentError(
                    f"material {name!r}: its {slot} texture, {given}, is no name in scene.textures"
                )
