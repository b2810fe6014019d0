"""`stillray denoise`: clean the image files of this renderer or another, frame by frame."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from omegaconf import DictConfig, OmegaConf
from torch import Tensor, nn
from torch.nn.functional import interpolate

from stillray.errors import ArgumentError, FileError, warn
from stillray.experiments.console import progress_bars
from stillray.experiments.denoisers import build_denoiser, denoise
from stillray.experiments.footage import Clip, find_clips
from stillray.experiments.output import as_folder, check_output, output_folder
from stillray.render import Frame, tone_curve
from stillray.render.checks import as_device, as_number, check_choice
from stillray.render.completion import completed
from stillray.render.display.metering import exposure_of
from stillray.render.display.srgb import linear_to_srgb
from stillray.render.display.tone import ToneCurve
from stillray.render.foreign.intake import costs_of_lacking, following
from stillray.render.foreign.motion import AXES, Convention, check_stored_motion
from stillray.render.foreign.noise import check_noise
from stillray.render.foreign.sums import check_sum
from stillray.render.frame import CHANNELS
from stillray.render.io import write_exr, write_png
from stillray.render.io.passes import Passes


@dataclass(frozen=True, kw_only=True)
class _Plan:
    """The command's keys, checked. An `exposure` of None is metered at each clip's start."""

    clips: list[Clip]
    out: Path
    device: torch.device
    temporal: bool | str
    motion_axes: str
    motion_units: str
    exposure: float | None
    curve: ToneCurve
    denoiser_name: str
    denoiser: nn.Module

    @classmethod
    def read(cls, config: DictConfig) -> _Plan:
        out, device = as_folder(config.out), as_device(config.device)
        check_choice("temporal", config.temporal, ("auto", True, False))
        check_choice("motion_axes", config.motion_axes, ("auto", *AXES))
        Convention(motion_units=config.motion_units).check()
        exposure = None if config.exposure == "auto" else as_number("exposure", config.exposure)
        if exposure is not None and exposure <= 0:
            raise ArgumentError(f"exposure must be above 0, or auto, not {exposure}")
        name, denoiser = build_denoiser(config.get("denoiser"), device)
        return cls(
            clips=find_clips(config, out),
            out=out,
            device=device,
            temporal=config.temporal,
            motion_axes=config.motion_axes,
            motion_units=config.motion_units,
            exposure=exposure,
            curve=tone_curve(config.tone_curve),
            denoiser_name=name,
            denoiser=denoiser,
        )

    @property
    def files(self) -> list[str]:
        stems = [_stem(clip, number) for clip in self.clips for number in clip.frames]
        return [*(f"{stem}.{kind}" for stem in stems for kind in ("exr", "png")), "denoise.yaml"]

    def convention(self, clip: Clip) -> Convention:
        axes = clip.first.motion_axes if self.motion_axes == "auto" else self.motion_axes
        return Convention(axes, self.motion_units)

    def is_temporal(self, clip: Clip) -> bool:
        return "motion" in clip.first.sources if self.temporal == "auto" else bool(self.temporal)


def _stem(clip: Clip, number: int | None) -> str:
    return "_".join(filter(None, ["denoised", clip.name, "" if number is None else f"{number:04}"]))


def check(config: DictConfig) -> None:
    """Raise what `run` would for a bad key, a missing pass or a clash in `out`."""
    _check_files(_Plan.read(config))


def _check_files(plan: _Plan) -> None:
    """A run removes the last one's files, so it must not be reading them."""
    out = plan.out.resolve()
    for passes in (passes for clip in plan.clips for passes in clip.frames.values()):
        for file in {layer.file for layers in passes.sources.values() for layer in layers}:
            if file.name.startswith("denoised") and file.resolve().parent == out:
                raise FileError(f"{file} is an earlier result in out; choose another out")
    check_output(plan.out, "denoise", plan.files)


@torch.no_grad()
def run(config: DictConfig) -> None:
    """Denoise every clip and write it to `out`."""
    plan = _Plan.read(config)
    _check_files(plan)
    with output_folder(plan.out, "denoise", plan.files) as folder:
        for clip in plan.clips:
            _denoise_clip(plan, clip, folder)
        keys: Any = OmegaConf.to_container(config)
        keys.pop("swept", None)
        (folder / "denoise.yaml").write_text(OmegaConf.to_yaml(keys), encoding="utf-8")
    first, *_, last = plan.files[:-1]
    print(f"Wrote {first} {'and' if len(plan.files) == 3 else '...'} {last} to {plan.out}")


def _denoise_clip(plan: _Plan, clip: Clip, folder: Path) -> None:
    """Only two frames are ever in memory."""
    convention, is_temporal, cuts = plan.convention(clip), plan.is_temporal(clip), clip.after_gaps()
    if cuts:
        warn(f"frames are missing before {', '.join(map(str, cuts))}, where no history is used")
    previous, history, exposure, is_motion_faulty = None, None, plan.exposure, False
    with progress_bars() as bars:
        for number in bars.track(list(clip.frames), description="Denoising"):
            passes = clip.frames[number]
            buffers = {name: one.to(plan.device) for name, one in passes.read().items()}
            alpha = buffers.pop("alpha", None)
            axes, units = convention
            frame = Frame.from_buffers(
                motion_axes=axes,
                motion_units=units,
                check=False,
                **buffers,  # type: ignore[arg-type]
            )
            if passes is clip.first:
                _introduce(clip, frame, is_temporal)
            if previous is None or number in cuts or not is_temporal:
                history = None
            else:
                _check_size(passes, previous, frame)
                if "motion" in buffers and not is_motion_faulty:
                    stored = buffers["motion"][None]
                    is_motion_faulty = bool(
                        check_stored_motion(previous, frame, stored, convention)
                    )
                frame = following(previous, frame)
            previous = frame
            image, history = denoise(plan.denoiser_name, plan.denoiser, completed(frame), history)
            exposure = exposure or exposure_of(image)
            _write(folder, _stem(clip, number), image[0], alpha, plan.curve, exposure)


def _check_size(passes: Passes, previous: Frame, frame: Frame) -> None:
    was, now = (f"{one.color.shape[3]}x{one.color.shape[2]}" for one in (previous, frame))
    if was != now:
        raise FileError(f"{passes.sources['color'][0].file} is {now}, but the last frame is {was}")


def _introduce(clip: Clip, frame: Frame, is_temporal: bool) -> None:
    """Say what was found and what was not, and warn of what will spoil the result."""
    passes, count = clip.first, len(clip.frames)
    size = f"{frame.color.shape[3]}x{frame.color.shape[2]}"
    lines = [f"Found {count} frame{'s' * (count > 1)} of {size}:"]
    lines += [f"  {name:18}{', '.join(map(str, one))}" for name, one in passes.sources.items()]
    if passes.unused:
        lines.append(f"Not used: {', '.join(x.name or x.file.name for x in passes.unused)}")
    if lacking := [name for name in CHANNELS if getattr(frame, name) is None]:
        lines.append(f"Lacked, and stood in for: {', '.join(lacking)}")
    if costs := costs_of_lacking(frame, count > 1 and is_temporal):
        lines.append(f"Better with: {costs}")
    if count > 1 and not is_temporal:
        lines.append("Each frame stands alone; temporal=true uses past ones, for a still view.")
    print("\n".join(lines), flush=True)
    check_noise(frame)
    check_sum(frame, f"give lobes_hold_albedo={str(not passes.lobes_hold_albedo).lower()}")


def _write(
    folder: Path, stem: str, image: Tensor, alpha: Tensor | None, curve: ToneCurve, exposure: float
) -> None:
    """Alpha multiplies the colour of an EXR, and not that of a PNG."""
    alphas, straight = [], image
    if alpha is not None:
        if alpha.shape[1:] != image.shape[1:]:
            alpha = interpolate(alpha[None], image.shape[1:], mode="bilinear")[0]
        alphas, straight = [alpha], image / alpha.where(alpha > 0, 1.0)
    write_exr(folder / f"{stem}.exr", torch.cat([image, *alphas]))
    shown = linear_to_srgb(curve(straight, exposure))
    write_png(folder / f"{stem}.png", torch.cat([shown, *alphas]))
