"""The keys that commands share, read and checked before any long work."""

from __future__ import annotations

import math
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import torch
from omegaconf import DictConfig, OmegaConf
from torch import Tensor

from stillray.datasets.camera_paths import frame_times
from stillray.datasets.clips import MOST_SEED
from stillray.errors import ArgumentError
from stillray.experiments.output import as_folder
from stillray.experiments.scenes import SceneSettings
from stillray.render import PathTracer, tone_curve
from stillray.render.checks import as_count, as_device, check_choice
from stillray.render.display.srgb import linear_to_srgb
from stillray.render.display.tone import ToneCurve
from stillray.render.integrators.wavefronts import MOST_PIXELS_A_SIDE


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The keys of `conf/shared.yaml`, and `out`."""

    scene: SceneSettings
    device: torch.device
    width: int
    height: int
    fps: float
    seed: int
    tracer: PathTracer
    curve: ToneCurve
    out: Path

    @classmethod
    def read(cls, config: DictConfig) -> Settings:
        scene, device = SceneSettings.read(config), as_device(config.device)
        width, height = _size(config, device, scene.aspect)
        frame_times(1, config.fps)
        if not isinstance(config.tracer, DictConfig):
            raise ArgumentError(f"tracer holds keys such as tracer.bounces, not {config.tracer}")
        for key in config.tracer:
            check_choice("a key of the tracer", key, [field.name for field in fields(PathTracer)])
        return cls(
            scene=scene,
            device=device,
            width=width,
            height=height,
            fps=config.fps,
            seed=as_count("seed", config.seed, 0, MOST_SEED),
            tracer=PathTracer(**{str(key): value for key, value in config.tracer.items()}),
            curve=tone_curve(config.tone_curve),
            out=as_folder(config.out),
        )

    def display(self, image: Tensor, exposure: float) -> Tensor:
        """Linear light as sRGB values in 0..1."""
        return linear_to_srgb(self.curve(image, exposure))

    def describe(self, config: DictConfig, **chosen: Any) -> str:
        """The config as YAML, with what was chosen in place of each `auto`."""
        keys: Any = OmegaConf.to_container(config)
        keys |= {"width": self.width, "height": self.height, "device": str(self.device), **chosen}
        return OmegaConf.to_yaml({key: keys[key] for key in keys if key not in ("auto", "swept")})


def or_auto(config: DictConfig, key: str, device: torch.device) -> Any:
    """A key's value or, if that is `auto`, the command's default for this kind of device."""
    return _defaults(config, device)[key] if _is_auto(config[key]) else config[key]


def _is_auto(value: Any) -> bool:
    return value in (None, "auto")


def _defaults(config: DictConfig, device: torch.device) -> DictConfig:
    return config.auto["cpu" if device.type == "cpu" else "gpu"]


def _size(config: DictConfig, device: torch.device, aspect: float) -> tuple[int, int]:
    """A missing side follows the aspect; if both are, the picture has the default's area."""
    width, height = (
        0 if _is_auto(config[key]) else as_count(key, config[key], 1, MOST_PIXELS_A_SIDE)
        for key in ("width", "height")
    )
    if not width and not height:
        default = _defaults(config, device)
        height = round(math.sqrt(default.width * default.height / aspect))
    return width or max(round(height * aspect), 1), height or max(round(width / aspect), 1)
