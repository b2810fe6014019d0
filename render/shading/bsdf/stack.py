"""glTF's material model as layers that conserve energy.

From the top: clearcoat, sheen, and a mixture of metal, glass and opaque dielectric. Light that
would bounce again among the facets is returned by scaling their lobe (Turquin 2019), and each layer
gets what those above it leave. Both depend on the view alone, so a white surface returns exactly
what it receives, at the price of exact reciprocity.
"""

import torch
from torch import Tensor

from stillray.render.shading.bsdf.base import glass_layer, gloss_layer
from stillray.render.shading.bsdf.layer import Finish, Hit, Layer
from stillray.render.shading.bsdf.lobes import Lambert, Lobe, Reflectance, Sheen, Spike
from stillray.render.shading.bsdf.mixture import Bsdf
from stillray.render.shading.material_table import MaterialTable
from stillray.render.shading.normals import reflecting_normal, shading_normal
from stillray.render.shading.surface import Surface
from stillray.render.shading.texture_set import Texels
from stillray.render.vector import Scalar, Vec3, dot

_COAT_HEAD_ON = 0.04  # an index of 1.5


def bsdf_at(materials: MaterialTable, surface: Surface, texels: Texels, view: Vec3) -> Bsdf:
    """The BSDF at each hit, with only the lobes that the scene has. `view` points to the viewer."""
    given = materials.parameters(surface, texels)
    hit = Hit(materials, surface, given, view)
    normal, roughness = shading_normal(
        surface,
        view,
        given.roughness,
        given.normal_map,
        given.bump_map,
        given.bump_spread,
        given.puddle,
    )
    covers, reaching = _covers(hit, normal)
    rest = (1 - given.metallic) * reaching
    opaque = rest * (1 - given.transmission)
    albedo, base = given.base_color * opaque, []
    if materials.has_gloss or materials.has_glass:
        shiny = reflecting_normal(normal, surface.geometric_normal, view)
    if materials.has_gloss:
        gloss, taken = gloss_layer(hit, shiny, roughness, opaque, given.metallic * reaching)
        base.append(gloss)
        albedo = albedo * (1 - taken)
    if materials.has_glass:
        base.append(glass_layer(hit, shiny, roughness, rest * given.transmission))

    clear = (opaque == 0) & (surface.triangle >= 0)
    for layer in covers:
        clear = clear & ~layer.present
    for layer in base:
        clear = clear & ~(layer.present & (layer.roughness > 0))
    diffuse = Lambert(hit.weight(albedo, opaque), normal, albedo)
    return _stack(surface, diffuse, covers + base, clear)


def _stack(surface: Surface, diffuse: Lambert, layers: list[Layer], clear: Tensor) -> Bsdf:
    """The sum of the layers. Its roughness is that of the lowest one present."""
    albedo, roughness = Vec3.full(clear, 0.0), torch.ones_like(diffuse.weight)
    lobes: list[Lobe] = [diffuse]
    spikes: dict[str, Spike] = {}
    glass = ratio = None
    for layer in layers:
        albedo, roughness = albedo + layer.albedo, layer.roughness.where(layer.present, roughness)
        lobes += layer.lobes
        if layer.ratio is not None:
            glass, ratio = layer.glass, layer.ratio
        for name, spike in layer.spikes.items():
            spikes[name] = spikes[name].plus(spike) if name in spikes else spike
    return Bsdf(
        geometric_normal=surface.geometric_normal,
        normal=diffuse.normal,
        lobes=lobes,
        glass=glass,
        spikes=spikes,
        albedo=diffuse.albedo,
        specular_albedo=albedo,
        roughness=roughness,
        clear=clear,
        ratio=ratio,
    )


def _covers(hit: Hit, normal: Vec3) -> tuple[list[Layer], Scalar]:
    """The clearcoat and the sheen, as far as the scene has them, and the light that they leave."""
    given, layers = hit.given, []
    reaching: Scalar = 1.0
    if given.clearcoat is not None and given.clearcoat_roughness is not None:
        layers.append(_clearcoat(hit, given.clearcoat, given.clearcoat_roughness))
        reaching = 1 - layers[-1].albedo.x
    if given.sheen_color is not None and given.sheen_roughness is not None:
        layers.append(_sheen(hit, normal, given.sheen_color * reaching, given.sheen_roughness))
        reaching = (reaching - layers[-1].albedo.largest()).clamp(min=0)
    return layers, reaching


def _clearcoat(hit: Hit, share: Tensor, roughness: Tensor) -> Layer:
    surface, view = hit.surface, hit.view
    normal, roughness = shading_normal(surface, view, roughness, hit.given.clearcoat_normal_map)
    finish = Finish.of(hit, reflecting_normal(normal, surface.geometric_normal, view), roughness)
    glancing = share * (1 + _COAT_HEAD_ON * hit.lost(finish.whole))
    white = Vec3(glancing, glancing, glancing)
    colors = Reflectance(white * _COAT_HEAD_ON, white)
    return finish.layer(hit, "clearcoat", colors, finish.albedo(colors.head_on, white), share)


def _sheen(hit: Hit, normal: Vec3, color: Vec3, roughness: Tensor) -> Layer:
    (whole,) = hit.materials.albedos["sheen"].at(dot(normal, hit.view), roughness)
    color = color / whole.clamp(min=1)  # the fit to the fibres' masking gains light at a glance
    albedo, strength = color * whole, color.largest()
    lobe = Sheen(hit.weight(albedo, strength), normal, hit.view, roughness, color)
    return Layer(albedo, strength > 0, torch.ones_like(whole), [lobe])
