"""A scene as tensors."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor

from stillray.errors import ArgumentError
from stillray.render.checks import as_device, as_list, as_number, check_finite, check_shape
from stillray.render.precision import in_float32
from stillray.render.records import map_tensors
from stillray.render.scene.animation import Animation, RigidPart
from stillray.render.scene.cache import Cache
from stillray.render.scene.camera import Camera, frame_points
from stillray.render.scene.lights import Light, Lights, check_lights, stack_lights
from stillray.render.scene.materials import Materials, check_materials, stack_materials
from stillray.render.scene.mesh import OPTIONAL_ATTRIBUTES, Mesh, check_faces, check_indices
from stillray.render.scene.originals import Originals
from stillray.render.scene.textures import Encoded, Textures


@dataclass(eq=False, kw_only=True, repr=False)
class Scene:
    """Everything that a render needs. Change or replace any tensor; there is no update call.

    Make one with `Scene.build` or `load_scene`.

    Attributes:
        vertices: `[V, 3]`, world space, metres, with instances expanded.
        normals: `[V, 3]`, shading normals; zero where the shading is flat.
        uvs: `[V, 2]`, with (0, 0) at a texture's top left.
        second_uvs, colors, tangents: `[V, 2]`, `[V, 4]` and `[V, 4]`, as a `Mesh`'s; or None.
        faces: `[F, 3]`, int32.
        material_ids: `[F]`, int32 rows of `materials`.
        object_ids: `[F]`, int32 indices into `object_names`.
        environment: the sky's radiance, a latitude-longitude `[3, H, W]`, or None for black.
        environment_rotation: degrees about +Y, counter-clockwise seen from above.
        exposure: the factor on linear light that suits this scene for display.
        time: the moment that the scene shows, in seconds.
    """

    vertices: Tensor
    normals: Tensor
    uvs: Tensor
    second_uvs: Tensor | None = None
    colors: Tensor | None = None
    tangents: Tensor | None = None
    faces: Tensor
    material_ids: Tensor
    object_ids: Tensor
    object_names: list[str]
    materials: Materials
    textures: Textures
    lights: Lights
    environment: Tensor | None
    environment_rotation: float
    cameras: list[Camera]
    exposure: float
    time: float = 0.0
    _animation: Animation | None = None
    _cache: Cache = field(default_factory=Cache)
    _originals: Originals = field(default_factory=Originals)

    def __setattr__(self, name: str, value: Any) -> None:
        """A dict of tensors may stand for `textures`, and a list of lights for `lights`."""
        if name == "textures" and not isinstance(value, Textures):
            value = Textures(value)
        elif name == "lights" and not isinstance(value, Lights):
            value = stack_lights(value, self.device)
        super().__setattr__(name, value)

    @classmethod
    @in_float32()
    def build(
        cls,
        meshes: Sequence[Mesh],
        *,
        lights: Sequence[Light] = (),
        textures: Mapping[str, Tensor | Encoded] | None = None,
        environment: Tensor | None = None,
        environment_rotation: float = 0.0,
        cameras: Sequence[Camera | Callable[[float], Camera]] = (),
        exposure: float = 1.0,
        duration: float = math.inf,
        device: str | torch.device | None = None,
    ) -> Scene:
        """A scene of these parts. Gradients flow back to any tensor in them.

        Meshes, materials and lights are copied, so a later change to one needs a new build.

        Each mesh is one object; meshes that share a `Material` share its row. A camera may be a
        function of time in seconds; without any, one is made that frames the meshes. `duration`
        ends the motion of meshes and cameras. `device` defaults to the first mesh's.
        """
        meshes, lights = as_list("meshes", meshes, Mesh), as_list("lights", lights, Light)
        cameras = as_list("cameras", cameras, object)
        if not duration >= 0:
            raise ArgumentError(f"duration must be 0 or more seconds, not {duration}")
        meshes = meshes or [Mesh(torch.zeros(0, 3), torch.zeros(0, 3, dtype=torch.int32))]
        device = as_device(device or meshes[0].vertices.device)
        placed = [m.transformed(m.motion(0.0)) if m.motion else m for m in meshes]
        rows = {key: row for row, key in enumerate(dict.fromkeys(m.material for m in meshes))}
        starts = list(accumulate((len(mesh.vertices) for mesh in meshes), initial=0))
        vertices, normals, uvs = (
            torch.cat([getattr(mesh, key).to(device) for mesh in placed])
            for key in ("vertices", "normals", "uvs")
        )
        counts = torch.tensor([len(mesh.faces) for mesh in meshes])
        object_ids = torch.repeat_interleave(counts).int()
        scene = cls(
            vertices=vertices,
            normals=normals,
            uvs=uvs,
            second_uvs=_optional(placed, "second_uvs", device),
            colors=_optional(placed, "colors", device),
            tangents=_optional(placed, "tangents", device),
            faces=torch.cat([m.faces.to(device) + start for m, start in zip(placed, starts)]),
            material_ids=torch.tensor([rows[m.material] for m in meshes]).int()[object_ids],
            object_ids=object_ids,
            object_names=[mesh.name for mesh in meshes],
            materials=stack_materials(list(rows), device),
            textures=Textures(textures),
            lights=stack_lights(lights, device),
            environment=environment,
            environment_rotation=environment_rotation,
            cameras=[c(0.0) if callable(c) else c for c in cameras] or [frame_points(vertices)],
            exposure=exposure,
            _animation=_animate(meshes, starts, cameras, duration),
            _originals=Originals([meshes, lights]),
        ).to(device)
        check_scene(scene)
        return scene

    @property
    def device(self) -> torch.device:
        """Where the scene is rendered: the device of its vertices."""
        return self.vertices.device

    @property
    def duration(self) -> float:
        """How long the scene moves, in seconds; 0 if nothing does."""
        return self._animation.duration if self._animation else 0.0

    @in_float32()
    def at(self, seconds: float) -> Scene:
        """The scene at an absolute time, clamped to its animation.

        It shares this one's materials, textures, lights and whatever was built for its still
        geometry. An edit to a moving vertex stays, as an offset in world space.
        """
        seconds = min(max(as_number("seconds", seconds), 0.0), self.duration)
        scene = replace(self, time=seconds, cameras=list(self.cameras))
        animation = self._animation
        if animation is None:
            return scene
        for index, camera_at in animation.cameras.items():
            scene.cameras[index] = camera_at(seconds).to(self.device)
        if animation.parts:
            rows = animation.vertex_rows
            scene.vertices, scene.normals = (
                current.index_copy(0, rows, (current[rows] - before + after).to(current.dtype))
                for current, before, after in zip(
                    (self.vertices, self.normals),
                    animation.pose(self.time),
                    animation.pose(seconds),
                )
            )
        return scene

    def to(self, device: str | torch.device) -> Scene:
        """The same scene on a device. Gradients flow back."""
        target = as_device(device)
        scene = map_tensors(lambda tensor: tensor.to(target), self)
        scene.textures, scene._cache = self.textures.to(target), Cache()
        return scene

    def __repr__(self) -> str:
        return (
            f"Scene({len(self.faces):,} triangles, {len(self.materials)} materials, "
            f"{len(self.textures)} textures, {len(self.lights)} lights, on {self.device})"
        )


def check_scene(scene: Scene) -> None:
    """Require tensors that fit together, since users may have replaced any of them."""
    if not isinstance(scene, Scene):
        raise ArgumentError(f"scene must be a Scene, not {type(scene).__name__}")
    check_shape("scene.vertices", scene.vertices, ("V", 3))
    check_finite("scene.vertices", scene.vertices)
    check_faces("scene.faces", scene.faces, len(scene.vertices))
    vertices, faces = len(scene.vertices), len(scene.faces)
    shapes = {"normals": (vertices, 3), "uvs": (vertices, 2), "faces": (faces, 3)}
    for name, blank in OPTIONAL_ATTRIBUTES.items():
        if getattr(scene, name) is not None:
            shapes[name] = vertices, len(blank)
    for name, shape in (shapes | dict.fromkeys(["material_ids", "object_ids"], (faces,))).items():
        tensor = getattr(scene, name)
        check_shape(f"scene.{name}", tensor, shape)
        if tensor.device != scene.device:
            raise ArgumentError(
                f"scene.{name} is on {tensor.device}, but scene.vertices is on {scene.device}"
            )
        if name.endswith(("faces", "_ids")) and tensor.dtype not in (torch.int32, torch.int64):
            raise ArgumentError(f"scene.{name} must be int32 or int64, not {tensor.dtype}")
    if scene._animation is not None:
        check_indices("the moving rows of scene.vertices", scene._animation.vertex_rows, vertices)
    check_indices("scene.material_ids", scene.material_ids, len(scene.materials))
    check_materials(scene.materials, scene.textures)
    check_lights(scene.lights)
    if scene.environment is not None:
        check_shape("environment", scene.environment, (3, "H", "W"))
        if scene.environment.numel() == 0 or not scene.environment.is_floating_point():
            raise ArgumentError("environment must have pixels, of linear floats")
    as_number("environment_rotation", scene.environment_rotation)
    if as_number("exposure", scene.exposure) <= 0:
        raise ArgumentError(f"exposure must be above 0, not {scene.exposure}")
    if not all(isinstance(camera, Camera) for camera in scene.cameras):
        raise ArgumentError("cameras must each be a Camera, or a function of time that gives one")
    scene._originals.warn_if_changed()


def _optional(meshes: Sequence[Mesh], key: str, device: torch.device) -> Tensor | None:
    """One of `OPTIONAL_ATTRIBUTES` for all the meshes' vertices, if any mesh has it."""
    parts = [getattr(mesh, key) for mesh in meshes]
    if all(part is None for part in parts):
        return None
    blank = torch.tensor(OPTIONAL_ATTRIBUTES[key], device=device)
    return torch.cat(
        [
            blank.expand(len(mesh.vertices), -1) if part is None else part.to(device)
            for mesh, part in zip(meshes, parts)
        ]
    )


def _animate(
    meshes: Sequence[Mesh],
    starts: Sequence[int],
    cameras: Sequence[Camera | Callable[[float], Camera]],
    duration: float,
) -> Animation | None:
    parts = [RigidPart(m.vertices, m.normals, m.motion) for m in meshes if m.motion]
    rows = [torch.arange(len(m.vertices)) + start for m, start in zip(meshes, starts) if m.motion]
    paths = {index: camera for index, camera in enumerate(cameras) if callable(camera)}
    if not parts and not paths:
        return None
    return Animation(duration, torch.cat([torch.arange(0), *rows]), parts, paths)
