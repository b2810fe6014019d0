"""`stillray render`: one picture, with its guides on request."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import torch
from omegaconf import DictConfig, ListConfig
from torch import Tensor

from stillray.errors import ArgumentError
from stillray.experiments.console import progress_bars
from stillray.experiments.exposure import warn_if_badly_exposed
from stillray.experiments.output import check_output, output_folder
from stillray.experiments.settings import Settings, or_auto
from stillray.render import Camera, HdrDisplay, Scene
from stillray.render.checks import as_count, check_choice
from stillray.render.frame import CHANNELS
from stillray.render.integrators.tracer import MOST_SPP
from stillray.render.io import write_exr, write_png
from stillray.render.io.hdr_images import write_pq, write_scrgb

_HDR_FILES = {"scrgb": ("color_scrgb.exr", write_scrgb), "pq": ("color_pq.png", write_pq)}


@dataclass(frozen=True)
class _Plan:
    """The command's keys, checked."""

    settings: Settings
    spp: int
    frame: int
    buffers: list[str]
    hdr: str | None
    hdr_display: HdrDisplay

    @classmethod
    def read(cls, config: DictConfig) -> _Plan:
        settings = Settings.read(config)
        asked = config.buffers if isinstance(config.buffers, ListConfig) else [config.buffers]
        for name in asked:
            check_choice("buffers", name, ["all", *CHANNELS])
        if config.hdr is not None:
            check_choice("hdr", config.hdr, _HDR_FILES)
        return cls(
            settings,
            as_count("spp", or_auto(config, "spp", settings.device), 1, MOST_SPP),
            as_count("frame", config.frame, 0),
            [name for name in CHANNELS if name == "color" or name in asked or "all" in asked],
            config.hdr,
            _hdr_display(config),
        )

    @property
    def files(self) -> list[str]:
        hdr = [_HDR_FILES[self.hdr][0]] if self.hdr else []
        return ["color.png", *hdr, *(f"{name}.exr" for name in self.buffers), "render.yaml"]


def check(config: DictConfig) -> None:
    """Raise what `run` would for a bad key or a clash in `out`."""
    plan = _Plan.read(config)
    check_output(plan.settings.out, "render", plan.files)


@torch.no_grad()
def run(config: DictConfig) -> None:
    """Render the picture and write it to `out`."""
    plan = _Plan.read(config)
    settings = plan.settings
    with output_folder(settings.out, "render", plan.files) as folder:
        scene, cameras = settings.scene.stage(
            settings.device, settings.tracer, plan.frame + 1, settings.fps
        )
        buffers = _render(plan, scene, cameras)
        for name, buffer in buffers.items():
            write_exr(folder / f"{name}.exr", buffer[0])
        write_png(folder / "color.png", settings.display(buffers["color"][0], scene.exposure))
        if plan.hdr:
            name, write = _HDR_FILES[plan.hdr]
            nits = plan.hdr_display(buffers["color"][0], scene.exposure)
            write(folder / name, plan.hdr_display.encode(nits, plan.hdr))
        description = settings.describe(config, spp=plan.spp, exposure=scene.exposure)
        (folder / "render.yaml").write_text(description, encoding="utf-8")
    warn_if_badly_exposed(buffers["color"], scene.exposure)
    print(f"Wrote {', '.join(plan.files)} to {settings.out}")


def _hdr_display(config: DictConfig) -> HdrDisplay:
    try:
        return HdrDisplay(config.hdr_peak, config.paper_white)
    except ArgumentError as error:
        keys = f"hdr_peak={config.hdr_peak} paper_white={config.paper_white}"
        raise ArgumentError(f"{keys}: {error}") from error


def _render(plan: _Plan, scene: Scene, cameras: list[Camera]) -> dict[str, Tensor]:
    """The wanted buffers, `[1, C, H, W]` on the CPU."""
    settings, before = plan.settings, max(plan.frame - 1, 0)
    with progress_bars() as bars:
        task = bars.add_task("Tracing", total=settings.width * settings.height * plan.spp)
        frame = settings.tracer(
            scene.at(plan.frame / settings.fps),
            cameras[plan.frame],
            width=settings.width,
            height=settings.height,
            spp=plan.spp,
            seed=settings.seed,
            previous_scene=scene.at(before / settings.fps),
            previous_camera=cameras[before],
            progress=partial(bars.advance, task),
        )
    return {name: getattr(frame, name).cpu() for name in plan.buffers}
