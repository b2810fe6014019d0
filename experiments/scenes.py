"""The scene that a config describes."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import torch
from hydra.utils import instantiate
from omegaconf import DictConfig, OmegaConf

from stillray.datasets import camera_path
from stillray.datasets.camera_paths import FPS, check_path
from stillray.errors import ArgumentError
from stillray.experiments.exposure import meter
from stillray.render import Camera, PathTracer, Scene, load_scene
from stillray.render.checks import as_count, as_number, check_choice
from stillray.render.io import load_environment
from stillray.render.io.aspect import file_aspect
from stillray.render.io.files import existing_file

_ASPECT = 16 / 9
_OVERRIDABLE = ("gltf_scene", "animation", "environment", "environment_rotation", "exposure")
_KEYS = ("name", "path", "aspect", "camera", *_OVERRIDABLE)
_CAMERA_KEYS = ("path", "index", "eye", "target", "up", "fov_y")


@dataclass(frozen=True, kw_only=True)
class SceneSettings:
    """A scene's config under the command's own keys, checked. None leaves the scene's own value.

    Attributes:
        path: the scene's file, unless `builder` holds a `_target_` and its arguments.
        aspect: the width over the height that suits the scene.
        camera: those of the `camera` keys that were given.
    """

    name: str
    path: str | None
    builder: dict[str, Any]
    aspect: float
    gltf_scene: str | int | None
    animation: str | int | None
    environment: str | None
    environment_rotation: float | None
    exposure: float | str | None
    camera: dict[str, Any]

    @classmethod
    def read(cls, config: DictConfig) -> SceneSettings:
        """From `scene`, and whichever of `environment`, `exposure` and so on the config has.

        Without a `scene`, those others are for one that is handed to `load`.
        """
        keys = _given(config.get("scene") or {"_target_": "given"}, "scene")
        keys |= {key: config[key] for key in _OVERRIDABLE if config.get(key) is not None}
        camera = _given(keys.get("camera"), "camera") | _given(config.get("camera"), "camera")
        builder = {key: value for key, value in keys.items() if key not in _KEYS}
        if "_target_" not in builder:
            for key in builder:
                check_choice("a key of the scene", key, _KEYS)
        settings = cls(
            name=str(keys.get("name", "scene")),
            builder=builder,
            aspect=_positive("the scene's aspect", keys.get("aspect", _ASPECT)),
            camera=camera,
            **{key: keys.get(key) for key in ("path", *_OVERRIDABLE)},
        )
        settings._check()
        return settings if "aspect" in keys else replace(settings, aspect=settings._own_aspect())

    def _check(self) -> None:
        if bool(self.builder) == (self.path is not None):
            raise ArgumentError(f"scene {self.name} must have either a path or a _target_")
        if self.builder and (self.gltf_scene, self.animation) != (None, None):
            raise ArgumentError(f"gltf_scene and animation are for files, and {self.name} is none")
        for name, path in (("the scene's path", self.path), ("environment", self.environment)):
            if path is not None:
                existing_file(name, path)
        as_number("environment_rotation", self.environment_rotation or 0)
        if self.exposure not in (None, "auto"):
            _positive("exposure, unless it is auto,", self.exposure)
        for key in self.camera:
            check_choice("a key of the camera", key, _CAMERA_KEYS)
        check_path(self.camera.get("path", "auto"))
        self._own_camera()

    def load(self, device: torch.device, own: Scene | None = None) -> Scene:
        """The scene with its sky, and with its exposure unless that is to be metered.

        `own` takes the place of what the builder would make.
        """
        if self.path is not None:
            scene = load_scene(
                self.path,
                environment=self.environment,
                scene=self.gltf_scene,
                animation=self.animation,
                device=device,
            )
        else:
            scene = own or instantiate(self.builder, _convert_="all")
            if not isinstance(scene, Scene):
                raise ArgumentError(f"the _target_ of scene {self.name} must return a Scene")
            if self.environment is not None:
                scene.environment = load_environment(self.environment)
            scene = scene.to(device)
        if self.environment_rotation is not None:
            scene.environment_rotation = float(self.environment_rotation)
        if self.exposure not in (None, "auto"):
            scene.exposure = as_number("exposure", self.exposure)
        return scene

    def cameras(self, scene: Scene, frames: int = 1, fps: float = FPS) -> list[Camera]:
        """A camera for each frame."""
        index = as_count("camera.index", self.camera.get("index", 0), 0, len(scene.cameras) - 1)
        start = self._own_camera() or index
        cameras = camera_path(
            scene, self.camera.get("path", "auto"), frames=frames, fps=fps, start=start
        )
        if "fov_y" not in self.camera:
            return cameras
        lens = Camera.from_matrix(torch.eye(4), self.camera["fov_y"]).to(scene.device)
        pinhole = {"fov_y": lens.fov_y, "ortho_height": lens.ortho_height}
        return [replace(camera, **pinhole) for camera in cameras]

    def stage(
        self,
        device: torch.device,
        tracer: PathTracer,
        frames: int,
        fps: float,
        own: Scene | None = None,
    ) -> tuple[Scene, list[Camera]]:
        """The scene and its cameras. `exposure=auto` is metered once, at the first frame."""
        scene = self.load(device, own)
        cameras = self.cameras(scene, frames, fps)
        if self.exposure == "auto":
            scene.exposure = meter(scene, cameras[0], tracer, self.aspect)
        return scene, cameras

    def _own_aspect(self) -> float:
        """That of the file's camera, if it is used and has one."""
        if self.path is None or self._own_camera() is not None:
            return _ASPECT
        index = as_count("camera.index", self.camera.get("index", 0), 0)
        return file_aspect(existing_file("scene", self.path), self.gltf_scene, index) or _ASPECT

    def _own_camera(self) -> Camera | None:
        placing = {key: self.camera[key] for key in ("eye", "target", "up") if key in self.camera}
        if not placing:
            return None
        if not {"eye", "target"} <= placing.keys():
            raise ArgumentError("a camera of your own needs both camera.eye and camera.target")
        return Camera.look_at(**placing, fov_y=self.camera.get("fov_y", 40.0))


def _given(node: Any, name: str) -> dict[str, Any]:
    """A mapping's keys that are not null, as plain values."""
    if isinstance(node, DictConfig):
        node = OmegaConf.to_container(node, resolve=True)
    if not isinstance(node, dict | None):
        raise ArgumentError(f"{name} must hold keys such as {name}.path, not {node!r}")
    return {key: value for key, value in (node or {}).items() if value is not None}


def _positive(name: str, value: Any) -> float:
    if as_number(name, value) <= 0:
        raise ArgumentError(f"{name} must be above 0, not {value}")
    return float(value)
