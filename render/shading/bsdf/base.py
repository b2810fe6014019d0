"""The lowest layers of a material: the gloss of metal and dielectric, and glass."""

import torch
from torch import Tensor

from stillray.render.shading.bsdf.albedos import contrast
from stillray.render.shading.bsdf.fresnel import conductor
from stillray.render.shading.bsdf.glass import Boundary, RoughGlass, on_side, refract
from stillray.render.shading.bsdf.layer import Finish, Hit, Layer
from stillray.render.shading.bsdf.lobes import Reflectance, Spike
from stillray.render.shading.bsdf.microfacet import SMOOTH_ROUGHNESS, Facets
from stillray.render.shading.normals import tangent_towards
from stillray.render.vector import Vec3, dot, mirror, select


def gloss_layer(
    hit: Hit, normal: Vec3, roughness: Tensor, opaque: Tensor, metal: Tensor
) -> tuple[Layer, Tensor]:
    """The metal's and the dielectric's reflection as one layer, and the latter's own albedo."""
    given = hit.given
    grain = None
    if given.anisotropy is not None and given.grain is not None:
        grain = tangent_towards(hit.surface, normal, *given.grain), given.anisotropy
    finish = Finish.of(hit, normal, roughness, grain)
    lost = hit.lost(finish.whole)

    plain = ((given.ior - 1) / (given.ior + 1)) ** 2
    facing = Vec3(plain, plain, plain)
    if given.specular_color is not None:
        facing = (given.specular_color * plain).clamp(0, 1)
    facing = facing * given.specular
    gain = facing * lost + 1.0
    head_on, glancing = facing * gain, gain * given.specular
    taken = finish.albedo(head_on, glancing).largest()

    colors, metal_albedo = _metal(hit, finish, metal, lost)
    colors.head_on, colors.glancing = (
        colors.head_on + head_on * opaque,
        colors.glancing + glancing * opaque,
    )
    albedo = finish.albedo(colors.head_on, colors.glancing) + metal_albedo
    return finish.layer(hit, "mirror", colors, albedo, opaque * given.specular + metal), taken


def _metal(
    hit: Hit, finish: Finish, share: Tensor, lost: Tensor
) -> tuple[Reflectance, Vec3 | float]:
    """A metal's colours, and the albedo of the part that follows no Schlick's curve."""
    color, eta, k = hit.given.base_color, hit.given.metal_eta, hit.given.metal_k
    glancing = (color * lost + 1.0) * share
    if eta is None or k is None:
        return Reflectance(glancing * color, glancing), 0.0
    measured, facing = k.largest() > 0, conductor(torch.ones_like(share), eta, k)
    tint = select(measured, color * (color * facing * lost + 1.0) * share, 0.0)
    exact = conductor(dot(finish.facets.normal, hit.view), eta, k)
    albedo = tint * select(finish.smooth, exact, finish.albedo(facing, torch.ones_like(share)))
    glancing = select(~measured, glancing, 0.0)
    return Reflectance(glancing * color, glancing, (tint, eta, k)), albedo


def glass_layer(hit: Hit, normal: Vec3, roughness: Tensor, share: Tensor) -> Layer:
    """Glass, which tints on the way in. Its albedo is that of smooth glass."""
    given, view, true_normal = hit.given, hit.view, hit.surface.geometric_normal
    entering, cosine = hit.surface.front | given.thin, dot(normal, view)
    boundary = Boundary(
        ratio=given.ior.where(entering, 1 / given.ior),
        thin=given.thin,
        strength=given.specular,
        head_on=given.specular_color,
        tint=select(entering, given.base_color, 1.0),
    )
    reflectance, reflected, passed, bent = boundary.split(cosine)
    layer = Layer((reflected + passed) * share, share > 0, torch.zeros_like(share))
    floor, layer.ratio = given.floor, boundary.ratio.detach().where(~given.thin, 1.0)
    if "glass" in hit.materials.albedos:
        # A solid of air's index bends nothing, however rough it is.
        rough = (roughness >= SMOOTH_ROUGHNESS) & (given.thin | ((given.ior - 1).abs() > 0.01))
        tables = hit.materials.albedos
        all_passing, by_reflecting = tables["glass"].at(cosine, roughness, contrast(boundary.ratio))
        sheet, _ = tables["glossy"].at(cosine, roughness)
        strength = given.specular
        if given.specular_color is not None:
            strength = strength * given.specular_color.largest().clamp(max=1)
        whole = sheet.where(given.thin, all_passing + by_reflecting * strength)
        gain = share * (1 + hit.lost(whole))
        weight = (share + floor).detach().where(rough, 0.0)
        facets = Facets.of(normal, roughness)
        layer.glass = RoughGlass(
            weight, facets, true_normal, view, boundary, gain.where(rough, 0.0), floor
        )
        layer.roughness = roughness.where(rough, 0.0)
        share, floor = share.where(~rough, 0.0), floor.where(~rough, 0.0)
    onward = select(given.thin, -view, refract(view, normal, boundary.ratio, bent))
    onward = on_side(onward, true_normal, above=False)
    weights = (share * reflectance + floor).detach(), (share * (1 - reflectance) + floor).detach()
    layer.spikes = {
        "mirror": Spike(weights[0], mirror(-view, normal), reflected * share),
        "refraction": Spike(weights[1], onward, passed * share),
    }
    return layer
