"""From samples to a `Frame`, by way of one tensor of per-pixel planes that wavefronts add to."""

import torch
from torch import Tensor

from stillray.render.frame import LEAST_ALBEDO, Frame
from stillray.render.integrators.guides import Guides
from stillray.render.integrators.path_state import Light
from stillray.render.integrators.view import project, to_camera
from stillray.render.integrators.wavefronts import Film, Wavefront
from stillray.render.integrators.world import World
from stillray.render.merging import normal_length, padding, ratio
from stillray.render.rays.query import Rays
from stillray.render.records import tensors_of
from stillray.render.scene.camera import Camera
from stillray.render.shading.surface import Surface
from stillray.render.vector import Vec3

_MEANS = {
    **dict.fromkeys(["emission", "albedo", "specular_albedo", "normal", "diffuse", "specular"], 3),
    "inscatter": 3,
    **dict.fromkeys(["roughness", "diffuse_distance", "specular_distance"], 1),
    **dict.fromkeys(["diffuse_share", "specular_share"], 1),
}
_FIRSTS = {
    **dict.fromkeys(["origin", "direction", "displacement"], 3),
    **dict.fromkeys(["distance", "first_distance", "object_id", "material_id"], 1),
}
_UNSAMPLED = {"roughness": 1.0, "object_id": -1.0, "material_id": -1.0}  # as the sky's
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
        "inscatter": guides.inscatter or Vec3(*[torch.zeros_like(guides.distance)] * 3),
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
    rays: Rays,
    first: Surface,
    guides: Guides,
    light: Light,
) -> list[Tensor]:
    """A wavefront's part of the planes of means, then of any first sample's."""
    means = [wavefront.mean(plane) for plane in sample_planes(guides, light)]
    if not wavefront.has_first_sample:
        return means

    values: dict[str, Vec3 | Tensor] = {
        "origin": rays.origin,
        "direction": rays.direction,
        "displacement": guides.displacement,
        "distance": guides.distance,
        "first_distance": first.distance,
    }
    triangle = guides.triangle
    for name, ids in (("object_id", world.object_ids), ("material_id", world.geometry.faces[:, 3])):
        values[name] = ids[triangle].where(triangle >= 0, -1).float()
    return means + [
        wavefront.first(plane) for plane in tensors_of([values[name] for name in _FIRSTS])
    ]


def collapse(planes: Tensor, spp: Tensor) -> Tensor:
    """`[PLANES, B * H * W]` from the planes of B * S views of a sample each.

    A pixel has its first `spp` `[B, 1, H, W]` of the S.
    """
    counts = spp.flatten(2)
    layers = planes.view(PLANES, len(spp), -1, counts.shape[2])
    taken = torch.arange(layers.shape[2], device=planes.device)[:, None] < counts
    means = layers[:MEAN_PLANES].where(taken, 0.0).sum(dim=2) / counts[:, 0].clamp(min=1)
    return torch.cat([means, layers[MEAN_PLANES:, :, 0]]).flatten(1)


def develop(
    planes: Tensor,
    film: Film,
    spp: int | Tensor,
    camera: Camera,
    previous_camera: Camera,
    jitter: Tensor | None,
) -> Frame:
    """The frame of the summed planes `[PLANES, pixels]` of `spp`, one count or `[B, 1, H, W]`."""
    layout = _MEANS | _FIRSTS
    images = film.to_images(planes).split(list(layout.values()), dim=1)
    sums = {
        name: image.clone(memory_format=torch.contiguous_format)
        for name, image in zip(layout, images)
    }
    if isinstance(spp, Tensor):
        # This also stops the gradient there, which edges that cross such a pixel would pick up.
        sums = {name: one.where(spp > 0, _UNSAMPLED.get(name, 0.0)) for name, one in sums.items()}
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
    moves = (found | pinholes) & (spp > 0) if isinstance(spp, Tensor) else found | pinholes
    weights = [normal_length(sums["normal"]), sums["diffuse_share"], sums["specular_share"]]
    return Frame(
        color=sums["emission"] + sums["diffuse"] + sums["specular"],
        emission=sums["emission"],
        inscatter=sums["inscatter"],
        diffuse=sums["diffuse"] / albedo,
        specular=sums["specular"] / specular_albedo,
        albedo=albedo,
        specular_albedo=specular_albedo,
        normal=ratio(sums["normal"], weights[0]),
        roughness=sums["roughness"],
        depth=sums["distance"] * ahead,
        first_depth=sums["first_distance"] * ahead,
        position=(eye + offset).where(found, 0.0),
        previous_position=(eye + offset + sums["displacement"]).where(found, 0.0),
        motion=motion.where(moves, 0.0),
        diffuse_distance=ratio(sums["diffuse_distance"], sums["diffuse_share"]),
        specular_distance=ratio(sums["specular_distance"], sums["specular_share"]),
        object_id=sums["object_id"].int(),
        material_id=sums["material_id"].int(),
        camera=camera,
        previous_camera=previous_camera,
        jitter=jitter,
        spp=spp.int().contiguous() if isinstance(spp, Tensor) else spp,
        merge_weights=torch.cat(weights, dim=1) if isinstance(spp, Tensor) or spp > 1 else None,
    )


def as_samples(layers: Frame, views: int) -> dict[str, Tensor]:
    """Buffers `[B, S, C, H, W]` from a frame of B * S views of at most one sample a pixel."""
    assert isinstance(layers.spp, Tensor)
    return {
        name: buffer.masked_fill(layers.spp == 0, padding(buffer)).unflatten(0, (views, -1))
        for name, buffer in layers.buffers().items()
    }
