"""Plots and error maps for reports."""

import io
from collections.abc import Mapping

import torch
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from torch import Tensor

from stillray.experiments.scores import Scores

_INK = "#5b6470"


def plot_by_frame(metric: str, lines: Mapping[str, Scores], floor: Scores | None) -> bytes:
    """An SVG of one metric by frame, with a line for each colour. The page holds the legend."""
    figure = Figure(figsize=(3.4, 2.3), layout="constrained")
    axes = figure.subplots()
    for color, scores in lines.items():
        frames = list(scores.by_frame)
        estimates = [scores.estimate(metric, frame) for frame in frames]
        axes.plot(frames, [one.value for one in estimates], "o-", color=color, markersize=4)
        for frame, one in zip(frames, estimates):
            if one.low is not None and one.high is not None:
                axes.vlines(frame, one.low, one.high, color=color, alpha=0.35, linewidth=5)
    if floor is not None:
        values = [floor.estimate(metric, frame).value for frame in floor.by_frame]
        axes.plot(list(floor.by_frame), values, "_--", color=_INK, linewidth=1)
    if metric == "relmse" and axes.dataLim.y1 > 0:
        axes.set_yscale("log")
    axes.set_xlabel("frame", color=_INK, fontsize=9)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1, nbins=6))
    axes.tick_params(which="both", colors=_INK, labelsize=8, length=0)
    axes.spines[:].set_visible(False)
    axes.grid(color="#e6e8ec")
    stream = io.BytesIO()
    figure.savefig(stream, format="svg", metadata={"Date": None})
    return stream.getvalue()


def heat_map(errors: Tensor) -> Tensor:
    """sRGB `[3, H, W]` from errors `[H, W]`: black at 0, through purple, to yellow at 1."""
    return torch.from_numpy(colormaps["magma"](errors.cpu().numpy())).permute(2, 0, 1)[:3]
