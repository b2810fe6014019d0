"""The moving scene that a comparison's keys name."""

import torch
from omegaconf import DictConfig

from stillray.datasets.props import with_ball
from stillray.errors import ArgumentError
from stillray.experiments.bench.moving import with_character
from stillray.experiments.settings import Settings
from stillray.render import Camera, Scene, load_scene
from stillray.render.io.files import existing_file


def moving_stage(config: DictConfig, settings: Settings, frames: int) -> tuple[Scene, list[Camera]]:
    """The scene with something in it that moves during the clip, and a camera a frame."""
    file = None if config.character is None else existing_file("character", config.character)
    scene, cameras = settings.scene.stage(settings.device, settings.tracer, frames, settings.fps)
    times = [index / settings.fps for index in range(frames)]
    if file is None:
        return scene if _moves(scene, times) else with_ball(scene, cameras[0]), cameras
    character = load_scene(file, environment=torch.ones(3, 1, 1))
    if not _moves(character, times):
        raise ArgumentError(f"character {file} does not move in the first {frames} frames")
    return with_character(scene, character, cameras[0]), cameras


def _moves(scene: Scene, times: list[float]) -> bool:
    start = scene.at(0.0).vertices
    return not all(torch.equal(scene.at(time).vertices, start) for time in times)
