"""A BSDF as a sum of lobes and spikes: its value towards a light, and its samples."""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor

from stillray.render.shading.bsdf.glass import RoughGlass
from stillray.render.shading.bsdf.lobes import DIFFUSE_BLUR, Lobe, Spike
from stillray.render.vector import TINY, Vec3, dot, select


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
        spikes: "clearcoat", "mirror" and "refraction", as far as the scene has them.
        albedo, specular_albedo: what the diffuse lobe, and all else, return of white light.
        roughness: 0 if smooth; 1 if nothing is specular.
        clear: whether this is a perfect mirror or clear glass.
        ratio: if the scene has glass, the far side's index over the near side's; 1 for a sheet.
    """

    geometric_normal: Vec3
    normal: Vec3
    lobes: list[Lobe]
    glass: RoughGlass | None
    spikes: dict[str, Spike]
    albedo: Vec3
    specular_albedo: Vec3
    roughness: Tensor
    clear: Tensor
    ratio: Tensor | None

    def evaluate(self, light: Vec3) -> Response:
        """The response of the lobes; a given direction never lies on a spike."""
        above = (dot(self.geometric_normal, light) > 0).float()
        values, densities = zip(*[lobe.evaluate(light) for lobe in self.lobes])
        specular, density = Vec3.full(above, 0.0), self.lobes[0].weight * densities[0]
        for lobe, value, own in zip(self.lobes[1:], values[1:], densities[1:]):
            specular, density = specular + value, density + lobe.weight * own
        specular, density = specular * above, density * above
        if self.glass is not None:
            value, own = self.glass.evaluate(light)
            specular, density = specular + value, density + self.glass.weight * own
        return Response(values[0] * above, specular, (density / self._total()).detach())

    def sample(self, pick: Tensor, u: Tensor, v: Tensor) -> Scattered:
        """Draw a direction. A lobe's is detached; a spike's follows the surface."""
        total = self._total()
        pick = pick * total
        with torch.no_grad():
            direction, blur, on_its_side, passed = self._sample_lobes(pick, u, v)
        response = self.evaluate(direction)
        valid = (response.density > 1e-12) & on_its_side
        scale = valid / response.density.clamp(min=1e-12)
        diffuse, specular = response.diffuse * scale, response.specular * scale

        spiked = onward = torch.zeros_like(valid)
        onward_masks = self._onward_masks()
        for name, spike in self.spikes.items():
            chosen = (pick >= passed) & (spike.weight > 0)
            direction = select(chosen, spike.direction, direction)
            specular = select(
                chosen, spike.tint * (total / spike.weight.clamp(min=1e-12)), specular
            )
            spiked, onward = spiked | chosen, onward_masks.get(name, ~chosen).where(chosen, onward)
            passed = passed + spike.weight
        return Scattered(
            direction=direction,
            diffuse=select(~spiked, diffuse, 0.0),
            specular=specular,
            density=response.density.where(valid & ~spiked, 0.0),
            valid=valid | spiked,
            diffusely=pick < self.lobes[0].weight,
            onward=onward,
            blur=blur.where(~spiked, 0.0),
        )

    def onward(self) -> tuple[Spike, Tensor]:
        """The way that sight goes on through a clear surface, and whether that is a reflection."""
        first, reflects = self.spikes["mirror"], self._onward_masks()["mirror"]
        last = self.spikes.get("refraction", first)
        direction = select(reflects, first.direction, last.direction)
        weight = first.weight.where(reflects, last.weight)
        return Spike(weight, direction, select(reflects, first.tint, last.tint)), reflects

    def _sample_lobes(
        self, pick: Tensor, u: Tensor, v: Tensor
    ) -> tuple[Vec3, Tensor, Tensor | bool, Tensor]:
        """A direction, its blur, whether it left on the side meant, and the lobes' total weight."""
        direction, first_blur = self.lobes[0].sample(u, v)
        blur, passed = torch.zeros_like(pick) + first_blur, self.lobes[0].weight
        for lobe in self.lobes[1:]:
            chosen, (own, own_blur) = (pick >= passed) & (lobe.weight > 0), lobe.sample(u, v)
            direction, blur = select(chosen, own, direction), torch.where(chosen, own_blur, blur)
            passed = passed + lobe.weight
        if (glass := self.glass) is None:
            return direction, blur, True, passed  # below the surface there is no density
        chosen = (pick >= passed) & (glass.weight > 0)
        on_its_side = chosen | (dot(self.geometric_normal, direction) > 0)
        own = glass.sample((pick - passed) / glass.weight.clamp(min=TINY), u, v)
        blur = (glass.facets.alpha * DIFFUSE_BLUR).where(chosen, blur)
        return select(chosen, own, direction), blur, on_its_side, passed + glass.weight

    def _onward_masks(self) -> dict[str, Tensor]:
        """Where each spike is the onward one: refraction, wherever any light is refracted."""
        if "refraction" not in self.spikes:
            return {"mirror": torch.ones_like(self.clear)}
        refracts = self.spikes["refraction"].tint.largest() > 0
        return {"mirror": ~refracts, "refraction": refracts}

    def _total(self) -> Tensor:
        total = self.lobes[0].weight
        for part in (*self.lobes[1:], self.glass, *self.spikes.values()):
            total = total if part is None else total + part.weight
        return total.clamp(min=TINY)
