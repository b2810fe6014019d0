"""`stillray demo`: render a noisy clip and references, denoise, score and report."""

from __future__ import annotations

from functools import partial
from pathlib import Path

import torch
from omegaconf import DictConfig
from torch import Tensor

from stillray.errors import warn
from stillray.experiments.console import progress_bars
from stillray.experiments.demo_plan import Plan
from stillray.experiments.demo_results import Clip, demo_results, score
from stillray.experiments.denoisers import denoise
from stillray.experiments.exposure import warn_if_badly_exposed
from stillray.experiments.output import check_output, output_folder
from stillray.experiments.reporting.write import print_pointers, print_summary, write_results
from stillray.experiments.results import NOISY
from stillray.experiments.settings import Settings
from stillray.experiments.stage_views import read_stages, view_stages, write_stages
from stillray.render import Camera, Scene
from stillray.render.io import write_exr, write_png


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
        clip = _denoise_clip(plan, scene, cameras, folder)
        stages = view_stages(clip.stages, partial(settings.display, exposure=scene.exposure))
        write_stages(folder / "stages", stages)
        results = demo_results(plan, config, clip, stages, scene.exposure)
        write_results(results, folder)
        (folder / "demo.yaml").write_text(results.settings, encoding="utf-8")
    warn_if_badly_exposed(clip.pictures["reference"][None], scene.exposure)
    if results.cautions:
        warn("the reference's noise is half or more of the denoiser's error: raise reference_spp")
    print_summary(results)
    print_pointers(settings.out)


def _denoise_clip(plan: Plan, scene: Scene, cameras: list[Camera], folder: Path) -> Clip:
    """Trace, denoise, score and write frame by frame, so that a clip of any length fits."""
    name, history, noisy_history = plan.denoiser_name, None, None
    clip = Clip({NOISY: {}, name: {}})
    with progress_bars() as bars:
        traced = partial(bars.advance, bars.add_task("Tracing", total=plan.paths))
        pairs = plan.pairs(scene, cameras, traced)
        for index, pair in enumerate(bars.track(pairs, plan.frames, description="Denoising")):
            noisy = pair.noisy.color.clone()  # a user's denoiser may work in place
            if plan.resolve is not None:
                noisy, noisy_history = plan.resolve(pair.noisy, noisy_history)
            if plan.stages and index == plan.frames - 1:
                clip.stages = read_stages(name, plan.denoiser, pair.noisy, history)
            denoised, history = denoise(name, plan.denoiser, pair.noisy, history)
            clip.pictures = {"noisy": noisy[0], "denoised": denoised[0]}
            if pair.reference is not None and pair.reference_halves is not None:
                clip.pictures["reference"] = pair.reference[0]
                clip.reference_half = pair.reference_halves[0]
                clip.scores[NOISY][index] = score(noisy, pair.reference, scene.exposure)
                clip.scores[name][index] = score(denoised, pair.reference, scene.exposure)
                clip.floor[index] = score(pair.reference_halves, pair.reference, scene.exposure)
            for kind, file in plan.picture_files(index):
                _write_picture(folder / file, clip.pictures[kind], plan.settings, scene.exposure)
    return clip


def _write_picture(path: Path, picture: Tensor, settings: Settings, exposure: float) -> None:
    if path.suffix == ".exr":
        write_exr(path, picture)
    else:
        write_png(path, settings.display(picture, exposure))
