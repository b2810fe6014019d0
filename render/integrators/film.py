"""From samples to a `Frame`, by way of one tensor of per-pixel planes that wavefronts add to."""

import torch
from torch import Tensor

from stillray.render.frame import LEAST_ALBEDO, Frame
from stillray.render.integrators.guides import Guides
from stillray.render.integrators.paths import Light
from stillray.render.integrators.view import project, to_camera
from stillray.render.integrators.wavefronts import Film, Wavefront
from stillray.render.integrators.world import World
from stillray.render.rays.query import Rays
from stillray.render.records import tensors_of
from stillray.render.scene.camera import Camera
from stillray.render.shading.surface import Surface
from stillray.render.vector import TINY, Vec3

_MEANS = {
    **dict.fromkeys(["emission", "albedo", "specular_albedo", "normal", "diffuse", "specular"], 3),
    **dict.fromkeys(["roughness", "diffuse_distance", "specular_distance"], 1),
    **dict.fromkeys(["diffuse_share", "specular_share"], 1),
}
_FIRSTS = {
    **dict.fromkeys(["origin", "direction", "displacement"], 3),
    **dict.fromkeys(["distance", "first_distance", "object_id", "material_id"], 1),
}
MEAN_PLANES = sum(_MEANS.values())
PLANES = MEAN_PLANES + sum(_FIRSTS.values())


def mean_rows(name: str) -> slice:
    """The planes of one of the means."""
    start = sum(list(_MEANS.values())[: list(_MEANS).index(name)])
    return slice(start, start + _MEANS[name])


def sample_planes(guides: Guides, light: Light) -> list[Tensor]:
    """What N samples add to each plane of means."""
    values: dict[str, Vec3 | Tensor] = {
        "emission": guides.emission,
        "albedo": guides.albedo,
        "specular_albedo": guides.specular_albedo,
        "normal": guides.normal,
        "roughness": guides.roughness,
        "diffuse": light.radiance.diffuse,
        "specular": light.radiance.specular,
        "diffuse_distance": light.diffuse_distance,
        "specular_distance": light.specular_distance,
        "diffuse_share": (light.diffuse_distance > 0).float(),
        "specular_share": (light.specular_distance > 0).float(),
    }
    return tensors_of([values[name] for name in _MEANS])


def expose(
    world: World,
    wavefront: Wavefront,
    spp: int,
    rays: Rays,
    first: Surface,
    guides: Guides,
    light: Light,
) -> list[Tensor]:
    """A wavefront's part of the planes of means over `spp` samples, then any first sample's."""
    pixels = len(guides.triangle) // wavefront.samples
    planes = sample_planes(guides, light)
    means = [(p.view(-1, pixels).sum(dim=0) if wavefront.samples > 1 else p) for p in planes]
    means = [mean / spp for mean in means] if spp > 1 else means
    if not wavefront.has_first_sample:
        return means

    values: dict[str, Vec3 | Tensor] = {
        "origin": rays.origin,
        "direction": rays.direction,
        "displacement": guides.displacement,
        "distance": guides.distance,
        "first_distance": first.distance,
    }
    triangle = guides.triangle[:pixels]
    for name, ids in (("object_id", world.object_ids), ("material_id", world.geometry.faces[:, 3])):
        values[name] = ids[triangle].where(triangle >= 0, -1).float()
    return means + [plane[:pixels] for plane in tensors_of([values[name] for name in _FIRSTS])]


def develop(
    planes: Tensor, film: Film, camera: Camera, previous_camera: Camera, jitter: Tensor | None
) -> Frame:
    """The frame of the summed planes `[PLANES, pixels]`."""
    layout = _MEANS | _FIRSTS
    images = film.to_images(planes).split(list(layout.values()), dim=1)
    sums = {
        name: image.clone(memory_format=torch.contiguous_format)
        for name, image in zip(layout, images)
    }
    albedo, specular_albedo = (
        sums[name].clamp(LEAST_ALBEDO, 1) for name in ("albedo", "specular_albedo")
    )
    found, direction = sums["object_id"] >= 0, sums["direction"]
    eye, previous_eye = camera.eye[:, :, None, None], previous_camera.eye[:, :, None, None]
    # The sky is so far that only the camera's turning moves it.
    offset = (sums["origin"] - eye + direction * sums["distance"]).where(found, direction)
    previous_offset = offset + (sums["displacement"] + (eye - previous_eye)).where(found, 0.0)
    size = film.width, film.height
    motion = project(previous_camera, previous_offset, *size) - project(camera, offset, *size)
    # An orthographic camera sees one point of the sky in every pixel.
    pinholes = (camera.ortho_height + previous_camera.ortho_height == 0)[:, None, None, None]
    ahead = -to_camera(camera, direction)[:, 2:]
    normal_length = sums["normal"].square().sum(dim=1, keepdim=True).clamp(min=TINY).sqrt()
    return Frame(
        color=sums["emission"] + sums["diffuse"] + sums["specular"],
        emission=sums["emission"],
        inscatter=torch.zeros_like(albedo),
        diffuse=sums["diffuse"] / albedo,
        specular=sums["specular"] / specular_albedo,
        albedo=albedo,
        specular_albedo=specular_albedo,
        normal=_ratio(sums["normal"], normal_length),
        roughness=sums["roughness"],
        depth=sums["distance"] * ahead,
        first_depth=sums["first_distance"] * ahead,
        position=(eye + offset).where(found, 0.0),
        previous_position=(eye + offset + sums["displacement"]).where(found, 0.0),
        motion=motion.where(found | pinholes, 0.0),
        diffuse_distance=_ratio(sums["diffuse_distance"], sums["diffuse_share"]),
        specular_distance=_ratio(sums["specular_distance"], sums["specular_share"]),
        object_id=sums["object_id"].int(),
        material_id=sums["material_id"].int(),
        camera=camera,
        previous_camera=previous_camera,
        jitter=jitter,
    )


def _ratio(total: Tensor, divisor: Tensor) -> Tensor:
    """0, without a gradient, where no sample counted: an edge would make it jump there."""
    counted = divisor > 1e-9
    return (total / divisor.where(counted, 1.0)).where(counted, 0.0)
