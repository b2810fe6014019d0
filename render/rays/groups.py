"""A scene's triangles in groups, each with an accelerator that is built only when it changes."""

from dataclasses import replace

import torch
from torch import Tensor

from stillray.errors import BackendError
from stillray.render.rays.cuda import CudaAccelerator
from stillray.render.rays.cutouts import Cutouts, ThroughHoles
from stillray.render.rays.embree import EmbreeAccelerator
from stillray.render.rays.query import Accelerator, Hits, Rays
from stillray.render.rays.reference import TensorAccelerator
from stillray.render.scene.scene import Scene

BACKENDS = ("auto", "embree", "cuda", "tensor")


class Groups:
    """Several accelerators, or none, that answer as one."""

    def __init__(self, members: list[Accelerator]) -> None:
        self.members = members

    def closest(self, rays: Rays) -> Hits:
        if not self.members:
            return Hits(torch.full_like(rays.reach, -1, dtype=torch.int32), rays.reach)
        hits = self.members[0].closest(rays)
        for member in self.members[1:]:
            nearer = member.closest(replace(rays, reach=hits.distance))
            hits = Hits(nearer.triangle.where(nearer.triangle >= 0, hits.triangle), nearer.distance)
        return hits

    def occluded(self, rays: Rays) -> Tensor:
        if not self.members:
            return torch.zeros_like(rays.reach, dtype=torch.bool)
        blocked = self.members[0].occluded(rays)
        for member in self.members[1:]:
            blocked |= member.occluded(replace(rays, reach=rays.reach.masked_fill(blocked, 0)))
        return blocked


def scene_accelerator(
    scene: Scene, cutouts: Cutouts | None = None, backend: str = "auto"
) -> Groups:
    """Still and moving triangles apart, and masked ones too unless the back end tests alpha."""
    backend = resolve_backend(backend, scene.device)
    vertices, faces = scene.vertices.detach().float(), scene.faces
    moves = torch.zeros(len(vertices), dtype=torch.bool, device=scene.device)
    if scene._animation is not None:
        moves[scene._animation.rows] = True

    def group(moving: bool, masked: bool) -> Accelerator | None:
        def build() -> Accelerator | None:
            chosen = moves[faces[:, 0]] == moving
            if cutouts is not None and backend != "cuda":
                chosen &= (cutouts.row_of_triangle >= 0) == masked
            return _build(
                backend, vertices, faces, chosen, cutouts if masked or backend == "cuda" else None
            )

        own_vertices = vertices.where((moves == moving)[:, None], 0.0)
        name = f"{backend}, moving={moving}, masked={masked}"
        return scene._cache.get(name, (own_vertices, faces, cutouts), build)

    members = [
        group(moving, masked)
        for moving in ((False, True) if scene._animation is not None else (False,))
        for masked in ((False, True) if cutouts is not None and backend != "cuda" else (False,))
    ]
    return Groups([member for member in members if member is not None])


def _build(
    backend: str, vertices: Tensor, faces: Tensor, chosen: Tensor, cutouts: Cutouts | None
) -> Accelerator | None:
    ids = chosen.nonzero()[:, 0].int()
    if len(ids) == 0:
        return None
    if backend == "cuda":
        return CudaAccelerator(vertices[faces[ids]], ids, cutouts)
    solid = (EmbreeAccelerator if backend == "embree" else TensorAccelerator)(
        vertices[faces[ids]], ids
    )
    if cutouts is None:
        return solid
    return ThroughHoles(solid, cutouts, vertices[faces[cutouts.row_of_triangle >= 0]])


def resolve_backend(backend: str, device: torch.device) -> str:
    """The back end that traces a scene on this device."""
    nvidia = device.type == "cuda" and torch.version.cuda is not None
    native = "embree" if device.type == "cpu" else "cuda" if nvidia else "tensor"
    if backend not in ("auto", "tensor", native):
        raise BackendError(f'backend "{backend}" cannot trace a scene that is on {device}')
    return native if backend == "auto" else backend
