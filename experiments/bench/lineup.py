"""The denoisers and the moving scene that a comparison's keys name."""

from typing import Any

import hydra
import torch
from hydra.core.hydra_config import HydraConfig
from hydra.errors import MissingConfigException
from omegaconf import DictConfig, ListConfig, OmegaConf
from torch import nn

from stillray.datasets.props import with_ball
from stillray.errors import ArgumentError
from stillray.experiments.bench.moving import with_character
from stillray.experiments.denoisers import build_denoiser
from stillray.experiments.overrides import quote
from stillray.experiments.settings import Settings
from stillray.render import Camera, Scene, load_scene
from stillray.render.io.files import existing_file

FLOOR = "reference's noise"
"""The name of a row that is no denoiser's."""


def named_denoisers(entries: Any, device: torch.device) -> dict[str, nn.Module]:
    """Each entry's module, by its row's name. An entry means what `denoiser=` does to `demo`."""
    search = [one for one in HydraConfig.get().overrides.hydra if "hydra.searchpath=" in one]
    denoisers: dict[str, nn.Module] = {}
    for entry in entries if isinstance(entries, ListConfig) else [entries]:
        if not isinstance(entry, str):
            raise ArgumentError(f"denoisers must list names, as in [relax,svgf], not {entry}")
        try:
            own = hydra.compose("demo", [*search, f"denoiser={quote(entry)}"]).denoiser
        except MissingConfigException as error:
            known = ", ".join(error.options or ())
            raise ArgumentError(
                f"denoisers: there is no config {error.missing_cfg_file}; there are {known}"
            ) from error
        OmegaConf.update(own, "name", own.get("name", entry), force_add=True)
        name, module = build_denoiser(own, device)
        if name in (*denoisers, FLOOR):
            raise ArgumentError(f"denoisers would give two rows the name {name}")
        denoisers[name] = module
    if not denoisers:
        raise ArgumentError("denoisers must list one or more, as in [relax,svgf]")
    return denoisers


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
