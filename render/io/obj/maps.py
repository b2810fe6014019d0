"""MTL's map statements as a material's textures."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from stillray.render.io.contents import Contents
from stillray.render.io.images import levels_of
from stillray.render.io.obj.channels import mapped, one_channel, samples
from stillray.render.io.obj.library import Definition
from stillray.render.io.obj.options import MapStatement
from stillray.render.scene.mapping import PLAIN
from stillray.render.scene.materials import COLOR_SLOTS, Material
from stillray.render.scene.mesh import Mesh
from stillray.render.scene.textures import as_rgb

MAPS = {
    "map_kd": "base_color",
    "map_ke": "emission",
    "map_ks": "specular",
    "map_ns": "roughness",
    "map_d": "alpha",
    "map_pr": "roughness",
    "map_pm": "metallic",
    "map_ps": "sheen_color",
    "map_pc": "clearcoat",
    "map_pcr": "clearcoat_roughness",
    "bump": "bump",
    "norm": "normal",
}
"""The slot of each statement. Where two fill the same, the later one here holds."""

_SOFTEST_MASK = 0.25  # the share of texels that may be partly clear; leaves' edges reach 0.13


def phong_roughness(exponent: Any) -> Any:
    """The roughness whose highlight is as wide as Phong's: alpha² = 2 / (exponent + 2)."""
    return (2 / (exponent + 2)) ** 0.25


def add_maps(material: Material, definition: Definition, contents: Contents) -> None:
    """Give the material the textures that its definition names."""
    for key in filter(definition.__contains__, MAPS):
        statement = MapStatement.parse(definition.text(key))
        path = contents.find_texture(definition.file.parent, statement.reference)
        if path is None:
            continue
        for option in statement.ignored():
            contents.note(f"the texture option -{option} is ignored")
        space = statement.word("colorspace")
        srgb = space == "srgb" or (space != "linear" and MAPS[key] in COLOR_SLOTS)
        name = contents.add_texture(path, path.stem, srgb)
        if key in ("bump", "norm"):
            _add_relief(material, key, name, statement, contents)
        elif key == "map_d" and _repeats_opaque_color(statement, definition, name, contents):
            material.alpha = material.alpha or 1.0
        else:
            _add_factor(material, key, name, statement, definition, contents)
    if mask := material.textures.get("alpha"):
        opacity = samples(contents, mask)
        is_soft = ((opacity > 0.1) & (opacity < 0.9)).float().mean() > _SOFTEST_MASK
        material.blend = bool(material.alpha != 1 or is_soft)


def fit_textures(material: Material, meshes: Sequence[Mesh], contents: Contents) -> None:
    """Scale a bump map by the size at which the meshes show it, since OBJ has no units."""
    if material.textures and not any(mesh.uvs.any() for mesh in meshes):
        contents.note(f"material {material.name!r} has no vt, so its textures are left out")
        material.textures, material.mappings = {}, {}
    if "bump" not in material.textures:
        return
    (scale_u, _, _), (_, scale_v, _) = material.mappings.get("bump", PLAIN).matrix
    area = sum(_area(mesh.vertices, mesh.faces) for mesh in meshes)
    repeats = sum(_area(mesh.uvs, mesh.faces) for mesh in meshes) * abs(scale_u * scale_v)
    if repeats > 0:
        material.bump_scale *= (area / repeats) ** 0.5


def _area(points: Tensor, faces: Tensor) -> float:
    """The area of triangles whose points `[V, K]` have 2 or 3 coordinates."""
    a, b, c = torch.nn.functional.pad(points.double(), (0, 3 - points.shape[1]))[faces.T]
    return torch.linalg.cross(b - a, c - a).norm(dim=1).sum().item() / 2


def _add_factor(
    material: Material,
    key: str,
    name: str,
    statement: MapStatement,
    definition: Definition,
    contents: Contents,
) -> None:
    """Add a texture that multiplies a constant."""
    slot = MAPS[key]
    mask = contents.add_mask(name) if key == "map_kd" else None
    if mask and levels_of(contents.textures[mask])[0].any():  # an unused alpha may be all 0
        _attach(material, "alpha", mask, statement)
    if slot not in COLOR_SLOTS:
        name = one_channel(contents, name, statement.word("imfchan") or "lm"[key == "map_d"])
    base, gain = statement.numbers("mm", 0, 1)
    if base != 0 or gain < 0:  # the texels hold the offset, and the constant holds their peak
        peak = max(base, base + gain, 1e-6)
        line = base / peak, gain / peak
        name = mapped(contents, name, f"mm {base:g} {gain:g}", lambda x: line[0] + line[1] * x)
        gain = peak
    if key == "map_ns":
        top = gain * (max(definition.number("ns", 0), 0) or 1000)
        name = mapped(contents, name, f"Ns {top:g}", lambda x: phong_roughness(top * x.relu()))
        material.roughness = 1.0
    else:
        constant = torch.as_tensor(getattr(material, slot), dtype=torch.float64)
        constant = torch.ones_like(constant) if _stands_alone(key, definition) else constant
        setattr(material, slot, (gain * constant).tolist())
    _attach(material, slot, name, statement)


def _stands_alone(key: str, definition: Definition) -> bool:
    """Whether a map is the whole value. Exporters then leave the constant out, or write 0."""
    if key == "map_ks":  # Ks 0 0 0 is Lambertian, whatever else is said
        return False
    if definition.by_blender and key != "map_ke":  # it writes the value that the map replaced
        return True
    if key == "map_d" and "d" not in definition:
        return "tr" not in definition
    return not any(definition.color(key.removeprefix("map_"), 0))


def _repeats_opaque_color(
    statement: MapStatement, definition: Definition, name: str, contents: Contents
) -> bool:
    """Whether `map_d` asks for the alpha of the colour's image, which has none."""
    is_same = statement.reference == MapStatement.parse(definition.text("map_kd")).reference
    return is_same and statement.word("imfchan") in ("", "m") and not contents.add_mask(name)


def _add_relief(
    material: Material, key: str, name: str, statement: MapStatement, contents: Contents
) -> None:
    """Add a normal map or a height map. Many exporters write the former as `bump`."""
    (strength,) = statement.numbers("bm", 1)
    x, y, z = (as_rgb(samples(contents, name)).mean(dim=(1, 2)) * 2 - 1).tolist()
    if key == "norm" or (z > 0.5 and max(abs(x), abs(y)) < 0.3):
        material.normal_scale = strength
        _attach(material, "normal", name, statement)
    else:
        material.bump_scale *= strength * statement.numbers("mm", 0, 1)[1]
        _attach(material, "bump", one_channel(contents, name, statement.word("imfchan")), statement)


def _attach(material: Material, slot: str, name: str, statement: MapStatement) -> None:
    material.textures = {**material.textures, slot: name}
    mappings = {**material.mappings, slot: statement.mapping()}
    material.mappings = {key: mapping for key, mapping in mappings.items() if mapping != PLAIN}
