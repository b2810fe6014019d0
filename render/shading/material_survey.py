"""Finding which features a scene's materials have, and making their `MaterialTable`.

A feature that no material has gets no column, table or texture, and so costs nothing. A tensor that
wants a gradient counts as had.
"""

import torch
from torch import Tensor

from stillray.render.checks import check_finite
from stillray.render.records import wants_gradient
from stillray.render.scene.materials import MATERIAL_SHAPES, NORMAL_SLOTS, TEXTURE_SLOTS
from stillray.render.scene.scene import Scene
from stillray.render.shading.bsdf.albedos import albedo_table
from stillray.render.shading.bsdf.microfacet import SMOOTH_ROUGHNESS
from stillray.render.shading.geometry import Needs
from stillray.render.shading.material_table import RELIEFS, MaterialTable
from stillray.render.shading.placement import placement_table
from stillray.render.shading.texture_set import BUMP_SLOTS, TextureSet, Use, mappings_of, use_of
from stillray.render.shading.wetness import is_wet
from stillray.render.vector import pad_rows

Values = dict[str, Tensor]
Uses = dict[str, list[Use | None]]

_ALWAYS = ("base_color", "roughness", "metallic", "specular", "ior", "transmission", "thin")
# A feature is named for the value that switches it on, and brings these columns.
_FEATURES = {
    "specular_color": ("specular_color",),
    "metal_k": ("metal_eta", "metal_k"),
    "anisotropy": ("anisotropy", "anisotropy_angle"),
    "clearcoat": ("clearcoat", "clearcoat_roughness"),
    "sheen_color": ("sheen_color", "sheen_roughness"),
}
_SHARES = ("specular", "metallic", "transmission", "clearcoat", "sheen_color")
_GRADIENT_FLOOR = 0.05


def material_table(scene: Scene, compensated: bool) -> MaterialTable:
    """The scene's materials, on its device."""
    values = {key: getattr(scene.materials, key).to(scene.device) for key in MATERIAL_SHAPES}
    known = _on_host(values)
    if known["unlit"].any():
        values = _with_unlit_as_glow(values)
        known = _on_host(values)

    def where(name: str) -> Tensor:
        return (known[name] > 0).any(dim=1) | wants_gradient(values[name])

    tinted = (known["specular_color"] != 1).any() or wants_gradient(values["specular_color"])
    has = {name: bool(where(name).any()) for name in (*_FEATURES, *_SHARES, "absorption")}
    has["specular_color"] = bool(tinted) or any(
        "specular_color" in s for s in scene.materials.textures
    )
    columns = [*_ALWAYS, *(name for key, names in _FEATURES.items() if has[key] for name in names)]
    bumped = _bumped(scene, known, wants_gradient(values["brightness_bump"]))
    uses = _uses(scene, known, columns, bumped)
    scattering = {name: values[name] for name in columns} | _derived(scene, values, uses)

    rough = known["roughness"][:, 0] >= SMOOTH_ROUGHNESS
    rough |= torch.tensor(bumped) | torch.tensor(["normal" in s for s in scene.materials.textures])
    gloss = has["specular"] or has["metallic"] or is_wet(scene)
    rough_glass = bool((where("transmission") & rough).any())
    lobes = {
        "glossy": gloss or rough_glass or has["clearcoat"],
        "grain": gloss and has["anisotropy"],
        "glass": rough_glass,
        "sheen": has["sheen_color"],
    }
    smooth = "roughness" in uses or bool((known["roughness"] < SMOOTH_ROUGHNESS).any())
    needs = _needs(scene, uses, has["anisotropy"])
    glow = values["emission"].clamp(min=0), values["double_sided"], values["unlit"]
    solids = values["absorption"].clamp(min=0), (values["transmission"] > 0) & (values["thin"] == 0)
    return MaterialTable(
        scattering=_table(*scattering.values()),
        columns=tuple(scattering),
        emission=_table(*glow),
        solids=_table(*solids) if has["absorption"] and has["transmission"] else None,
        textures=TextureSet.of(scene, uses, needs.uv_sets),
        needs=needs,
        albedos={name: albedo_table(name, scene.device) for name, used in lobes.items() if used},
        compensated=compensated,
        has_gloss=gloss,
        has_glass=has["transmission"],
        has_clear=has["transmission"] or (has["metallic"] and smooth),
    )


def _table(*columns: Tensor) -> Tensor:
    return pad_rows(torch.column_stack(columns).float())


def _on_host(values: Values) -> Values:
    """Each value as `[M, 1]` or `[M, 3]` on the CPU, fetched with one wait for the device."""
    table = torch.column_stack(list(values.values())).detach().float().cpu()
    check_finite("scene.materials", table)
    widths = [sum(MATERIAL_SHAPES[name]) or 1 for name in values]
    return dict(zip(values, table.split(widths, dim=1)))


def _with_unlit_as_glow(values: Values) -> Values:
    """An unlit material is a black one that emits its base colour from both sides."""
    unlit, changed = values["unlit"].bool(), dict(values)
    changed["emission"] = values["base_color"].where(unlit[:, None], values["emission"])
    changed["double_sided"] = values["double_sided"].bool() | unlit
    for name in ("base_color", *_SHARES):
        changed[name] = values[name].where(~(unlit[:, None] if MATERIAL_SHAPES[name] else unlit), 0)
    return changed


def _bumped(scene: Scene, known: Values, learning: bool) -> list[bool]:
    """Which materials have a bump map: a texture for it, or their base colour's brightness."""
    heights = known["brightness_bump"][:, 0].tolist()
    return [
        "bump" in slots or ("base_color" in slots and (learning or height != 0))
        for slots, height in zip(scene.materials.textures, heights)
    ]


def _uses(scene: Scene, known: Values, columns: list[str], bumped: list[bool]) -> Uses:
    """By slot, what each material reads; without the slots that none reads, or that do nothing."""
    given, wanted = scene.materials, {*columns, "emission", "normal", "bump", "detail"}
    wanted |= {"clearcoat_normal"} if "clearcoat" in columns else set()
    named = {slot for slots in given.textures for slot in slots} | {"emission", "bump"}
    cutoffs = (known["alpha_cutoff"] / known["alpha"].clamp(min=1e-6))[:, 0].tolist()
    blends, unlit = (known[name][:, 0].tolist() for name in ("blend", "unlit"))

    def use(slot: str, row: int) -> Use | None:
        if (unlit[row] and slot != "emission") or (slot in BUMP_SLOTS and not bumped[row]):
            return None
        cutoff = None if blends[row] else cutoffs[row]
        source = "base_color" if unlit[row] else slot
        return use_of(source, given.textures[row], given.mappings[row], cutoff)

    slots = [slot for slot in TEXTURE_SLOTS if slot in wanted and slot in named]
    uses = {slot: [use(slot, row) for row in range(len(given))] for slot in (*slots, "bump_spread")}
    return {slot: column for slot, column in uses.items() if any(column)}


def _derived(scene: Scene, values: Values, uses: Uses) -> Values:
    """The columns that depend on the textures. A slot reads (1, 1, 1) where it has none."""

    def textured(slot: str) -> Tensor:
        return torch.tensor([use is not None for use in uses[slot]], device=scene.device)

    columns = {f"{s}_scale": values[f"{s}_scale"] * textured(s) for s in RELIEFS if s in uses}
    by_brightness = [use is not None and use[0].by_brightness for use in uses.get("bump", [])]
    if any(by_brightness):
        rows = torch.tensor(by_brightness, device=scene.device)
        columns["bump_scale"] = values["brightness_bump"].where(rows, columns["bump_scale"])
    if "anisotropy" in uses:  # that (1, 1) is a direction of 45 degrees
        columns["anisotropy_angle"] = values["anisotropy_angle"] - 45 * ~textured("anisotropy")
    # Without a floor, a lobe whose share is 0 would never be sampled, and its gradient lost.
    names = [use[0].name for slot in _SHARES for use in uses.get(slot, []) if use]
    shares = [values[name] for name in _SHARES], [scene.textures.stored(name) for name in names]
    floor = _GRADIENT_FLOOR * wants_gradient([shares, scene.wetness])
    return columns | {"floor": torch.full_like(values["ior"], floor, dtype=torch.float32)}


def _needs(scene: Scene, uses: Uses, anisotropic: bool) -> Needs:
    """A material's tangent frame follows the UVs of the first of its maps that needs one."""
    second = scene.second_uvs is not None and any(
        mapping.uv_set for column in uses.values() for mapping in mappings_of(column)
    )
    uv_sets = 2 if second else int(bool(uses) or anisotropic)
    framed = [uses[slot] for slot in (*NORMAL_SLOTS, "anisotropy") if slot in uses]
    columns = {"bump": uses["bump"]} if "bump" in uses else {}
    if framed or anisotropic:
        columns["frame"] = [next(filter(None, own), None) for own in zip(*framed)]
    tables = {k: placement_table(mappings_of(v), uv_sets, scene.device) for k, v in columns.items()}
    return Needs(uv_sets, tables, from_eye="detail" in uses)
