"""`stillray demo`: render a noisy clip and references, denoise, score and report."""

from __future__ import annotations

import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import torch
from omegaconf import DictConfig
from torch import Tensor, nn

from stillray.datasets import Pair, render_clip
from stillray.datasets.clips import half_of
from stillray.errors import warn
from stillray.experiments.console import print_table, progress_bars
from stillray.experiments.denoisers import build_denoiser, denoise
from stillray.experiments.events import write_events
from stillray.experiments.exposure import warn_if_badly_exposed
from stillray.experiments.metrics import flip_map
from stillray.experiments.output import check_output, output_folder
from stillray.experiments.report import Report
from stillray.experiments.scores import NOISY, Scores, summary, write_csv
from stillray.experiments.settings import Settings, or_auto
from stillray.render import Camera, Scene
from stillray.render.checks import as_count, as_floats
from stillray.render.integrators.render_pass import Progress
from stillray.render.integrators.tracer import MOST_SPP
from stillray.render.io import write_exr, write_png

_MOST_FRAMES = 10_000  # file names have four digits
_NEAR_FLOOR_DECIBELS = 3.0  # half of the squared error


@dataclass(frozen=True, kw_only=True)
class _Plan:
    """The command's keys, checked. `scored` lists the frames that get a reference."""

    settings: Settings
    spp: int
    reference_spp: int
    frames: int
    scored: list[int]
    repeats: int
    jitter: Tensor | None
    denoiser_name: str
    denoiser: nn.Module

    @classmethod
    def read(cls, config: DictConfig) -> _Plan:
        settings = Settings.read(config)
        chosen = partial(or_auto, config, device=settings.device)
        frames = as_count("frames", chosen("frames"), 1, _MOST_FRAMES)
        name, denoiser = build_denoiser(config.get("denoiser"), settings.device)
        return cls(
            settings=settings,
            spp=as_count("spp", config.spp, 1, MOST_SPP),
            reference_spp=2 * half_of(chosen("reference_spp")),
            frames=frames,
            scored=_spread(chosen("scored_frames"), frames),
            repeats=as_count("repeats", config.repeats, 1),
            jitter=None if config.jitter is None else as_floats("jitter", config.jitter, (2,)),
            denoiser_name=name,
            denoiser=denoiser,
        )

    def picture_files(self, frame: int) -> list[tuple[str, str]]:
        """The kind and the name of each of a frame's files."""
        kinds, suffixes = ["noisy", "denoised"], ["png"]
        if frame in self.scored:
            kinds, suffixes = [*kinds, "reference"], [*suffixes, "exr"]
        return [(kind, f"{kind}/{frame:04}.{suffix}") for kind in kinds for suffix in suffixes]

    @property
    def files(self) -> list[str]:
        pictures = (name for frame in range(self.frames) for _, name in self.picture_files(frame))
        return ["report.html", "metrics.csv", "demo.yaml", *pictures]

    @property
    def paths(self) -> int:
        samples = self.frames * self.repeats * self.spp + len(self.scored) * self.reference_spp
        return self.settings.width * self.settings.height * samples


@dataclass
class _Results:
    """The scores, and the last frame's linear pictures `[3, H, W]`."""

    methods: dict[str, Scores]
    floor: Scores = field(default_factory=Scores)
    pictures: dict[str, Tensor] = field(default_factory=dict)
    reference_half: Tensor = field(default_factory=Tensor)

    def is_floor_near(self, name: str) -> bool:
        """Whether the reference's noise is much of this method's error."""
        gap = self.floor.estimate("psnr").value - self.methods[name].estimate("psnr").value
        return gap < _NEAR_FLOOR_DECIBELS


def check(config: DictConfig) -> None:
    """Raise what `run` would for a bad key or a clash in `out`."""
    plan = _Plan.read(config)
    check_output(plan.settings.out, "demo", plan.files)


@torch.no_grad()
def run(config: DictConfig) -> None:
    """Do the whole job and write it to `out`."""
    plan = _Plan.read(config)
    settings = plan.settings
    with output_folder(settings.out, "demo", plan.files) as folder:
        scene, cameras = settings.scene.stage(
            settings.device, settings.tracer, plan.frames, settings.fps
        )
        results = _denoise_clip(plan, scene, cameras, folder)
        report = _report(plan, config, results, scene.exposure)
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


def _spread(count: Any, frames: int) -> list[int]:
    """The last frame of each of `count` equal parts of the clip."""
    parts = frames if count == "all" else min(as_count("scored_frames", count, 1), frames)
    return [(part + 1) * frames // parts - 1 for part in range(parts)]


def _pairs(plan: _Plan, scene: Scene, cameras: list[Camera], progress: Progress) -> Iterator[Pair]:
    settings = plan.settings
    return render_clip(
        scene,
        cameras,
        width=settings.width,
        height=settings.height,
        spp=plan.spp,
        reference_spp=plan.reference_spp,
        reference_frames=plan.scored,
        repeats=plan.repeats,
        seed=settings.seed,
        jitter=plan.jitter,
        fps=settings.fps,
        tracer=settings.tracer,
        progress=progress,
    )


def _denoise_clip(plan: _Plan, scene: Scene, cameras: list[Camera], folder: Path) -> _Results:
    """Trace, denoise, score and write frame by frame, so that a clip of any length fits."""
    name, history = plan.denoiser_name, None
    results = _Results({NOISY: Scores(), name: Scores()})
    with progress_bars() as bars:
        traced = partial(bars.advance, bars.add_task("Tracing", total=plan.paths))
        pairs = _pairs(plan, scene, cameras, traced)
        for index, pair in enumerate(bars.track(pairs, plan.frames, description="Denoising")):
            noisy = pair.noisy.color.clone()  # a user's denoiser may work in place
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


def _report(plan: _Plan, config: DictConfig, results: _Results, exposure: float) -> Report:
    settings, pictures = plan.settings, results.pictures
    judged = {
        "noisy": pictures["noisy"],
        "denoised": pictures["denoised"],
        "the reference’s own noise": results.reference_half,
    }
    return Report(
        scene=settings.scene.name,
        facts=[
            f"{settings.width}×{settings.height}",
            f"{plan.frames} frames at {plan.spp} spp",
            f"{settings.tracer.bounces} bounces",
            f"denoised by {plan.denoiser_name}",
            f"references at {plan.reference_spp} spp",
        ],
        methods=results.methods,
        floor=results.floor,
        is_floor_near=results.is_floor_near(plan.denoiser_name),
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
