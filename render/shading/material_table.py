"""A scene's materials as one table, and their values at a hit."""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor

from stillray.render.checks import check_finite
from stillray.render.records import tensors_of
from stillray.render.scene.scene import Scene
from stillray.render.scene.textures import Encoded
from stillray.render.shading.atlas import Atlas
from stillray.render.shading.microfacet import SMOOTH_ROUGHNESS, albedo_table
from stillray.render.shading.mipmaps import pack_mipmaps
from stillray.render.shading.surface import Surface
from stillray.render.vector import Vec3, gather, pad_rows, select

Texels = dict[str, Vec3]
"""What each slot's texture reads at N hits; 1 where the material has none."""

SCATTERING_SLOTS = ("base_color", "normal", "roughness", "metallic", "transmission")
_GRADIENT_FLOOR = 0.05


@dataclass(eq=False)
class Parameters:
    """A material's values at N hits, textures applied. `floor` is each lobe's least weight."""

    base_color: Vec3
    roughness: Tensor
    metallic: Tensor
    specular: Tensor
    ior: Tensor
    transmission: Tensor
    thin: Tensor
    normal_scale: Tensor
    floor: Tensor


@dataclass(eq=False)
class MaterialTable:
    """The materials, and which features any of them has. One that wants a gradient counts as had.

    Attributes:
        scattering: `[M, 11]`, the fields of `Parameters`.
        emission: `[M, 4]`, RGB and whether the back glows too.
        textures: by slot in use, int32 `[M]` textures of `atlas`; -1 for none.
        specular_albedos: the microfacet lobe's table, if anything has that lobe.
        has_clear: whether anything may be a perfect mirror or clear glass.
    """

    scattering: Tensor
    emission: Tensor
    textures: dict[str, Tensor]
    atlas: Atlas | None
    specular_albedos: Tensor | None
    has_glass: bool
    has_clear: bool

    @staticmethod
    def of(scene: Scene) -> MaterialTable:
        given = scene.materials
        shares = (given.specular, given.metallic, given.transmission)
        # Without a floor, a lobe whose share is 0 would never be sampled, and its gradient lost.
        floor = _GRADIENT_FLOOR * any(share.requires_grad for share in shares)
        normal_scale = given.normal_scale * torch.tensor(
            ["normal" in slots for slots in given.textures], device=given.normal_scale.device
        )
        columns = [given.base_color, given.roughness, given.metallic, given.specular, given.ior]
        columns += [given.transmission, given.thin, normal_scale, torch.full_like(given.ior, floor)]
        columns += [given.emission, given.double_sided]
        table = torch.column_stack([column.to(scene.device, torch.float32) for column in columns])
        check_finite("scene.materials", table)

        specular, metallic, glass = (s.requires_grad or bool((s > 0).any()) for s in shares)
        textures, atlas = _pack_textures(scene)
        smooth = "roughness" in textures or bool((given.roughness < SMOOTH_ROUGHNESS).any())
        return MaterialTable(
            scattering=pad_rows(table[:, :-4].contiguous()),
            emission=pad_rows(table[:, -4:].clamp(min=0)),
            textures=textures,
            atlas=atlas,
            specular_albedos=albedo_table(scene.device) if specular or metallic else None,
            has_glass=glass,
            has_clear=glass or (metallic and smooth),
        )

    def parameters(self, surface: Surface, texels: Texels) -> Parameters:
        """The values at each hit, clamped to their ranges."""
        (
            red,
            green,
            blue,
            roughness,
            metallic,
            specular,
            ior,
            transmission,
            thin,
            normal_scale,
            floor,
        ) = gather(self.scattering, surface.material)
        color = Vec3(red, green, blue)
        if "base_color" in texels:
            color = color * texels["base_color"]
        if "transmission" in texels:
            transmission = transmission * texels["transmission"].x
        if "roughness" in texels:
            roughness = roughness * texels["roughness"].y
        if "metallic" in texels:
            metallic = metallic * texels["metallic"].z
        return Parameters(
            base_color=Vec3(color.x.clamp(0, 1), color.y.clamp(0, 1), color.z.clamp(0, 1)),
            roughness=roughness.clamp(0, 1),
            metallic=_share(metallic),
            specular=specular.clamp(0, 1),
            ior=ior.clamp(0.1, 100),
            transmission=_share(transmission),
            thin=thin > 0,
            normal_scale=normal_scale,
            floor=floor.detach(),
        )

    def glow(self, material: Tensor, front: Tensor) -> Vec3:
        """The radiance of materials `[N]` from the front or the back, before any texture."""
        red, green, blue, double_sided = gather(self.emission, material)
        return select(front | (double_sided > 0), Vec3(red, green, blue), 0.0)


def _share(value: Tensor) -> Tensor:
    """Clamped to 0..1, and exactly 1 where only a texture filter's rounding keeps it below."""
    value = value.clamp(0, 1)
    return value + torch.where(value > 1 - 1e-5, 1 - value, 0.0).detach()


def _pack_textures(scene: Scene) -> tuple[dict[str, Tensor], Atlas | None]:
    by_slot = {
        slot: [slots.get(slot) for slots in scene.materials.textures]
        for slot in (*SCATTERING_SLOTS, "emission")
    }
    names = list(dict.fromkeys(n for column in by_slot.values() for n in column if n is not None))
    if not names:
        return {}, None
    number: dict[str | None, int] = {name: index for index, name in enumerate(names)}
    textures = {
        slot: pad_rows(scene.faces.new_tensor([number.get(n, -1) for n in column]).int())
        for slot, column in by_slot.items()
        if any(name is not None for name in column)
    }
    images = [scene.textures.smallest(name) for name in names]

    def pack() -> Atlas:
        for name, image in zip(names, images):
            check_finite(f"texture {name!r}", tensors_of(image)[0])
        return pack_mipmaps(images, scene.device)

    # Users cannot change an 8-bit image in place, so it is known by identity, without a copy.
    key = [scene.device, *(image if isinstance(image, Encoded) else None for image in images)]
    floats = [image for image in images if isinstance(image, Tensor)]
    return textures, scene._cache.get("mipmaps", floats, pack, key)
