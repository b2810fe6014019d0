"""A scene's materials as one table, and their values at a hit."""

from __future__ import annotations

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from stillray.errors import warn
from stillray.render.checks import check_finite
from stillray.render.records import map_tensors, tensors_of, wants_gradient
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
        scattering = torch.column_stack(tensors_of(_constants(scene)))
        emission = torch.column_stack([given.emission, given.double_sided.to(given.emission)]).to(
            scattering
        )
        check_finite("scene.materials", torch.cat([scattering, emission], dim=1))

        specular, metallic, glass = (wants_gradient(s) or bool((s > 0).any()) for s in shares)
        textures, atlas = _pack_textures(scene)
        smooth = "roughness" in textures or bool((given.roughness < SMOOTH_ROUGHNESS).any())
        return MaterialTable(
            scattering=pad_rows(scattering),
            emission=pad_rows(emission.clamp(min=0)),
            textures=textures,
            atlas=atlas,
            specular_albedos=albedo_table(scene.device) if specular or metallic else None,
            has_glass=glass,
            has_clear=glass or (metallic and smooth),
        )

    def parameters(self, surface: Surface, texels: Texels) -> Parameters:
        """The values at each hit, clamped to their ranges."""
        row = gather(self.scattering, surface.material)
        given = Parameters(Vec3(*row[:3]), *row[3:])
        color = given.base_color * texels.get("base_color", 1.0)
        transmission, roughness, metallic = given.transmission, given.roughness, given.metallic
        if "transmission" in texels:
            transmission = transmission * texels["transmission"].x
        if "roughness" in texels:
            roughness = roughness * texels["roughness"].y
        if "metallic" in texels:
            metallic = metallic * texels["metallic"].z
        return replace(
            given,
            base_color=Vec3(color.x.clamp(0, 1), color.y.clamp(0, 1), color.z.clamp(0, 1)),
            roughness=roughness.clamp(0, 1),
            metallic=_share(metallic),
            specular=given.specular.clamp(0, 1),
            ior=given.ior.clamp(0.1, 100),
            transmission=_share(transmission),
            thin=given.thin > 0,
            floor=given.floor.detach(),
        )

    def glow(self, material: Tensor, front: Tensor) -> Vec3:
        """The radiance of materials `[N]` from the front or the back, before any texture."""
        red, green, blue, double_sided = gather(self.emission, material)
        return select(front | (double_sided > 0), Vec3(red, green, blue), 0.0)


def _constants(scene: Scene) -> Parameters:
    """The `Parameters` of the M materials themselves, on the scene's device."""
    given = map_tensors(lambda tensor: tensor.to(scene.device, torch.float32), scene.materials)
    mapped = given.ior.new_tensor(["normal" in slots for slots in given.textures])
    shares = [given.specular, given.metallic, given.transmission]
    maps = [
        scene.textures.stored(name)
        for slots in given.textures
        for slot, name in slots.items()
        if slot in ("metallic", "transmission")
    ]
    # Without a floor, a lobe whose share is 0 would never be sampled, and its gradient lost.
    floor = _GRADIENT_FLOOR * wants_gradient([shares, maps])
    return Parameters(
        base_color=Vec3.of(given.base_color),
        roughness=given.roughness,
        metallic=given.metallic,
        specular=given.specular,
        ior=given.ior,
        transmission=given.transmission,
        thin=given.thin,
        normal_scale=given.normal_scale * mapped,
        floor=torch.full_like(mapped, floor),
    )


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
        _warn_of_missing_uvs(scene)
        return pack_mipmaps(images, scene.device)

    # Users cannot change an 8-bit image in place, so it is known by identity, without a copy.
    key = [scene.device, *(image if isinstance(image, Encoded) else None for image in images)]
    floats = [image for image in images if isinstance(image, Tensor)]
    return textures, scene._cache.get("mipmaps", floats, pack, key)


def _warn_of_missing_uvs(scene: Scene) -> None:
    has_uvs = scene.uvs.any(dim=1)[scene.faces].any(dim=1)
    without = set(scene.material_ids.unique().tolist()) - set(
        scene.material_ids[has_uvs].unique().tolist()
    )
    for row in sorted(without):
        if scene.materials.textures[row]:
            name = scene.materials.names[row]
            warn(
                f"material {name!r} has textures but its meshes have no UVs, so they read one texel"
            )
