"""What the renderer knows of each pixel beside its colour: its light's visibility, its mip level.

Both describe the guide surface in one view, and carry no gradient.
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from stillray.render.integrators.guides import LEAST_CHAIN, guide_surfaces
from stillray.render.integrators.tracer import PathTracer, world_of
from stillray.render.integrators.view import PIXEL_SLOT, first_rays, view_table
from stillray.render.integrators.wavefronts import Film, default_capacity, wavefronts
from stillray.render.integrators.world import World
from stillray.render.precision import in_float32
from stillray.render.rays.cutouts import Cutouts
from stillray.render.records import tensors_of
from stillray.render.sampling.sequences import SAMPLERS, Stream, seed_key
from stillray.render.scene.camera import Camera
from stillray.render.scene.scene import Scene
from stillray.render.shading.bsdf.stack import bsdf_at
from stillray.render.shading.mipmaps import LEVELS, plan_taps
from stillray.render.shading.surface import Surface
from stillray.render.shading.texture_set import Texels
from stillray.render.vector import Vec3


@dataclass(eq=False)
class _Sight:
    """N samples' guide surfaces, the direction back from each, and the tint on the way."""

    stream: Stream
    surface: Surface
    texels: Texels
    view: Vec3
    tint: Vec3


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
    and 1 in full light. They are at each pixel's centre, or else spread over its area.
    """

    def read(world: World, sight: _Sight) -> list[Tensor]:
        surface, draw = sight.surface, SAMPLERS[tracer.sampler]
        kind, pick = draw(sight.stream, PIXEL_SLOT + 1)
        light = world.lights.sample(surface, kind, pick, *draw(sight.stream, PIXEL_SLOT + 2))
        bsdf = bsdf_at(world.materials, surface, sight.texels, sight.view)
        response, lit = (
            bsdf.evaluate(light.direction),
            (surface.triangle >= 0) & (light.density > 0),
        )
        unshadowed = (response.diffuse + response.specular) * light.weight * sight.tint
        clear = world.transmittance(surface.spawn(light.direction, light.reach.where(lit, 0.0)))
        return [one.where(lit, 0.0) for one in tensors_of([unshadowed * clear, unshadowed])]

    return _means(read, tracer, scene, camera, width, height, spp, centred).view(
        2, 3, height, width
    )


def mip_level(tracer: PathTracer, scene: Scene, camera: Camera, width: int, height: int) -> Tensor:
    """`[H, W]`, the level at which the base colour is read, or else the first texture there is.

    It is 0 for a magnified texture, at most the texture's last level, and NaN without a texture.
    """

    def read(world: World, sight: _Sight) -> list[Tensor]:
        textures = world.materials.textures
        level = torch.full_like(sight.surface.distance, torch.nan)
        for name in sorted(textures.slots, key=lambda name: name != "base_color"):
            slot = textures.slots[name]
            atlas, (texture, footprint) = textures.atlases[slot.atlas], slot.at(sight.surface)
            taps = plan_taps(texture, atlas, footprint, world.footprint_scale, world.anisotropy)
            last = atlas.images[taps.texture * LEVELS, 1:3].amax(dim=1).log2().floor()
            level = taps.level.minimum(last).where(level.isnan() & (texture >= 0), level)
        return [level]

    return _means(read, tracer, scene, camera, width, height, 1, True)[0]


@torch.no_grad()
@in_float32()
def _means(
    read: Callable[[World, _Sight], list[Tensor]],
    tracer: PathTracer,
    scene: Scene,
    camera: Camera,
    width: int,
    height: int,
    spp: int,
    centred: bool,
) -> Tensor:
    """`[C, H, W]`, each pixel's mean over its samples of the C values that `read` gives."""
    world, film, device = (
        world_of(tracer, scene, Cutouts.of(scene)),
        Film.of(1, width, height, None),
        scene.device,
    )
    jitter = torch.zeros(1, 2, device=device) if centred else None
    views = view_table(camera.to(device), jitter, width, height)
    keys = torch.tensor([seed_key(0, "inspection")], dtype=torch.int32, device=device)
    capacity, sums = tracer.wavefront or default_capacity(device, False), None
    for wavefront in wavefronts(film, keys, range(spp), capacity):
        rays, cone = first_rays(world, wavefront.pixels, views, tracer.sampler)
        seen = guide_surfaces(world, rays, cone, max(tracer.bounces, LEAST_CHAIN))
        values = torch.stack(read(world, _Sight(wavefront.pixels.stream, *seen)))
        if sums is None:
            sums = values.new_zeros(len(values), film.pixel_count)
        sums[:, wavefront.columns] += values.view(len(values), wavefront.samples, -1).sum(dim=1)
    assert sums is not None
    return film.to_images(sums / spp)[0]
