"""All of a scene's light sources, and the weights between the two ways of finding them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import compress

import torch
from torch import Tensor

from stillray.render.rays.cutouts import Cutouts
from stillray.render.rays.query import Rays
from stillray.render.scene.scene import Scene
from stillray.render.shading.geometry import Geometry
from stillray.render.shading.lights.emitters import Emitters
from stillray.render.shading.lights.environment import Environment
from stillray.render.shading.lights.punctual import Punctual
from stillray.render.shading.lights.source import SHARP, LightSample, Source
from stillray.render.shading.material_table import MaterialTable
from stillray.render.shading.surface import Surface
from stillray.render.vector import TINY, Vec3, select

STRATEGIES = ("mis", "light", "bsdf")


@dataclass(eq=False)
class LightSet:
    """The kinds of source that a scene has.

    Attributes:
        shares: each source's chance `[]` of a sample: half by power, half evenly.
        strategy: "light" and "bsdf" use that way alone wherever it can find the light.
    """

    sources: list[Source]
    shares: list[Tensor]
    sky: Environment | None
    strategy: str

    @staticmethod
    def of(
        scene: Scene,
        geometry: Geometry,
        materials: MaterialTable,
        cutouts: Cutouts | None,
        radius: Tensor,
        strategy: str,
    ) -> LightSet:
        sky = Environment.of(scene, radius)
        kinds = [Emitters.of(scene, geometry, materials, cutouts), Punctual.of(scene, radius), sky]
        sources: list[Source] = [source for source in kinds if source is not None]
        total = sum(source.power + TINY for source in sources)
        shares = [((s.power + TINY) / total + 1 / len(sources)) / 2 for s in sources]
        return LightSet(sources, shares, sky, strategy)

    def apart(self) -> tuple[LightSet, LightSet]:
        """The sources that end a ray, and those that it passes through, each with its share."""

        def part(in_view: bool) -> LightSet:
            kept = [source.in_view == in_view for source in self.sources]
            sources, shares = list(compress(self.sources, kept)), list(compress(self.shares, kept))
            return replace(self, sources=sources, shares=shares)

        return part(True), part(False)

    def sample(
        self, surface: Surface, kind: Tensor, pick: Tensor, u: Tensor, v: Tensor
    ) -> LightSample:
        """One light sample a hit, from the source that `kind` chooses."""
        zero = torch.zeros_like(kind)
        result, passed = LightSample(surface.normal, zero, Vec3.full(kind, 0.0), zero), zero
        for source, share in zip(self.sources, self.shares):
            own, chosen = source.sample(surface, pick, u, v), kind >= passed
            density = (own.density * share).where(own.density < SHARP, SHARP)
            result = LightSample(
                select(chosen, own.direction, result.direction),
                own.reach.where(chosen, result.reach),
                select(chosen, own.weight / share, result.weight),
                density.where(chosen, result.density),
            )
            passed = passed + share
        return result

    def arriving(
        self, rays: Rays, surface: Surface, pick: Tensor, density: Tensor, seen: Tensor
    ) -> Vec3:
        """The light that BSDF samples of this density run into, weighted against light samples.

        Where `seen`, the camera's own view of surfaces and sky is left to the guides' walk.
        """
        total = Vec3.full(pick, 0.0)
        for source, share in zip(self.sources, self.shares):
            arrival = source.arriving(rays, surface, pick)
            light_density = (arrival.density * share).where(arrival.density < SHARP, SHARP)
            weight = (1 - self.light_weight(light_density, density)).where(density > 0, 1.0)
            if source.in_view:
                weight = weight.where(~seen, 0.0)
            total = total + arrival.radiance * weight
        return total

    def light_weight(self, light_density: Tensor, bsdf_density: Tensor) -> Tensor:
        """The light sample's part of a direction; the BSDF sample has the rest."""
        if self.strategy == "light":
            return (light_density > 0).float()
        if self.strategy == "bsdf":
            return (light_density >= SHARP).float()
        ratio = (bsdf_density / light_density.clamp(min=TINY)).clamp(max=1e15)
        return (1 / (1 + ratio * ratio)).where(light_density > 0, 0.0)  # the power heuristic
