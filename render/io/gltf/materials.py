"""glTF's materials and their textures."""

from pathlib import Path

from stillray.render.io.contents import Contents
from stillray.render.io.gltf.container import Container
from stillray.render.io.gltf.entry import Entry
from stillray.render.scene.materials import Material

_REPEAT, _NEAREST = 10497, 9728
_COLOR_SLOTS = ("base_color", "emission")


def read_material(file: Container, entry: Entry, contents: Contents) -> Material | None:
    """The material, with its textures added to `contents`; None if its alpha hides all of it."""
    pbr = entry.child("pbrMetallicRoughness")
    *color, alpha = pbr.numbers("baseColorFactor", (1, 1, 1, 1))
    strength = entry.extension("KHR_materials_emissive_strength").number("emissiveStrength", 1)
    textures = _read_textures(file, entry, contents)
    cutoff = _alpha_cutoff(entry, contents)
    if alpha < cutoff:
        contents.note(f"material {entry.name!r} is transparent all over, so its meshes are dropped")
        return None
    if (
        cutoff > 0
        and "base_color" in textures
        and (mask := contents.add_mask(textures["base_color"]))
    ):
        textures["alpha"] = mask
    material = Material(
        name=entry.name,
        base_color=color,
        emission=[strength * value for value in entry.numbers("emissiveFactor", (0, 0, 0))],
        roughness=pbr.number("roughnessFactor", 1),
        metallic=pbr.number("metallicFactor", 1),
        specular=entry.extension("KHR_materials_specular").number("specularFactor", 1),
        ior=entry.extension("KHR_materials_ior").number("ior", 1.5),
        transmission=entry.extension("KHR_materials_transmission").number("transmissionFactor", 0),
        thin=entry.extension("KHR_materials_volume").number("thicknessFactor", 0) <= 0,
        double_sided=entry.flag("doubleSided"),
        normal_scale=entry.child("normalTexture").number("scale", 1),
        alpha_cutoff=cutoff / alpha if "alpha" in textures else 0.5,
        textures=textures,
    )
    _note_approximations(entry, material, contents)
    return material


def _alpha_cutoff(entry: Entry, contents: Contents) -> float:
    """The alpha below which there is a hole."""
    mode = entry.choice("alphaMode", ("OPAQUE", "MASK", "BLEND"), "OPAQUE")
    if mode == "BLEND":
        contents.note("alphaMode BLEND is drawn as a MASK with a cutoff of 0.5")
        return 0.5
    return entry.number("alphaCutoff", 0.5) if mode == "MASK" else float("-inf")


def _note_approximations(entry: Entry, material: Material, contents: Contents) -> None:
    specular = entry.extension("KHR_materials_specular")
    volume = entry.extension("KHR_materials_volume")
    if material.transmission > 0 and material.roughness >= 0.03:
        contents.note("rough transmission is drawn as smooth glass")
    if "specularTexture" in specular or "specularColorTexture" in specular:
        contents.note("the textures of KHR_materials_specular are ignored")
    if specular.numbers("specularColorFactor", (1, 1, 1)) != [1, 1, 1]:
        contents.note("specularColorFactor of KHR_materials_specular is ignored")
    if "attenuationDistance" in volume:
        contents.note("the absorption of KHR_materials_volume is ignored")


def _read_textures(file: Container, entry: Entry, contents: Contents) -> dict[str, str]:
    """Texture names by slot."""
    pbr = entry.child("pbrMetallicRoughness")
    uses = {
        "base_color": pbr.child("baseColorTexture"),
        "roughness": pbr.child("metallicRoughnessTexture"),
        "metallic": pbr.child("metallicRoughnessTexture"),
        "normal": entry.child("normalTexture"),
        "emission": entry.child("emissiveTexture"),
        "transmission": entry.extension("KHR_materials_transmission").child("transmissionTexture"),
    }
    names = {
        slot: _read_texture(file, use, slot in _COLOR_SLOTS, contents)
        for slot, use in uses.items()
        if use.fields
    }
    return {slot: name for slot, name in names.items() if name is not None}


def _read_texture(file: Container, use: Entry, srgb: bool, contents: Contents) -> str | None:
    texture = file.follow(use, "index", "textures")
    if use.count("texCoord", 0) > 0:
        contents.note("second UV sets are ignored; every texture uses TEXCOORD_0")
    if "sampler" in texture:
        _note_sampler(file.follow(texture, "sampler", "samplers"), contents)
    if "source" not in texture:
        contents.note(f"texture {texture.name!r} has no PNG or JPEG image, so it is left out")
        return None
    image = file.follow(texture, "source", "images")
    source = file.resolve(image) if "uri" in image else bytes(file.view_bytes(image))
    if source is None:
        contents.note(f"texture {image.text('uri')!r} is no file on this disk, so it is left out")
        return None
    unnamed = source.stem if isinstance(source, Path) else image.where
    return contents.add_texture(source, image.text("name", "") or unnamed, srgb)


def _note_sampler(sampler: Entry, contents: Contents) -> None:
    if any(sampler.count(key, _REPEAT) != _REPEAT for key in ("wrapS", "wrapT")):
        contents.note("samplers that clamp or mirror are ignored; every texture repeats")
    if sampler.count("magFilter", 0) == _NEAREST:
        contents.note("NEAREST samplers are ignored; every texture is interpolated")
