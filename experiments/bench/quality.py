"""Denoisers side by side, on one noisy clip in which the camera and an object move."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from omegaconf import DictConfig
from torch import Tensor, nn

from stillray.datasets import Pair, render_clip
from stillray.datasets.clips import half_of
from stillray.experiments import metrics
from stillray.experiments.bench.contact_sheet import contact_sheet
from stillray.experiments.bench.lineup import FLOOR, moving_stage, named_denoisers
from stillray.experiments.bench.result import Result
from stillray.experiments.console import progress_bars
from stillray.experiments.denoisers import denoise
from stillray.experiments.exposure import warn_if_badly_exposed
from stillray.experiments.results import NOISY
from stillray.experiments.settings import Settings, or_auto
from stillray.render import Frame
from stillray.render.checks import as_count
from stillray.render.integrators.tracer import MOST_SPP
from stillray.render.records import map_tensors

_COLUMNS = ["flip", "flicker", "net flicker", "psnr", "energy"]
_MOST_FRAMES = 10_000


@dataclass(frozen=True)
class _Moment:
    """A frame that has a reference, with each row's picture of it `[1, 3, H, W]`."""

    frame: Frame
    reference: Tensor
    halves: Tensor
    images: dict[str, Tensor]


@torch.no_grad()
def measure(config: DictConfig, _: Settings) -> Result:
    """Each denoiser's errors, between those of the noisy frames and of the references' noise."""
    frames, config = as_count("frames", config.frames, 2, _MOST_FRAMES), config.copy()
    config.auto = config.auto.quality  # references would take too long at the timings' size
    settings = Settings.read(config)
    pairs = min(as_count("scored_pairs", config.scored_pairs, 1), frames // 2)
    scored = [(part + 1) * frames // pairs - 1 for part in range(pairs)]
    film: dict[str, Any] = {
        "width": settings.width,
        "height": settings.height,
        "spp": as_count("spp", or_auto(config, "spp", settings.device), 1, MOST_SPP),
        "reference_spp": 2 * half_of(or_auto(config, "reference_spp", settings.device)),
    }
    denoisers = named_denoisers(config.denoisers, settings.device)
    scene, cameras = moving_stage(config, settings, frames)
    clip = render_clip(
        scene,
        cameras,
        **film,
        reference_frames=[index - back for index in scored for back in (1, 0)],
        seed=settings.seed,
        fps=settings.fps,
        tracer=settings.tracer,
    )
    with progress_bars() as bars:
        moments = _moments(bars.track(clip, frames, description="Comparing"), denoisers)
        rows, last = _score(moments, scene.exposure)
    warn_if_badly_exposed(last.reference, scene.exposure)
    shown = {name: last.images[name] for name in (NOISY, *denoisers)}
    captioned = [*shown.items(), ("reference", last.reference)]
    return Result(
        f"{settings.scene.name}, {settings.width}x{settings.height}, {film['spp']} spp",
        _COLUMNS,
        rows,
        remarks=[
            f"Scored at frames {scored}, from 0, against {film['reference_spp']} spp.",
            "Net flicker is a root mean square, free of the reference's noise; the rest are not.",
        ],
        picture=contact_sheet(
            [(name, settings.display(one[0], scene.exposure)) for name, one in captioned]
        ),
        chosen={**film, "frames": frames, "scored_pairs": pairs},
    )


def _moments(clip: Iterable[Pair], denoisers: dict[str, nn.Module]) -> Iterator[_Moment]:
    """Pass every frame through every denoiser, and give the frames that have a reference."""
    histories = dict.fromkeys(denoisers)
    for pair in clip:
        images = {NOISY: pair.noisy.color}
        for name, module in denoisers.items():
            # A user's denoiser may write into its frame, or into the image that it gave last.
            own = map_tensors(Tensor.clone, pair.noisy)
            image, histories[name] = denoise(name, module, own, histories[name])
            images[name] = image.clone()
        if pair.reference is not None and (halves := pair.reference_halves) is not None:
            yield _Moment(pair.noisy, pair.reference, halves, images | {FLOOR: halves[:1]})


def _score(moments: Iterator[_Moment], exposure: float) -> tuple[list[tuple], _Moment]:
    """The table's rows, as means over each pair's later frame, and the last of those frames."""
    scores = defaultdict(list)
    for before, now in zip(moments, moments):
        references, frames = [before.reference, now.reference], [before.frame, now.frame]
        for name, image in now.images.items():
            both = [before.images[name], image]
            figures = (
                metrics.flip(image, now.reference, exposure),
                metrics.flicker(both, references, frames, exposure),
                metrics.net_flicker(both, [before.halves, now.halves], frames, exposure),
                metrics.psnr(image, now.reference, exposure),
                metrics.energy(image, now.reference),
            )
            scores[name].append([float(figure) for figure in figures])
    return [(name, *torch.tensor(own).mean(dim=0).tolist()) for name, own in scores.items()], now
