"""An object's vertices, as an unknown."""

import copy

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from stillray.datasets.fit_scenes import icosphere
from stillray.errors import ArgumentError
from stillray.experiments.fitting.distance import points_on, surface_distance
from stillray.experiments.fitting.large_steps import Diffusion, UniformAdam
from stillray.experiments.fitting.unknown import Unknown, centre_and_radius, object_faces
from stillray.render import Camera, Scene
from stillray.render.checks import as_count, as_number
from stillray.render.scene.mesh import OPTIONAL_ATTRIBUTES

MOST_VERTICES = 500_000
"""Beyond it, factoring the Laplacian takes minutes and gigabytes."""


class Shape(Unknown):
    """An object's vertices, moved in smooth steps. The learning rate is a share of its radius.

    Vertices in one place move as one, so seams stay closed. Normals follow, and creases stay.

    Args:
        smoothing: λ in (I + λL). 0 moves each vertex alone.
        subdivisions: if the scene is the truth, the object gives way to a sphere of 20 x 4**this
            triangles, without UVs, at its centroid and of its mean radius.
    """

    def __init__(
        self,
        scene: Scene,
        cameras: Camera,
        *,
        object: str,
        smoothing: float = 4.0,
        subdivisions: int = 3,
    ) -> None:
        super().__init__()
        if as_number("smoothing", smoothing) < 0:
            raise ArgumentError(f"smoothing must be 0 or more, not {smoothing}")
        self._smoothing, self._name = smoothing, object
        self._subdivisions = as_count("subdivisions", subdivisions, 0, 7)
        faces = scene.faces[object_faces(scene, object)]
        self._truth = scene.vertices[faces].detach()
        self._radius = centre_and_radius(self._truth.flatten(0, 1))[1]
        rows, faces = faces.unique(return_inverse=True)
        self._rows: Tensor | None = rows.long()  # None once it has a mesh of its own
        self._take(scene.vertices[rows].detach(), scene.normals[rows].detach(), faces)

    def _take(self, vertices: Tensor, normals: Tensor, faces: Tensor) -> None:
        if len(vertices) > MOST_VERTICES:
            raise ArgumentError(f"object {self._name!r} has over {MOST_VERTICES:,} vertices")
        self._start, self._faces = vertices, faces
        places, self._welded = vertices.unique(dim=0, return_inverse=True)
        alike = torch.cat([vertices, (normals * 100).round()], dim=1)
        self._shaded_alike = alike.unique(dim=0, return_inverse=True)[1]
        self._is_smooth = normals.any(dim=1, keepdim=True)
        self._diffusion = Diffusion(self._welded[faces], len(places), self._smoothing)
        self.differential = nn.Parameter(torch.zeros_like(places))

    def forward(self, scene: Scene, cameras: Camera) -> tuple[Scene, Camera]:
        offsets, rows = self._offsets(), self._rows
        if rows is None:
            scene, rows = _remeshed(scene, self._name, self._start, self._faces)
        scene = copy.copy(scene)
        scene.vertices = scene.vertices.index_add(0, rows, offsets)
        normals = _normals(scene.vertices[rows], self._faces, self._shaded_alike)
        scene.normals = scene.normals.index_copy(0, rows, normals * self._is_smooth)
        return scene, cameras

    def perturb(self, generator: torch.Generator) -> None:
        points, _ = points_on(self._truth, 4096)
        centre = points.mean(dim=0)
        normals, faces = (one.to(centre.device) for one in icosphere(self._subdivisions))
        self._rows = None
        self._take(centre + normals * (points - centre).norm(dim=1).mean(), normals, faces)

    def errors(self) -> dict[str, float]:
        surface = (self._start + self._offsets())[self._faces]
        return {"surface distance (m)": surface_distance(surface, self._truth)}

    def optimizer(self, learning_rate: float) -> torch.optim.Optimizer:
        return UniformAdam(self.parameters(), learning_rate)

    def _offsets(self) -> Tensor:
        return self._radius * self._diffusion(self.differential).index_select(0, self._welded)


def _normals(vertices: Tensor, faces: Tensor, groups: Tensor) -> Tensor:
    """`[V, 3]`, by area over each of `groups` `[V]`: unlike angles, that is smooth at slivers."""
    first, second, third = vertices.index_select(0, faces.flatten()).view(-1, 3, 3).unbind(1)
    across = torch.linalg.cross(second - first, third - first).repeat_interleave(3, dim=0)
    sums = torch.zeros_like(vertices).index_add(0, groups[faces].flatten(), across)
    return normalize(sums, dim=1, eps=1e-18).index_select(0, groups)


def _remeshed(scene: Scene, name: str, vertices: Tensor, faces: Tensor) -> tuple[Scene, Tensor]:
    """A copy in which the object has this mesh, and the rows of its vertices."""
    is_own, first, scene = object_faces(scene, name), len(scene.vertices), copy.copy(scene)
    blanks = {"normals": (0.0,) * 3, "uvs": (0.0,) * 2, **OPTIONAL_ATTRIBUTES}
    for key, blank in blanks.items():
        if (old := getattr(scene, key)) is not None:
            setattr(scene, key, torch.cat([old, old.new_tensor(blank).expand(len(vertices), -1)]))
    for key in ("material_ids", "object_ids"):
        ids = getattr(scene, key)
        setattr(scene, key, torch.cat([ids[~is_own], ids[is_own][:1].expand(len(faces))]))
    scene.vertices = torch.cat([scene.vertices, vertices])
    scene.faces = torch.cat([scene.faces[~is_own], (faces + first).to(scene.faces)])
    return scene, torch.arange(first, len(scene.vertices), device=scene.device)
