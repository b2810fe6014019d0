"""All of a scene's light sources, and the weights between the two ways of finding them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import compress

import torch
from torch import Tensor

from stillray.render.checks import check_choice
from stillray.render.rays.cutouts import Cutouts
from stillray.render.rays.query import Rays
from stillray.render.scene.scene import Scene
from stillray.render.shading.geometry import Geometry
from stillray.render.shading.lights.emitters import Emitters
from stillray.render.shading.lights.environment import Environment
from stillray.render.shading.lights.punctual import Punctual
from stillray.render.shading.lights.source import SHARP, LightSample, Source, either, scaled
from stillray.render.shading.material_table import MaterialTable
from stillray.render.shading.surface import Surface
from stillray.render.vector import TINY, Vec3

STRATEGIES = ("mis", "light", "bsdf")
CHOICES = ("auto", "power", "grid", "all")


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
        choice: str = "power",
        lighting: str = "physical",
    ) -> LightSet:
        check_choice("light_choice", choice, CHOICES)
        sky = Environment.of(scene, radius)
        emitters = Emitters.of(scene, geometry, materials, cutouts)
        kinds = [emitters, Punctual.of(scene, radius, lighting), sky]
        sources: list[Source] = [source for source in kinds if source is not None]
        total = sum(source.power + TINY for source in sources)
        shares = [((s.power + TINY) / total + 1 / len(sources)) / 2 for s in sources]
        return LightSet(sources, shares, sky, strategy)

    @property
    def punctual(self) -> Punctual | None:
        return next((one for one in self.sources if isinstance(one, Punctual)), None)

    def apart(self) -> tuple[LightSet, LightSet]:
        """The sources that end a ray, and those that it passes through, each with its share."""

        def part(in_view: bool) -> LightSet:
            kept = [source.in_view == in_view for source in self.sources]
            sources, shares = list(compress(self.sources, kept)), list(compress(self.shares, kept))
            return replace(self, sources=sources, shares=shares)

        return part(True), part(False)

    def sample(
        self,
        surface: Surface,
        kind: Tensor,
        pick: Tensor,
        u: Tensor,
        v: Tensor,
        bounced: bool = False,
        normal: Vec3 | None = None,
    ) -> LightSample:
        """One light sample a hit, from the source that `kind` chooses."""
        zero = torch.zeros_like(kind)
        result, passed = LightSample(surface.normal, zero, Vec3.full(kind, 0.0), zero), zero
        for source, share in zip(self.sources, self.shares):
            if isinstance(source, Punctual):
                own = source.sample(surface, pick, u, v, normal or surface.normal)
            else:
                own = source.sample(surface, pick, u, v)
            own = replace(own, weight=own.weight / share, density=scaled(own.density, share))
            result, passed = either(kind >= passed, own, result), passed + share
        return result

    def arriving(self, *args, split: bool = False):  # type: ignore[no-untyped-def]
        return self.met(*args) if split else self.met(*args)[0]

    def met(
        self, rays: Rays, surface: Surface, pick: Tensor, density: Tensor, seen: Tensor
    ) -> tuple[Vec3, Vec3 | None]:
        """The light that BSDF samples of this density run into, weighted against light samples.

        Where `seen`, the camera's own view of surfaces and sky is left to the guides' walk. The
        second result is what gains add to it for a diffuse lobe, if the scene has any.
        """
        total, gained = Vec3.full(pick, 0.0), None
        for source, share in zip(self.sources, self.shares):
            arrival = source.arriving(rays, surface, pick)
            light_density = scaled(arrival.density, share)
            weight = (1 - self.light_weight(light_density, density)).where(density > 0, 1.0)
            if source.in_view:
                weight = weight.where(~seen, 0.0)
            total = total + arrival.radiance * weight
            if arrival.gain is not None:
                gained = arrival.radiance * (weight * (arrival.gain - 1))
        return total, gained

    def light_weight(self, light_density: Tensor, bsdf_density: Tensor) -> Tensor:
        """The light sample's part of a direction; the BSDF sample has the rest."""
        if self.strategy == "light":
            return (light_density > 0).float()
        if self.strategy == "bsdf":
            return (light_density >= SHARP).float()
        ratio = (bsdf_density / light_density.clamp(min=TINY)).clamp(max=1e15)
        return (1 / (1 + ratio * ratio)).where(light_density > 0, 0.0)  # the power heuristic
