"""`stillray demo`: render a noisy clip and references, denoise, score and report."""

from __future__ import annotations

import shlex
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import torch
from omegaconf import DictConfig
from torch import Tensor

from stillray.errors import warn
from stillray.experiments.console import print_table, progress_bars
from stillray.experiments.demo_plan import Plan
from stillray.experiments.denoisers import denoise
from stillray.experiments.events import write_events
from stillray.experiments.exposure import warn_if_badly_exposed
from stillray.experiments.metrics import flip_map
from stillray.experiments.output import check_output, output_folder
from stillray.experiments.report import Report
from stillray.experiments.scores import NOISY, Scores, summary, write_csv
from stillray.experiments.settings import Settings
from stillray.experiments.stage_views import StageView, read_stages, view_stages, write_stages
from stillray.render import Camera, Scene
from stillray.render.io import write_exr, write_png

_NEAR_FLOOR_DECIBELS = 3.0  # half of the squared error


@dataclass
class _Results:
    """The scores, and the last frame's linear pictures `[3, H, W]` and stages `[C, H, W]`."""

    methods: dict[str, Scores]
    floor: Scores = field(default_factory=Scores)
    pictures: dict[str, Tensor] = field(default_factory=dict)
    reference_half: Tensor = field(default_factory=Tensor)
    stages: dict[str, Tensor] = field(default_factory=dict)

    def is_floor_near(self, name: str) -> bool:
        """Whether the reference's noise is much of this method's error."""
        gap = self.floor.estimate("psnr").value - self.methods[name].estimate("psnr").value
        return gap < _NEAR_FLOOR_DECIBELS


def check(config: DictConfig) -> None:
    """Raise what `run` would for a bad key or a clash in `out`."""
    plan = Plan.read(config)
    check_output(plan.settings.out, "demo", plan.files)


@torch.no_grad()
def run(config: DictConfig) -> None:
    """Do the whole job and write it to `out`."""
    plan = Plan.read(config)
    settings = plan.settings
    with output_folder(settings.out, "demo", plan.files) as folder:
        scene, cameras = settings.scene.stage(
            settings.device, settings.tracer, plan.frames, settings.fps
        )
        results = _denoise_clip(plan, scene, cameras, folder)
        stages = view_stages(results.stages, partial(settings.display, exposure=scene.exposure))
        write_stages(folder / "stages", stages)
        report = _report(plan, config, results, stages, scene.exposure)
        write_csv(folder / "metrics.csv", report.scene, report.methods, config.get("swept", {}))
        write_events(folder / "tensorboard", report.methods, report.pictures, plan.frames - 1)
        (folder / "report.html").write_text(report.html(), encoding="utf-8")
        (folder / "demo.yaml").write_text(report.settings, encoding="utf-8")
    warn_if_badly_exposed(results.pictures["reference"][None], scene.exposure)
    if report.is_floor_near:
        warn("the reference's noise is half or more of the denoiser's error: raise reference_spp")
    print_table(*summary(report.methods))
    print(f"Open {settings.out / 'report.html'}")
    print(f"or run: tensorboard --logdir {shlex.quote(str(settings.out / 'tensorboard'))}")


def _denoise_clip(plan: Plan, scene: Scene, cameras: list[Camera], folder: Path) -> _Results:
    """Trace, denoise, score and write frame by frame, so that a clip of any length fits."""
    name, history, noisy_history = plan.denoiser_name, None, None
    results = _Results({NOISY: Scores(), name: Scores()})
    with progress_bars() as bars:
        traced = partial(bars.advance, bars.add_task("Tracing", total=plan.paths))
        pairs = plan.pairs(scene, cameras, traced)
        for index, pair in enumerate(bars.track(pairs, plan.frames, description="Denoising")):
            noisy = pair.noisy.color.clone()  # a user's denoiser may work in place
            if plan.resolve is not None:
                noisy, noisy_history = plan.resolve(pair.noisy, noisy_history)
            if plan.stages and index == plan.frames - 1:
                results.stages = read_stages(name, plan.denoiser, pair.noisy, history)
            denoised, history = denoise(name, plan.denoiser, pair.noisy, history)
            results.pictures = {"noisy": noisy[0], "denoised": denoised[0]}
            if pair.reference is not None and pair.reference_halves is not None:
                results.pictures["reference"] = pair.reference[0]
                results.reference_half = pair.reference_halves[0]
                results.methods[NOISY].add(index, noisy, pair.reference, scene.exposure)
                results.methods[name].add(index, denoised, pair.reference, scene.exposure)
                results.floor.add(index, pair.reference_halves, pair.reference, scene.exposure)
            for kind, file in plan.picture_files(index):
                _write_picture(folder / file, results.pictures[kind], plan.settings, scene.exposure)
    return results


def _write_picture(path: Path, picture: Tensor, settings: Settings, exposure: float) -> None:
    if path.suffix == ".exr":
        write_exr(path, picture)
    else:
        write_png(path, settings.display(picture, exposure))


def _report(
    plan: Plan, config: DictConfig, results: _Results, stages: list[StageView], exposure: float
) -> Report:
    settings, pictures = plan.settings, results.pictures
    judged = {
        "noisy": pictures["noisy"],
        "denoised": pictures["denoised"],
        "the reference’s own noise": results.reference_half,
    }
    resolving = []
    if plan.resolve is not None:
        resolving.append("{} resolve from {}×{}".format(plan.resolve.mode, *plan.render_size))
    return Report(
        scene=settings.scene.name,
        facts=[
            f"{settings.width}×{settings.height}",
            f"{plan.frames} frames at {plan.spp} spp",
            f"{settings.tracer.bounces} bounces",
            f"denoised by {plan.denoiser_name}",
            *resolving,
            f"references at {plan.reference_spp} spp",
        ],
        methods=results.methods,
        floor=results.floor,
        is_floor_near=results.is_floor_near(plan.denoiser_name),
        is_resolved=plan.resolve is not None,
        stages=stages,
        pictures={kind: settings.display(one, exposure) for kind, one in pictures.items()},
        errors={
            caption: flip_map(one, pictures["reference"], exposure)[0, 0]
            for caption, one in judged.items()
        },
        settings=settings.describe(
            config,
            frames=plan.frames,
            reference_spp=plan.reference_spp,
            scored_frames=len(plan.scored),
            exposure=exposure,
        ),
    )
