"""MTL materials in the metallic-roughness model."""

from dataclasses import replace

from stillray.render.io.contents import Contents
from stillray.render.io.files import blaming
from stillray.render.io.obj.library import Definition
from stillray.render.io.obj.maps import MAPS, add_maps, phong_roughness
from stillray.render.scene.materials import Material

_MATTE, _MIRRORS, _PANES, _SOLID_GLASS = (0, 1), (3, 5, 8), (4, 9), (6, 7)  # values of `illum`
_SMOOTHEST = 1000  # the top of the range of Ns
_READ = {"illum", "kd", "ks", "ke", "tf", "ns", "ni", "d", "tr", *MAPS}
_READ |= {"pr", "pm", "ps", "pc", "pcr", "aniso", "anisor"}
_IDLE = {"ka", "map_ka", "map_aat", "sharpness"}  # the tracer finds these effects itself


def to_material(definition: Definition, contents: Contents) -> Material:
    """The nearest material to a definition, with its textures added to `contents`."""
    definition = replace(definition, statements=_readable(definition, contents))
    with blaming(f"{definition.file.name}: material {definition.name!r}"):
        material = _plain(definition, contents)
        (_as_blender_means if definition.by_blender else _apply_model)(material, definition)
        add_maps(material, definition, contents)
        _note_unused_filter(material, definition, contents)
    if material.alpha == 0:
        contents.note(f"material {definition.name!r} has an opacity of 0, so it is invisible")
    return material


def _readable(definition: Definition, contents: Contents) -> dict[str, tuple[str, str]]:
    """The statements that have a meaning here. The others are noted."""
    statements = {}
    for key, (keyword, text) in definition.statements.items():
        form, _, rest = text.partition(" ")
        if key == "refl" and definition.by_blender:
            statements["map_pm"] = keyword, text
        elif key == "map_ns" and definition.by_blender:
            statements["map_pr"] = keyword, text
        elif key == "d" and form.lower() == "-halo":
            contents.note("d -halo is read as a plain d")
            statements[key] = keyword, rest
        elif key in ("kd", "ks", "ke", "tf") and form.lower() == "spectral":
            contents.note("spectral colours are ignored")
        elif key in _READ or key == "ka":
            statements[key] = keyword, text
        elif key not in _IDLE:
            contents.note(f"the MTL statement {keyword[:20]} is ignored")
    return statements


def _plain(definition: Definition, contents: Contents) -> Material:
    """The material as an opaque or dissolved non-metal, with the layers of the PBR extension."""
    highlight = definition.color("ks", float("map_ks" in definition))
    ior, opacity = definition.number("ni", 1.5), _opacity(definition, contents)
    return Material(
        name=definition.name,
        base_color=definition.color("kd", 0.8),
        emission=definition.color("ke", 0),
        roughness=_roughness(definition, default=0 if any(highlight) else None),
        metallic=definition.number("pm", 0),
        specular=min(2 * max(highlight), 1),  # exporters write 0.5 for an ordinary non-metal
        specular_color=_hue(highlight),
        ior=ior if ior > 1 else 1.5,  # and 1 for an index that was never set
        sheen_color=definition.color("ps", 0),
        clearcoat=definition.number("pc", 0),
        clearcoat_roughness=definition.number("pcr", 0),
        anisotropy=definition.number("aniso", 0),
        anisotropy_angle=360 * definition.number("anisor", 0),
        alpha=opacity,
        blend=opacity < 1,
    )


def _apply_model(material: Material, definition: Definition) -> None:
    """Make the material what its `illum` says."""
    model, tint = definition.number("illum", 2), _hue(definition.color("tf", 1))
    highlight = definition.color("ks", 0)
    outshines = max(highlight) > max(definition.color("kd", 0)) and "map_kd" not in definition
    if model in _MATTE:
        material.specular = 0.0
    elif model in _MIRRORS and outshines and "pm" not in definition:
        material.base_color, material.metallic = highlight, 1.0
        material.roughness = _roughness(definition, default=_SMOOTHEST)
    elif model in _SOLID_GLASS:
        _make_glass(material, definition, tint, share=1.0)
    elif model in _PANES and material.blend and any(highlight) and "map_d" not in definition:
        # A pane keeps its reflection as it dissolves, and its colour gives way to the filter's.
        clear = 1 - material.alpha
        color = [own + (passed - own) * clear for own, passed in zip(material.base_color, tint)]
        _make_glass(material, definition, color, share=clear)
        material.thin = True


def _as_blender_means(material: Material, definition: Definition) -> None:
    """Blender writes its principled shader: `illum` 3 and 6 say that Ka is how metallic it is."""
    if "pm" not in definition and definition.number("illum", 2) in (3, 6):
        material.metallic = max(definition.color("ka", 1))
    if "pr" not in definition and "ns" in definition:
        material.roughness = 1 - min(max(definition.number("ns", 0), 0) / _SMOOTHEST, 1) ** 0.5
    material.transmission = max(definition.color("tf", 0))


def _make_glass(
    material: Material, definition: Definition, color: list[float], share: float
) -> None:
    material.base_color, material.transmission, material.specular = color, share, 1.0
    material.roughness, material.alpha, material.blend = definition.number("pr", 0), 1.0, False


def _note_unused_filter(material: Material, definition: Definition, contents: Contents) -> None:
    """Note a Tf that would change the picture. Exporters write 0, 1 or `d` where they mean none."""
    passed = definition.color("tf", 1)
    idle = (0, 1, material.alpha, 1 - material.alpha)
    is_idle = any(all(abs(one - value) < 1e-3 for one in passed) for value in idle)
    if not (is_idle or material.transmission):
        contents.note(f"material {definition.name!r} is no glass, so its Tf is ignored")


def _opacity(definition: Definition, contents: Contents) -> float:
    if "d" not in definition and definition.number("tr", 0) == 1:  # as MeshLab writes it
        contents.note("Tr 1 without d is taken to mean opaque")
        return 1.0
    return min(max(definition.number("d", 1 - definition.number("tr", 0)), 0), 1)


def _roughness(definition: Definition, default: float | None) -> float:
    """Pr, or else from Ns, for which `default` stands. With None there is no highlight."""
    if "pr" in definition or default is None:
        return definition.number("pr", 1)
    exponent = max(definition.number("ns", default), 0)
    return 0.0 if exponent >= _SMOOTHEST else phong_roughness(exponent)


def _hue(color: list[float]) -> list[float]:
    """A colour at full brightness. Files disagree on whether Tf's level is light passed or lost."""
    return [value / max(color) for value in color] if max(color) > 0 else [1.0] * 3
