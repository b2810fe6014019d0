"""glTF's materials."""

import math
from typing import Any, NamedTuple

from torch import Tensor

from stillray.render.io.contents import Contents
from stillray.render.io.gltf.container import Container
from stillray.render.io.gltf.entry import Entry
from stillray.render.io.gltf.extensions import note_ignored
from stillray.render.io.gltf.extras import extras_of
from stillray.render.io.gltf.textures import Images, read_mapping, texcoord_of
from stillray.render.scene.mapping import PLAIN
from stillray.render.scene.materials import COLOR_SLOTS, Material
from stillray.render.scene.textures import Encoded

_GLOSSY = "KHR_materials_pbrSpecularGlossiness"
_ALPHA_SLOTS = ("alpha", "specular", "sheen_roughness")  # glTF keeps these in an image's alpha
_REFLECTANCE = 0.04  # head-on, at the default index of 1.5
_ENDLESS_IOR = 1000.0
_BLACK, _WHITE = (0, 0, 0), (1, 1, 1)

Part = tuple[dict[str, Any], dict[str, Entry]]
"""Some of a `Material`'s fields, and the references to their textures by slot."""


class Finish(NamedTuple):
    """A material, and what it asks of the vertices that it is put on.

    Attributes:
        texcoords: the n of the `TEXCOORD_n` that become `uvs` and, if there are two, `second_uvs`.
        uses_alpha: whether their alpha counts.
    """

    material: Material
    texcoords: list[int]
    uses_alpha: bool


def read_material(file: Container, entry: Entry, images: Images, contents: Contents) -> Finish:
    """A material, with its textures added to `contents`."""
    extensions = entry.child("extensions")
    note_ignored(extensions.fields, contents)
    is_unlit, is_glossy = "KHR_materials_unlit" in extensions, _GLOSSY in extensions
    fields, uses = _glossy_base(entry, contents) if is_glossy else _base(entry)
    if is_unlit:
        uses = {"base_color": uses["base_color"]}
    else:
        for more_fields, more_uses in (_details(entry, contents), _layers(entry, contents)):
            fields = more_fields | fields
            uses |= {slot: use for slot, use in more_uses.items() if slot not in uses}
        if fields["clearcoat"] > 0 and any(fields["emission"]):
            contents.note("a clearcoat does not dim the emission under it")
    *fields["base_color"], alpha = fields["base_color"]
    mode = entry.choice("alphaMode", ("OPAQUE", "MASK", "BLEND"), "OPAQUE")
    if mode != "OPAQUE":
        fields |= {"alpha": alpha, "blend": mode == "BLEND"}
        uses["alpha"] = uses["base_color"]
    if mode == "MASK":
        fields["alpha_cutoff"] = entry.number("alphaCutoff", 0.5)
    uses = {slot: use for slot, use in uses.items() if use.fields}
    texcoords = _choose_texcoords(entry, uses, contents)
    uses = {slot: use for slot, use in uses.items() if texcoord_of(use) in texcoords}
    textures = _read_textures(uses, images, contents)
    if is_glossy and (name := _as_roughness(textures, 1 - fields["roughness"], contents)):
        uses["roughness"], textures["roughness"] = uses["specular_color"], name
        fields["roughness"] = 1.0
    mappings = {
        slot: read_mapping(file, uses[slot], texcoords.index(texcoord_of(uses[slot])))
        for slot in textures
    }
    material = Material(
        name=entry.name,
        unlit=is_unlit,
        double_sided=entry.flag("doubleSided"),
        textures=textures,
        mappings={slot: mapping for slot, mapping in mappings.items() if mapping != PLAIN},
        **fields,
    )
    return Finish(material, texcoords, mode != "OPAQUE")


def _base(entry: Entry) -> Part:
    """The metallic-roughness model. The base colour is RGBA."""
    pbr = entry.child("pbrMetallicRoughness")
    fields = {
        "base_color": pbr.numbers("baseColorFactor", (1, 1, 1, 1)),
        "roughness": pbr.number("roughnessFactor", 1),
        "metallic": pbr.number("metallicFactor", 1),
    }
    uses = dict.fromkeys(["roughness", "metallic"], pbr.child("metallicRoughnessTexture"))
    return fields, {"base_color": pbr.child("baseColorTexture")} | uses


def _glossy_base(entry: Entry, contents: Contents) -> Part:
    """The older specular-glossiness model in place of `_base`."""
    contents.note(f"{_GLOSSY} is approximated by a non-metal with a tinted reflection")
    pbr = entry.extension(_GLOSSY)
    fields = {
        "base_color": pbr.numbers("diffuseFactor", (1, 1, 1, 1)),
        "roughness": 1 - pbr.number("glossinessFactor", 1),
        "specular_color": [one / _REFLECTANCE for one in pbr.numbers("specularFactor", _WHITE)],
    }
    return fields, {
        "base_color": pbr.child("diffuseTexture"),
        "specular_color": pbr.child("specularGlossinessTexture"),
    }


def _details(entry: Entry, contents: Contents) -> Part:
    """Emission and the normal map."""
    if "occlusionTexture" in entry:
        contents.note("occlusionTexture is ignored, since the tracer finds the occlusion")
    normal = entry.child("normalTexture")
    normal = Entry({}) if extras_of(normal).flag("stand_in") else normal
    strength = entry.extension("KHR_materials_emissive_strength").number("emissiveStrength", 1)
    fields = {
        "emission": [strength * one for one in entry.numbers("emissiveFactor", _BLACK)],
        "normal_scale": normal.number("scale", 1),
    }
    return fields, {"normal": normal, "emission": entry.child("emissiveTexture")}


def _layers(entry: Entry, contents: Contents) -> Part:
    """What the `KHR_materials_` extensions add."""
    specular, ior, glass, volume, anisotropy, coat, sheen = (
        entry.extension(f"KHR_materials_{name}")
        for name in (
            "specular",
            "ior",
            "transmission",
            "volume",
            "anisotropy",
            "clearcoat",
            "sheen",
        )
    )
    fields = {
        "specular": specular.number("specularFactor", 1),
        "specular_color": specular.numbers("specularColorFactor", _WHITE),
        "ior": ior.number("ior", 1.5) or _ENDLESS_IOR,  # which glTF writes as 0
        "transmission": glass.number("transmissionFactor", 0),
        "thin": volume.number("thicknessFactor", 0) <= 0,
        "absorption": _absorption(volume, contents),
        "anisotropy": anisotropy.number("anisotropyStrength", 0),
        "anisotropy_angle": math.degrees(anisotropy.number("anisotropyRotation", 0)),
        "clearcoat": coat.number("clearcoatFactor", 0),
        "clearcoat_roughness": coat.number("clearcoatRoughnessFactor", 0),
        "clearcoat_normal_scale": coat.child("clearcoatNormalTexture").number("scale", 1),
        "sheen_color": sheen.numbers("sheenColorFactor", _BLACK),
        "sheen_roughness": sheen.number("sheenRoughnessFactor", 0),
    }
    return fields, {
        "specular": specular.child("specularTexture"),
        "specular_color": specular.child("specularColorTexture"),
        "transmission": glass.child("transmissionTexture"),
        "anisotropy": anisotropy.child("anisotropyTexture"),
        "clearcoat": coat.child("clearcoatTexture"),
        "clearcoat_roughness": coat.child("clearcoatRoughnessTexture"),
        "clearcoat_normal": coat.child("clearcoatNormalTexture"),
        "sheen_color": sheen.child("sheenColorTexture"),
        "sheen_roughness": sheen.child("sheenRoughnessTexture"),
    }


def _absorption(volume: Entry, contents: Contents) -> list[float]:
    """RGB per metre, from the colour that white light has after a given distance."""
    distance = volume.length("attenuationDistance")
    if distance <= 0:
        contents.note("an attenuationDistance of 0 or less is taken as no absorption")
        distance = math.inf
    color = volume.numbers("attenuationColor", _WHITE)
    return [math.log(1 / min(max(one, 1e-30), 1)) / distance for one in color]


def _choose_texcoords(entry: Entry, uses: dict[str, Entry], contents: Contents) -> list[int]:
    """The one or two UV sets to keep, rising. The base colour's and the normal map's come first."""
    slots = sorted(uses, key=lambda slot: (slot != "base_color", slot != "normal"))
    wanted = list(dict.fromkeys(texcoord_of(uses[slot]) for slot in slots))
    for extra in wanted[2:]:
        cause = f"TEXCOORD_{extra} would be a third UV set"
        contents.note(f"material {entry.name!r}: {cause}, so its textures are left out")
    return sorted(wanted[:2] if len(wanted) > 1 else {0, *wanted})


def _read_textures(uses: dict[str, Entry], images: Images, contents: Contents) -> dict[str, str]:
    """Texture names by slot."""
    names = {}
    for slot, use in uses.items():
        # An alpha is the same either way, and it mostly shares its image with a colour.
        name = images.add(use, srgb=slot in COLOR_SLOTS or slot in _ALPHA_SLOTS)
        names[slot] = contents.add_mask(name) if name and slot in _ALPHA_SLOTS else name
    return {slot: name for slot, name in names.items() if name is not None}


def _as_roughness(textures: dict[str, str], glossiness: float, contents: Contents) -> str | None:
    """A new texture's name: 1 - `glossiness` times the specular colour's alpha, if it has one."""
    mask = contents.add_mask(textures["specular_color"]) if "specular_color" in textures else None
    if mask is None:
        return None

    def invert(alpha: Tensor) -> Tensor:
        if alpha.is_floating_point():
            return 1 - glossiness * alpha
        return Encoded.encode(1 - glossiness / 255 * alpha, srgb=False).texels

    return contents.derive(mask, f"as roughness at {glossiness:g}", invert)
