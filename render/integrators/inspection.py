"""What the renderer knows of each pixel beside its colour: its light's visibility, its mip level.

Both describe the guide surface in one view, and carry no gradient.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from stillray.render.integrators.focus import focused
from stillray.render.integrators.guides import LEAST_CHAIN, guide_surfaces
from stillray.render.integrators.staging import staged
from stillray.render.integrators.tracer import PathTracer, world_of
from stillray.render.integrators.view import PIXEL_SLOT, first_rays, view_table
from stillray.render.integrators.wavefronts import Film, default_capacity, wavefronts
from stillray.render.integrators.world import World
from stillray.render.precision import in_float32
from stillray.render.rays.cutouts import Cutouts
from stillray.render.rays.query import Rays
from stillray.render.records import tensors_of
from stillray.render.sampling.sequences import SAMPLERS, Stream, seed_key
from stillray.render.scene.camera import Camera
from stillray.render.scene.scene import Scene
from stillray.render.shading.bsdf.mixture import Bsdf
from stillray.render.shading.bsdf.stack import bsdf_at
from stillray.render.shading.lights.light_set import LightSet
from stillray.render.shading.lights.source import LightSample
from stillray.render.shading.media import transmitted
from stillray.render.shading.mipmaps import LEVELS, plan_taps
from stillray.render.shading.surface import Surface
from stillray.render.shading.texture_set import Texels
from stillray.render.vector import Vec3, select


@dataclass(eq=False)
class Sight:
    """N samples' guide surfaces, the direction back from each, and the tint on the way."""

    stream: Stream
    surface: Surface
    texels: Texels
    view: Vec3
    tint: Vec3

    def bsdf(self, world: World) -> Bsdf:
        return bsdf_at(world.materials, self.surface, self.texels, self.view)

    def reflected(self, bsdf: Bsdf, light: LightSample) -> tuple[Vec3, Rays]:
        """What the camera gets of light samples if nothing shadows them, and their shadow rays."""
        surface, response = self.surface, bsdf.evaluate(light.direction)
        lit = (surface.triangle >= 0) & (light.density > 0)
        diffuse = response.diffuse if light.gain is None else response.diffuse * light.gain
        unshadowed = (diffuse + response.specular) * light.weight * self.tint
        if (absorption := surface.absorption(light.direction)) is not None:
            unshadowed = unshadowed * transmitted(absorption, light.reach)
        shadow = surface.spawn(light.direction, light.reach.where(lit, 0.0))
        return select(lit, unshadowed, 0.0), shadow

    def mip_level(self, world: World) -> Tensor:
        """`[N]`; see the function of this name."""
        textures = world.materials.textures
        level = torch.full_like(self.surface.distance, torch.nan)
        for name in sorted(textures.slots, key=lambda name: name != "base_color"):
            slot = textures.slots[name]
            atlas, (texture, footprint) = textures.atlases[slot.atlas], slot.at(self.surface)
            taps = plan_taps(texture, atlas, footprint, world.footprint_scale, world.anisotropy)
            last = atlas.images[taps.texture * LEVELS, 1:3].amax(dim=1).log2().floor()
            level = taps.level.minimum(last).where(level.isnan() & (texture >= 0), level)
        return level


def view_of(tracer: PathTracer, scene: Scene, camera: Camera) -> tuple[Scene, World]:
    """The scene as this tracer renders one view of it, and its world."""
    scene = staged(scene, camera)
    return scene, world_of(tracer, scene, Cutouts.of(scene))


def direct_light(
    tracer: PathTracer,
    scene: Scene,
    camera: Camera,
    width: int,
    height: int,
    spp: int,
    *,
    centred: bool = True,
) -> Tensor:
    """`[2, 3, H, W]`: the direct light reflected to the camera, and what it would be unshadowed.

    Both come from the same light samples, so their ratio, the visibility, is exactly 0 in an umbra
    and 1 in full light. They are at each pixel's centre, or else spread over its area. Engine
    lighting lends them its lights and their falloff, but not its sums of displayed colours.
    """

    def read(world: World, sight: Sight) -> list[Tensor]:
        bsdf, draw = sight.bsdf(world), SAMPLERS[tracer.sampler]
        numbers = *draw(sight.stream, PIXEL_SLOT + 1), *draw(sight.stream, PIXEL_SLOT + 2)
        light = _shining(world).sample(sight.surface, *numbers, normal=bsdf.normal)
        unshadowed, shadow = sight.reflected(bsdf, light)
        return tensors_of([unshadowed * world.transmittance(shadow), unshadowed])

    return _means(read, tracer, scene, camera, width, height, spp, centred).view(
        2, 3, height, width
    )


def mip_level(tracer: PathTracer, scene: Scene, camera: Camera, width: int, height: int) -> Tensor:
    """`[H, W]`, the level at which the base colour is read, or else the first texture there is.

    It is 0 for a magnified texture, at most the texture's last level, and NaN without a texture.
    """

    def read(world: World, sight: Sight) -> list[Tensor]:
        return [sight.mip_level(world)]

    return _means(read, tracer, scene, camera, width, height, 1, True)[0]


def _shining(world: World) -> LightSet:
    """Under engine lighting, glowing triangles and the sky light nothing."""
    if world.engine is None:
        return world.lights
    lamps = world.lights.apart()[1]
    return replace(lamps, shares=[torch.ones_like(one) for one in lamps.shares], crowd=None)


@torch.no_grad()
@in_float32()
def _means(
    read: Callable[[World, Sight], list[Tensor]],
    tracer: PathTracer,
    scene: Scene,
    camera: Camera,
    width: int,
    height: int,
    spp: int,
    centred: bool,
) -> Tensor:
    """`[C, H, W]`, each pixel's mean over its samples of the C values that `read` gives."""
    film, device = Film.of(1, width, height, None), scene.device
    world = view_of(tracer, scene, camera)[1]
    jitter = torch.zeros(1, 2, device=device) if centred else None
    views = view_table(focused(camera.to(device), world, width, height), jitter, width, height)
    keys = torch.tensor([seed_key(0, "inspection")], dtype=torch.int32, device=device)
    capacity, sums = tracer.wavefront or default_capacity(device, False), None
    for wavefront in wavefronts(film, keys, range(spp), capacity):
        rays, cone = first_rays(world, wavefront.pixels, views, tracer.sampler)
        seen = guide_surfaces(world, rays, cone, max(tracer.bounces, LEAST_CHAIN))
        values = torch.stack(read(world, Sight(wavefront.pixels.stream, *seen)))
        if sums is None:
            sums = values.new_zeros(len(values), film.pixel_count)
        sums[:, wavefront.columns] += values.view(len(values), wavefront.samples, -1).sum(dim=1)
    assert sums is not None
    return film.to_images(sums / spp)[0]
