"""The BSDFs that describe a surface on their own, as materials."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from stillray.render.io.contents import Contents
from stillray.render.io.mitsuba.indices import CONDUCTORS, DIELECTRICS
from stillray.render.io.mitsuba.paints import Paint, Paints, painted
from stillray.render.io.mitsuba.plastic import coat_shares
from stillray.render.io.mitsuba.plugin import Plugin
from stillray.render.scene.materials import Material

_LEAST_K = 1e-6  # a k of exactly 0 would mean that the index is not used


def _diffuse(bsdf: Plugin, paints: Paints, contents: Contents) -> Material:
    name = "diffuse_reflectance" if "diffuse_reflectance" in bsdf else "reflectance"
    return painted(Material(specular=0.0), base_color=paints.color(bsdf, name, 0.5))


def _conductor(bsdf: Plugin, paints: Paints, contents: Contents) -> Material:
    if "eta" in bsdf or "k" in bsdf:
        eta, k = paints.constant(bsdf, "eta", 0), paints.constant(bsdf, "k", 1)
    else:
        eta, k = torch.tensor(CONDUCTORS[bsdf.choice("material", CONDUCTORS, "none")])
    outside = _index(bsdf, "ext_eta", "vacuum")
    metal = Material(metallic=1.0, metal_eta=eta / outside, metal_k=k.clamp(min=_LEAST_K) / outside)
    metal = painted(metal, base_color=paints.color(bsdf, "specular_reflectance", 1))
    return _with_facets(metal, bsdf, paints, contents)


def _dielectric(bsdf: Plugin, paints: Paints, contents: Contents) -> Material:
    thin = bsdf.kind == "thindielectric"
    if (paints.constant(bsdf, "specular_reflectance", 1) != 1).any():
        contents.note(f"the specular_reflectance of a {bsdf} is ignored")
    tint = paints.color(bsdf, "specular_transmittance", 1)
    if not thin:  # Mitsuba tints on the way in and on the way out, and we do it once
        tint = paints.mapped(tint, "squared", torch.square)
    glass = Material(transmission=1.0, thin=thin, ior=_relative_index(bsdf, "bk7"))
    return _with_facets(painted(glass, base_color=tint), bsdf, paints, contents)


def _plastic(bsdf: Plugin, paints: Paints, contents: Contents) -> Material:
    contents.note("plastic bsdfs are approximated by a gloss over a diffuse colour as bright")
    ior = _relative_index(bsdf, "polypropylene")
    plastic = _with_facets(Material(ior=ior), bsdf, paints, contents)
    alpha = float(plastic.roughness) ** 2 if "roughness" not in plastic.textures else 0.1
    escaping, trapped = coat_shares(ior, min(alpha, 1.0))
    pigment = paints.color(bsdf, "diffuse_reflectance", 0.5)

    def deepened(color: Tensor) -> Tensor:
        return color * (1 - trapped) / (1 - color.clamp(max=1) * trapped)

    if bsdf.flag("nonlinear"):
        pigment = paints.mapped(pigment, f"under a coat of {trapped:.3f}", deepened)
    pigment = replace(pigment, factor=pigment.factor * escaping / max(1 - trapped, 1e-6))
    shine = paints.constant(bsdf, "specular_reflectance", 1)
    strength = float(shine.max())
    hue = shine / strength if strength > 0 else torch.ones(3)
    return painted(replace(plastic, specular=strength, specular_color=hue), base_color=pigment)


def _principled(bsdf: Plugin, paints: Paints, contents: Contents) -> Material:
    contents.note(f"{bsdf}s are approximated by glTF's metallic-roughness model")
    bsdf.skip(*(name for name in bsdf.properties if name.endswith("_sampling_rate")))

    def share(name: str, default: float = 0.0) -> float:
        return float(paints.constant(bsdf, name, default).mean().clamp(0, 1))

    color = paints.color(bsdf, "base_color", 0.5)
    hue = paints.mean(color) / paints.mean(color).mean().clamp(min=1e-6)
    white, thin = torch.ones(3), bsdf.kind == "principledthin"
    head_on = math.sqrt(0.08 * share("specular", 0.5))
    material = Material(
        ior=bsdf.positive("eta", (1 + head_on) / (1 - head_on)),
        thin=thin,
        specular_color=white.lerp(hue, share("spec_tint")),
        # Disney's sheen adds little light, where glTF's at 1 is as bright as velvet.
        sheen_color=white.lerp(hue, share("sheen_tint")) * share("sheen") * 0.25,
        clearcoat=share("clearcoat") * 0.25,
        clearcoat_roughness=math.sqrt(0.1 - 0.099 * share("clearcoat_gloss")),
    )
    material = painted(
        material,
        base_color=color,
        roughness=paints.grey(bsdf, "roughness", 0.5),
        metallic=paints.grey(bsdf, "metallic", 0),
        transmission=paints.grey(bsdf, "spec_trans", 0),
    )
    for name in ("flatness", "diff_trans"):
        if share(name):
            contents.note(f"the {name} of a {bsdf} is ignored")
    if stretch := share("anisotropic"):
        aspect, alpha = math.sqrt(1 - 0.9 * stretch), share("roughness", 0.5) ** 2
        return _stretched(material, alpha / aspect, alpha * aspect, contents)
    return material


def _with_facets(material: Material, bsdf: Plugin, paints: Paints, contents: Contents) -> Material:
    """The material with the roughness that this BSDF gives it, which may be none."""
    if not bsdf.kind.startswith("rough"):
        return replace(material, roughness=0.0)
    bsdf.skip("sample_visible")
    if bsdf.choice("distribution", ("beckmann", "ggx"), "beckmann") == "beckmann":
        contents.note("the Beckmann distribution is replaced by GGX of the same alpha")
    if "alpha_u" in bsdf or "alpha_v" in bsdf:
        alpha_u, alpha_v = (float(paints.constant(bsdf, f"alpha_{k}", 0.1).mean()) for k in "uv")
        return _stretched(material, alpha_u, alpha_v, contents)
    alpha = paints.grey(bsdf, "alpha", 0.1)
    root = paints.mapped(alpha, "root", lambda image: image[:1].clamp(0, 1).sqrt())
    return painted(material, roughness=root)


def _stretched(material: Material, alpha_u: float, alpha_v: float, contents: Contents) -> Material:
    narrow, wide = sorted(min(max(alpha, 0.0), 1.0) for alpha in (alpha_u, alpha_v))
    if material.transmission and wide > narrow:
        contents.note("anisotropic glass is made equally rough in all directions")
        narrow = wide = math.sqrt(narrow * wide)
    changes: dict[str, Any] = {
        "anisotropy": math.sqrt((wide - narrow) / (1 - narrow)) if wide > narrow else 0.0,
        "anisotropy_angle": 0.0 if alpha_u >= alpha_v else 90.0,
    }
    roughness = Paint(torch.full((3,), math.sqrt(narrow)))
    return painted(replace(material, **changes), roughness=roughness)


def _relative_index(bsdf: Plugin, inside: str) -> float:
    ratio = _index(bsdf, "int_ior", inside) / _index(bsdf, "ext_ior", "air")
    if not 0.1 <= ratio <= 100:
        raise bsdf.error(f"int_ior over ext_ior must be between 0.1 and 100, not {ratio:g}")
    return ratio


def _index(bsdf: Plugin, name: str, default: str) -> float:
    if bsdf.tag_of(name) in (None, "string"):
        return DIELECTRICS[bsdf.choice(name, DIELECTRICS, default)]
    return bsdf.positive(name)


BSDFS: dict[str, Callable[[Plugin, Paints, Contents], Material]] = {
    "diffuse": _diffuse,
    **dict.fromkeys(["conductor", "roughconductor"], _conductor),
    **dict.fromkeys(["dielectric", "thindielectric", "roughdielectric"], _dielectric),
    **dict.fromkeys(["plastic", "roughplastic"], _plastic),
    **dict.fromkeys(["principled", "principledthin"], _principled),
}
