"""What each of a render's features costs: its time with that one switched off."""

import statistics

import torch
from omegaconf import DictConfig
from torch import Tensor

from stillray.experiments.bench.result import Result
from stillray.experiments.bench.switches import GAME_FEATURES, TRACER_FEATURES, Setup, switched_off
from stillray.experiments.buffer_views import buffer_sheet
from stillray.experiments.clock import clock
from stillray.experiments.console import progress_bars
from stillray.experiments.settings import Settings, or_auto
from stillray.render.checks import as_count

_FIRST, _LAST = "baseline", "baseline again"
_COLUMNS = ["ms a frame", "over the baseline", "fastest ms", "slowest ms", "mean of the picture"]


@torch.no_grad()
def measure(config: DictConfig, settings: Settings) -> Result:
    """Time the scene as it is, then without each feature in turn, then as it is again."""
    spp = as_count("spp", or_auto(config, "spp", settings.device), 1, 1 << 16)
    repeats = as_count("repeats", config.repeats, 1, 1000)
    scene, (camera,) = settings.scene.stage(settings.device, settings.tracer, 1, settings.fps)
    baseline, switches = Setup(scene, camera, settings.tracer), TRACER_FEATURES | GAME_FEATURES
    without = switched_off(baseline, switches)
    setups = {
        _FIRST: baseline,
        **{f"no {name}": without[name] for name in without},
        _LAST: baseline,
    }
    with progress_bars() as bars:
        names = bars.track(setups, description="Timing")
        timed = {name: _time(setups[name], settings, spp, repeats) for name in names}
    medians = {name: statistics.median(times) for name, (times, _) in timed.items()}
    ratios = {name: median / medians[_FIRST] for name, median in medians.items()}
    rows = [
        (name, medians[name], ratios[name], min(times), max(times), float(color.mean()))
        for name, (times, color) in timed.items()
    ]
    pictures = {
        name: (settings.display(color, scene.exposure), f"{ratios[name]:.2f} of the time")
        for name, (_, color) in timed.items()
    }
    remarks = [f"The baseline drifted by {ratios[_LAST] - 1:+.1%}; less than that means nothing."]
    if absent := [name for name in switches if name not in without]:
        remarks.append(f"Not in this render: {', '.join(absent)}.")
    size = f"{settings.width}x{settings.height}"
    return Result(
        f"{settings.scene.name}, {size}, {spp} spp, {settings.tracer.bounces} bounces",
        _COLUMNS,
        rows,
        remarks,
        buffer_sheet(pictures),
        {"spp": spp},
    )


def _time(setup: Setup, settings: Settings, spp: int, repeats: int) -> tuple[list[float], Tensor]:
    """The milliseconds of each frame after the first, which builds trees, and that one's colour."""

    def trace(frame: int) -> Tensor:
        scene, seed = setup.scene.at(frame / settings.fps), settings.seed + frame
        return setup.tracer(
            scene, setup.camera, width=settings.width, height=settings.height, spp=spp, seed=seed
        ).color

    color, times = trace(0)[0].cpu(), []
    for frame in range(1, 1 + repeats):
        began = clock(settings.device)
        trace(frame)
        times.append(1e3 * (clock(settings.device) - began))
    return times, color
