"""The one BSDF: glTF's metallic-roughness model, made to conserve energy, with smooth glass.

A surface is a mixture of metal, glass and opaque dielectric. Light that would bounce again among
the facets is returned by scaling their lobe (Turquin 2019), and the diffuse lobe gets what the
dielectric's reflection leaves. Both depend on the view alone, so a white surface returns exactly
what it receives, at the price of exact reciprocity.
"""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor

from stillray.render.shading.lobes import Glossy, Lambert, Lobe, Spike
from stillray.render.shading.material_table import MaterialTable, Parameters, Texels
from stillray.render.shading.microfacet import (
    SMOOTH_ROUGHNESS,
    directional_albedo,
    fresnel,
    schlick,
)
from stillray.render.shading.surface import Surface
from stillray.render.vector import TINY, Vec3, dot, mirror, normalize, select

_LEAST_WEIGHT = 0.03  # a black lobe is still sampled, so that its colour has a gradient


@dataclass(eq=False)
class Response:
    """The BSDF times the cosine towards one direction, in two parts, and its sampling density."""

    diffuse: Vec3
    specular: Vec3
    density: Tensor


@dataclass(eq=False)
class Scattered:
    """A sampled direction. The two weights are the `Response` over its density.

    Attributes:
        density: over solid angle; 0 for a spike, and where the sample failed.
        valid: false where the sample failed; the weights are 0 there.
        diffusely: whether the diffuse lobe drew it.
        onward: whether it is the direction of `Bsdf.onward`.
        blur: radians by which it widens a ray cone.
    """

    direction: Vec3
    diffuse: Vec3
    specular: Vec3
    density: Tensor
    valid: Tensor
    diffusely: Tensor
    onward: Tensor
    blur: Tensor


@dataclass(eq=False)
class Bsdf:
    """Scattering at N hits, each seen from one direction.

    Attributes:
        normal: the shading normal, facing the viewer.
        lobes: the diffuse one first.
        spikes: mirror reflection, then refraction, as far as the scene has them.
        albedo, specular_albedo: what the diffuse lobe, and all else, return of white light.
        roughness: 0 if smooth; 1 if nothing is specular.
        clear: whether this is a perfect mirror or clear glass.
    """

    geometric_normal: Vec3
    normal: Vec3
    lobes: list[Lobe]
    spikes: list[Spike]
    albedo: Vec3
    specular_albedo: Vec3
    roughness: Tensor
    clear: Tensor

    def evaluate(self, light: Vec3) -> Response:
        """The response of the lobes; a given direction never lies on a spike."""
        above = (dot(self.geometric_normal, light) > 0).float()
        values, densities = zip(*[lobe.evaluate(light) for lobe in self.lobes])
        specular, density = Vec3.full(above, 0.0), self.lobes[0].weight * densities[0]
        for lobe, value, own in zip(self.lobes[1:], values[1:], densities[1:]):
            specular, density = specular + value, density + lobe.weight * own
        return Response(
            values[0] * above, specular * above, (density * above / self._total()).detach()
        )

    def sample(self, pick: Tensor, u: Tensor, v: Tensor) -> Scattered:
        """Draw a direction. A lobe's is detached; a spike's follows the surface."""
        total = self._total()
        pick, passed = pick * total, self.lobes[0].weight
        direction, first_blur = self.lobes[0].sample(u, v)
        diffusely, blur = pick < passed, torch.zeros_like(pick) + first_blur
        for lobe in self.lobes[1:]:
            chosen, (own, own_blur) = (pick >= passed) & (lobe.weight > 0), lobe.sample(u, v)
            direction, blur = select(chosen, own, direction), torch.where(chosen, own_blur, blur)
            passed = passed + lobe.weight
        direction = direction.detach()
        response = self.evaluate(direction)
        valid = response.density > 1e-12
        scale = valid / response.density.clamp(min=1e-12)
        diffuse, specular = response.diffuse * scale, response.specular * scale

        spiked = onward = torch.zeros_like(valid)
        for spike, is_onward in zip(self.spikes, self._onward_masks()):
            chosen = (pick >= passed) & (spike.weight > 0)
            direction = select(chosen, spike.direction, direction)
            specular = select(
                chosen, spike.tint * (total / spike.weight.clamp(min=1e-12)), specular
            )
            spiked, onward = spiked | chosen, torch.where(chosen, is_onward, onward)
            passed = passed + spike.weight
        return Scattered(
            direction=direction,
            diffuse=select(~spiked, diffuse, 0.0),
            specular=specular,
            density=response.density.where(valid & ~spiked, 0.0),
            valid=valid | spiked,
            diffusely=diffusely,
            onward=onward,
            blur=blur.where(~spiked, 0.0),
        )

    def onward(self) -> tuple[Spike, Tensor]:
        """The way that sight goes on through a clear surface, and whether that is a reflection."""
        first, last = self.spikes[0], self.spikes[-1]
        reflects = self._onward_masks()[0]
        direction = select(reflects, first.direction, last.direction)
        weight = first.weight.where(reflects, last.weight)
        return Spike(weight, direction, select(reflects, first.tint, last.tint)), reflects

    def _onward_masks(self) -> list[Tensor]:
        """Where each spike is the onward one: refraction, wherever any light is refracted."""
        if len(self.spikes) < 2:
            return [torch.ones_like(self.clear)]
        refracts = self.spikes[1].tint.largest() > 0
        return [~refracts, refracts]

    def _total(self) -> Tensor:
        total = self.lobes[0].weight
        for weight in [lobe.weight for lobe in self.lobes[1:]] + [s.weight for s in self.spikes]:
            total = total + weight
        return total.clamp(min=TINY)


def bsdf_at(materials: MaterialTable, surface: Surface, texels: Texels, view: Vec3) -> Bsdf:
    """The BSDF at each hit, with only the lobes that the scene has. `view` points to the viewer."""
    given = materials.parameters(surface, texels)
    normal = _facing(_mapped_normal(surface, texels, given.normal_scale), surface, view)
    opaque = (1 - given.metallic) * (1 - given.transmission)
    albedo, roughness = given.base_color * opaque, torch.ones_like(opaque)
    specular_albedo, mirrored, clear = Vec3.full(opaque, 0.0), Vec3.full(opaque, 0.0), opaque == 0
    lobes: list[Lobe] = []
    spikes: list[Spike] = []

    if materials.specular_albedos is not None or materials.has_glass:
        shiny = _reflecting_normal(normal, surface.geometric_normal, view)
        mirror_weight = torch.zeros_like(opaque)
        if materials.specular_albedos is not None:
            smooth = given.roughness < SMOOTH_ROUGHNESS
            glossy, specular_albedo, coat = _glossy(
                materials.specular_albedos, given, opaque, shiny, view
            )
            present = opaque * given.specular + given.metallic
            weight = (
                specular_albedo.mean().maximum(present * _LEAST_WEIGHT) + given.floor
            ).detach()
            glossy.weight, mirror_weight = weight.where(~smooth, 0.0), weight.where(smooth, 0.0)
            lobes.append(glossy)
            albedo, mirrored = albedo * (1 - coat), select(smooth, specular_albedo, 0.0)
            roughness = given.roughness.where(~smooth, 0.0).where(present > 0, 1.0)
            clear = clear & (smooth | (present == 0))
        if materials.has_glass:
            reflectance, refraction = _glass(given, surface.front, shiny, view)
            spikes.append(refraction)
            mirrored, mirror_weight = mirrored + reflectance, mirror_weight + reflectance.detach()
            specular_albedo = specular_albedo + reflectance + refraction.tint
            roughness = roughness.where(~clear, 0.0)
        spikes.insert(0, Spike(mirror_weight, mirror(-view, shiny), mirrored))

    weight = (albedo.mean().maximum(opaque * _LEAST_WEIGHT) + given.floor).detach()
    lobes.insert(0, Lambert(weight, normal, albedo))
    clear = clear & (surface.triangle >= 0)
    return Bsdf(
        surface.geometric_normal, normal, lobes, spikes, albedo, specular_albedo, roughness, clear
    )


def _glossy(
    table: Tensor, given: Parameters, opaque: Tensor, normal: Vec3, view: Vec3
) -> tuple[Glossy, Vec3, Tensor]:
    """The metal's and the dielectric's reflection as one lobe, its albedo, and the dielectric's.

    Where the surface is smooth the albedos are a mirror's, and the lobe is black.
    """
    smooth, cosine = given.roughness < SMOOTH_ROUGHNESS, dot(normal, view)
    whole, risen = directional_albedo(table, cosine, given.roughness)
    whole, risen = whole.where(~smooth, 1.0), risen.where(~smooth, schlick(cosine))
    lost = 1 / whole - 1

    coat_head_on = given.specular * ((given.ior - 1) / (given.ior + 1)) ** 2
    coat_gain = 1 + coat_head_on * lost
    coat = (coat_head_on * (whole - risen) + given.specular * risen) * coat_gain
    metal_gain = (given.base_color * lost + 1.0) * given.metallic
    head_on = metal_gain * given.base_color + opaque * coat_gain * coat_head_on
    glancing = metal_gain + opaque * coat_gain * given.specular

    alpha = given.roughness.clamp(min=SMOOTH_ROUGHNESS) ** 2
    colors = select(~smooth, head_on, 0.0), select(~smooth, glancing, 0.0)
    return (
        Glossy(opaque, normal, view, alpha, *colors),
        head_on * (whole - risen) + glancing * risen,
        coat,
    )


def _glass(given: Parameters, front: Tensor, normal: Vec3, view: Vec3) -> tuple[Tensor, Spike]:
    """The share of light that the glass reflects, and its refraction. It tints on the way in."""
    share, entering = (1 - given.metallic) * given.transmission, front | given.thin
    ratio, cosine = given.ior.where(entering, 1 / given.ior), dot(normal, view).clamp(1e-6, 1)
    reflectance, refracted_cosine = fresnel(cosine, ratio)
    # A sheet has two faces, between which light goes back and forth.
    reflectance = (2 * reflectance / (1 + reflectance)).where(given.thin, reflectance)
    bent = normalize(normal * (cosine / ratio - refracted_cosine) - view / ratio)
    passed = share * (1 - reflectance)
    # Radiance is denser inside by the square of the index.
    tint = select(entering, given.base_color, 1.0) * passed.where(
        given.thin, passed / (ratio * ratio)
    )
    return share * reflectance, Spike(
        (passed + given.floor).detach(), select(given.thin, -view, bent), tint
    )


def _mapped_normal(surface: Surface, texels: Texels, scale: Tensor) -> Vec3:
    if surface.tangent is None or surface.bitangent is None:
        return surface.normal
    local = texels["normal"] * 2.0 - 1.0
    sideways = surface.tangent * local.x + surface.bitangent * local.y
    return normalize(sideways * scale + surface.normal * local.z.clamp(min=1e-3))


def _facing(normal: Vec3, surface: Surface, view: Vec3) -> Vec3:
    """The shading normal, turned towards the viewer just as far as it must be to face them."""
    least = dot(surface.geometric_normal, view).clamp(max=0.01)
    return normalize(normal + view * (least - dot(normal, view)).clamp(min=0))


def _reflecting_normal(normal: Vec3, geometric_normal: Vec3, view: Vec3) -> Vec3:
    """The shading normal, turned so that its mirror reflection clears the true surface."""
    reflected = mirror(-view, normal)
    lift = (0.5 * dot(geometric_normal, view)).clamp(max=0.01) - dot(geometric_normal, reflected)
    return select(
        lift > 1e-6, normalize(view + normalize(reflected + geometric_normal * lift)), normal
    )
