"""A scene's materials in glTF's metallic-roughness model and its extensions."""

import math
from dataclasses import replace

import numpy as np

from stillray.render.checks import check_finite
from stillray.render.io.glb.document import Document, Json
from stillray.render.io.glb.images import Images
from stillray.render.io.glb.paints import Paints
from stillray.render.scene.materials import MATERIAL_SHAPES
from stillray.render.scene.scene import Scene

_BLANK = (None,) * 3
_PLAIN_SPECULAR = {"specularFactor": 1, "specularColorFactor": [1, 1, 1]}


def write_materials(document: Document, scene: Scene) -> dict[int, int]:
    """The file's index for each row of the materials that some triangle has."""
    materials, images, columns = scene.materials, Images(document, scene.textures), {}
    for key in MATERIAL_SHAPES:
        check_finite(f"scene.materials.{key}", getattr(materials, key))
        columns[key] = getattr(materials, key).double().numpy(force=True)
    columns["alpha"] = columns["alpha"].clip(0, 1)  # which a render clamps before its texture
    faded = set()
    if scene.colors is not None:
        faded = set(scene.material_ids[(scene.colors[:, 3] < 1)[scene.faces].any(dim=1)].tolist())
    indices = {}
    for row in scene.material_ids.unique().tolist():
        name, mappings = str(materials.names[row]), materials.mappings[row]
        if scene.second_uvs is None:  # the first stand in
            mappings = {slot: replace(mapping, uv_set=0) for slot, mapping in mappings.items()}
        values = {key: column[row] for key, column in columns.items()}
        label, textures = f"material {name!r}", materials.textures[row]
        material = _material(
            Paints(document, images, label, values, textures, mappings), row in faded
        )
        indices[row] = document.add("materials", {"name": name} | material)
    return indices


def _material(paints: Paints, has_vertex_alpha: bool) -> Json:
    values = paints.values
    material = _opacity(paints, has_vertex_alpha) | {"doubleSided": bool(values["double_sided"])}
    if values["unlit"]:
        if (values["base_color"] > 1).any():
            paints.note("an unlit base_color above 1 is clamped")
        material["pbrMetallicRoughness"] = _base_color(paints) | {"metallicFactor": 0}
        return material | paints.document.extended({"KHR_materials_unlit": {}})
    _approximate(paints)
    material["pbrMetallicRoughness"] = _base_color(paints) | _metal_and_roughness(paints)
    material |= _base_normal_map(paints)
    emission = np.array(paints.factor("emission"))
    strength = max(float(emission.max()), 1.0)
    material["emissiveFactor"] = (emission / strength).tolist()
    material |= paints.use("emissiveTexture", paints.planes("emission"), "emission")
    layers = {
        "emissive_strength": {"emissiveStrength": strength} if strength > 1 else {},
        "specular": _specular(paints),
        "ior": {} if values["ior"] == 1.5 else {"ior": max(float(values["ior"]), 1.0)},
        "transmission": _transmission(paints),
        "volume": _volume(paints),
        "anisotropy": _anisotropy(paints),
        "clearcoat": _clearcoat(paints),
        "sheen": _sheen(paints),
    }
    used = {f"KHR_materials_{name}": fields for name, fields in layers.items() if fields}
    return material | paints.document.extended(used)


def _approximate(paints: Paints) -> None:
    """Note what glTF lacks, and give a measured metal its colour head-on."""
    values = paints.values
    if "bump" in paints.textures:
        paints.note(f"its bump texture {paints.textures['bump']!r} is dropped")
    if values["ior"] < 1:
        paints.note("an ior below 1 becomes 1")
    if (values["metal_k"] > 0).any() and values["metallic"] > 0:
        paints.note("metal_eta and metal_k become a base_color, so the metal's rim differs")
        eta, k = values["metal_eta"].clip(min=0), values["metal_k"].clip(min=0)
        head_on = ((eta - 1) ** 2 + k**2) / ((eta + 1) ** 2 + k**2)
        share = min(values["metallic"], 1)
        values["base_color"] = values["base_color"] * (1 + (head_on - 1) * share)


def _opacity(paints: Paints, has_vertex_alpha: bool) -> Json:
    if paints.values["blend"]:
        return {"alphaMode": "BLEND"}
    alpha, cutoff = float(paints.values["alpha"]), float(paints.values["alpha_cutoff"])
    if has_vertex_alpha or "alpha" in paints.textures or alpha < max(cutoff, 1):
        return {"alphaMode": "MASK", "alphaCutoff": max(cutoff, 0.0)}
    return {}


def _base_color(paints: Paints) -> Json:
    planes = paints.planes("base_color") + paints.planes("alpha") * ("alpha" in paints.textures)
    factor = {"baseColorFactor": [*paints.factor("base_color"), paints.factor("alpha")]}
    return factor | paints.use("baseColorTexture", planes, "base_color", "alpha")


def _metal_and_roughness(paints: Paints) -> Json:
    planes = paints.whole("roughness")[:2] + paints.planes("metallic")
    return {
        "roughnessFactor": paints.factor("roughness"),
        "metallicFactor": paints.factor("metallic"),
    } | paints.use("metallicRoughnessTexture", planes, "roughness", "metallic")


def _normal_map(paints: Paints, key: str, slot: str) -> Json:
    return paints.use(key, paints.planes(slot), slot, scale=float(paints.values[f"{slot}_scale"]))


def _base_normal_map(paints: Paints) -> Json:
    """glTF derives tangents from UVs only for a material with this map; two layers need them."""
    if "normal" not in paints.textures:
        if paints.values["clearcoat"] > 0 and "clearcoat_normal" in paints.textures:
            return {"normalTexture": paints.flat_normal_use("clearcoat_normal")}
        if paints.values["anisotropy"] > 0:
            return {"normalTexture": paints.flat_normal_use("anisotropy")}
    return _normal_map(paints, "normalTexture", "normal")


def _scalar(paints: Paints, slot: str, key: str) -> Json:
    """A factor and a texture, for a slot that reads the same channel here as in glTF."""
    texture = paints.use(f"{key}Texture", paints.whole(slot), slot)
    return {f"{key}Factor": paints.factor(slot)} | texture


def _in_alpha(paints: Paints, slot: str, key: str) -> Json:
    """The same for a slot that glTF keeps in an image's alpha."""
    texture = paints.use(f"{key}Texture", _BLANK + paints.planes(slot), slot)
    return {f"{key}Factor": paints.factor(slot)} | texture


def _specular(paints: Paints) -> Json:
    fields = _in_alpha(paints, "specular", "specular")
    fields |= _scalar(paints, "specular_color", "specularColor")
    return {} if fields == _PLAIN_SPECULAR else fields


def _transmission(paints: Paints) -> Json:
    is_glass = paints.values["transmission"] > 0
    return _scalar(paints, "transmission", "transmission") if is_glass else {}


def _volume(paints: Paints) -> Json:
    """Any thickness makes a solid, which rays then measure."""
    if paints.values["thin"] or paints.values["transmission"] <= 0:
        return {}
    fields: Json = {"thicknessFactor": 1.0}
    if (absorption := paints.values["absorption"].clip(min=0)).max() > 1e-30:
        distance = 1 / float(absorption.max())
        color = np.exp(-absorption * distance).tolist()
        fields |= {"attenuationDistance": distance, "attenuationColor": color}
    return fields


def _anisotropy(paints: Paints) -> Json:
    if paints.values["anisotropy"] <= 0:
        return {}
    return {
        "anisotropyStrength": paints.factor("anisotropy"),
        "anisotropyRotation": math.radians(paints.values["anisotropy_angle"]),
    } | paints.use("anisotropyTexture", paints.whole("anisotropy"), "anisotropy")


def _clearcoat(paints: Paints) -> Json:
    if paints.values["clearcoat"] <= 0:
        return {}
    fields = _scalar(paints, "clearcoat", "clearcoat")
    fields |= _scalar(paints, "clearcoat_roughness", "clearcoatRoughness")
    return fields | _normal_map(paints, "clearcoatNormalTexture", "clearcoat_normal")


def _sheen(paints: Paints) -> Json:
    if (paints.values["sheen_color"] <= 0).all():
        return {}
    fields = _scalar(paints, "sheen_color", "sheenColor")
    return fields | _in_alpha(paints, "sheen_roughness", "sheenRoughness")
