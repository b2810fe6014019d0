"""The demo's report: one HTML page with everything inside it."""

import base64
from collections.abc import Mapping
from dataclasses import dataclass
from importlib import resources
from itertools import cycle

import jinja2
import torch
from torch import Tensor

from stillray.experiments.metrics import METRICS
from stillray.experiments.plots import heat_map, plot_by_frame
from stillray.experiments.scores import Scores, summary
from stillray.experiments.stage_views import StageView
from stillray.render.io import encode_png

_COLORS = ("#d9722b", "#1b7f86")


@dataclass(frozen=True, kw_only=True)
class Report:
    """What the page shows.

    Attributes:
        facts: the run's sizes, in a few words each.
        methods: the noisy input's scores, then the denoiser's.
        floor: the scores of a reference's halves against it, which measure its own noise.
        is_resolved: whether both went through a temporal resolve.
        pictures: the last frame as sRGB `[3, H, W]`: noisy, denoised and reference.
        errors: that frame's FLIP errors `[H, W]`, by caption.
        stages: that frame inside the denoiser, if it was asked for.
        settings: YAML.
    """

    scene: str
    facts: list[str]
    methods: Mapping[str, Scores]
    floor: Scores
    is_floor_near: bool
    is_resolved: bool
    pictures: Mapping[str, Tensor]
    errors: Mapping[str, Tensor]
    stages: list[StageView]
    settings: str

    def html(self) -> str:
        source = resources.files("stillray.experiments") / "templates" / "demo.html"
        environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
        colors = dict(zip(self.methods, cycle(_COLORS)))
        lines = {colors[name]: scores for name, scores in self.methods.items()}
        header, rows = summary(self.methods)
        return environment.from_string(source.read_text(encoding="utf-8")).render(
            report=self,
            last=max(self.floor.by_frame),
            colors=colors,
            header=header,
            rows=rows,
            pictures={name: _png(picture) for name, picture in self.pictures.items()},
            errors={name: _png(heat_map(errors)) for name, errors in self.errors.items()},
            stages=[(stage, _png(stage.picture)) for stage in self.stages],
            ramp=_png(heat_map(torch.linspace(0, 1, 64)[None])),
            plots={metric: self._plot(metric, lines) for metric in METRICS},
        )

    def _plot(self, metric: str, lines: Mapping[str, Scores]) -> str:
        floor = None if metric == "energy" else self.floor  # the halves' energies average to 1
        return _embedded("image/svg+xml", plot_by_frame(metric, lines, floor))


def _png(picture: Tensor) -> str:
    return _embedded("image/png", encode_png(picture))


def _embedded(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"
