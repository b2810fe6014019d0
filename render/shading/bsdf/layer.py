"""What the layers of a material have in common."""

from dataclasses import dataclass, field

import torch
from torch import Tensor

from stillray.render.shading.bsdf.fresnel import schlick
from stillray.render.shading.bsdf.glass import RoughGlass
from stillray.render.shading.bsdf.lobes import Glossy, Lobe, Reflectance, Spike
from stillray.render.shading.bsdf.microfacet import SMOOTH_ROUGHNESS, Facets
from stillray.render.shading.material_table import MaterialTable, Parameters
from stillray.render.shading.surface import Surface
from stillray.render.vector import Vec3, dot, mirror, select

_LEAST_WEIGHT = 0.03  # a black lobe is still sampled, so that its colour has a gradient


@dataclass(eq=False)
class Hit:
    """What every layer needs to know. `view` points to the viewer."""

    materials: MaterialTable
    surface: Surface
    given: Parameters
    view: Vec3

    def weight(self, albedo: Vec3, share: Tensor) -> Tensor:
        """A lobe's unnormalised chance, where it makes up this share of the surface."""
        return (albedo.mean().maximum(share * _LEAST_WEIGHT) + self.given.floor).detach()

    def lost(self, whole: Tensor) -> Tensor:
        """The light to be returned to a lobe that keeps `whole` of it, as a share of that."""
        return 1 / whole - 1 if self.materials.compensated else torch.zeros_like(whole)


@dataclass(eq=False)
class Layer:
    """One layer other than the diffuse one.

    Attributes:
        albedo: what it returns of white light.
        present: where the material has it.
        roughness: 0 where it is perfectly smooth.
        ratio: glass's, as in `Bsdf`.
    """

    albedo: Vec3
    present: Tensor
    roughness: Tensor
    lobes: list[Lobe] = field(default_factory=list)
    spikes: dict[str, Spike] = field(default_factory=dict)
    glass: RoughGlass | None = None
    ratio: Tensor | None = None


@dataclass(eq=False)
class Finish:
    """Reflecting facets as one view sees them. Where they are `smooth`, they are a mirror.

    Attributes:
        whole, risen: what they return of white light, and the part that Schlick's curve weighs.
    """

    facets: Facets
    roughness: Tensor
    smooth: Tensor
    whole: Tensor
    risen: Tensor

    @staticmethod
    def of(
        hit: Hit, normal: Vec3, roughness: Tensor, grain: tuple[Vec3, Tensor] | None = None
    ) -> "Finish":
        tables, cosine = hit.materials.albedos, dot(normal, hit.view)
        whole, risen = tables["glossy"].at(cosine, roughness)
        widest = roughness
        if grain is not None:
            sine = (1 - cosine * cosine).clamp(min=1e-6).sqrt()
            alignment = dot(grain[0], hit.view).abs() / sine
            more = tables["grain"].at(cosine, roughness, grain[1], alignment)
            whole, risen, widest = whole + more[0], risen + more[1], roughness.maximum(grain[1])
        smooth = widest < SMOOTH_ROUGHNESS
        return Finish(
            Facets.of(normal, roughness, grain),
            roughness.clamp(min=SMOOTH_ROUGHNESS).where(~smooth, 0.0),
            smooth,
            whole.where(~smooth, 1.0),
            risen.where(~smooth, schlick(cosine)),
        )

    def albedo(self, head_on: Vec3, glancing: Vec3 | Tensor) -> Vec3:
        """What facets return whose colour follows Schlick's curve."""
        return head_on * (self.whole - self.risen) + glancing * self.risen

    def layer(self, hit: Hit, name: str, colors: Reflectance, albedo: Vec3, share: Tensor) -> Layer:
        """A lobe where the facets are rough, and a spike of this name where they are not."""
        weight, smooth = hit.weight(albedo, share), self.smooth
        lobe = Glossy(weight.where(~smooth, 0.0), self.facets, hit.view, colors, smooth)
        direction = mirror(-hit.view, self.facets.normal)
        spike = Spike(weight.where(smooth, 0.0), direction, select(smooth, albedo, 0.0))
        return Layer(albedo, share > 0, self.roughness, [lobe], {name: spike})
