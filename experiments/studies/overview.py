"""The study `table`."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from stillray.datasets import cornell_box, interior
from stillray.datasets.clips import last_of_parts
from stillray.datasets.study_scenes import colonnade
from stillray.experiments.instruments.catalogue import Reading
from stillray.experiments.instruments.errors import USUAL, errors_in, everything
from stillray.experiments.instruments.motion import flicker_of
from stillray.experiments.lab.cache import SampleCache
from stillray.experiments.lab.cases import Images, Instrument, run_cases
from stillray.experiments.lab.galleries import gallery
from stillray.experiments.lab.plan import Denoisers, Plan, Preset
from stillray.experiments.lab.trial import Case, Trial
from stillray.experiments.results import Chart, Results, Table
from stillray.render.checks import as_count

_CPU, _GPU = Preset(128, 72, 16, 3, 256), Preset(1280, 720, 32, 4, 2048)
_SCENES = {"interior": interior, "cornell": cornell_box, "colonnade": colonnade}


def table(denoisers: Denoisers, *, scored_frames: int = 1, **shared: Any) -> Results:
    """Scenes by methods, in the usual metrics.

    Args:
        scored_frames: the clip is cut into so many equal parts, and each one's last frame is
            scored. The frame before it gets a reference too, for the flicker.
    """
    plan = Plan.of(denoisers, shared, cpu=_CPU, gpu=_GPU)
    ends = last_of_parts(min(as_count("scored_frames", scored_frames, 1), plan.frames), plan.frames)
    scored = sorted({max(index - back, 0) for index in ends for back in (0, 1)})
    cases = [
        Case(subject=subject, condition={"spp": spp}, scored=scored)
        for subject in plan.subjects(_SCENES, {"cornell": 1.0})
        for spp in plan.spp
    ]
    results = run_cases("table", plan, cases, partial(_instrument, plan, ends))
    results.tables = [Table(name="methods", title="Methods by metric", columns=["metric"])]
    for number, name in enumerate([*USUAL, "flicker", *plan.metrics]):
        stem, title = f"own_{number}" if name in plan.metrics else name, results.metrics[name].label
        where: Any = {"metric": [name]}
        results.tables.append(Table(name=stem, title=title, where=where, columns=["denoiser"]))
        if name in ("psnr", "flip"):
            chart = Chart(name=stem, title=title, metric=name, x="scene", x_label="Scene")
            results.charts.append(chart)
    return results


def _instrument(plan: Plan, ends: list[int], trial: Trial, _: SampleCache) -> Instrument:
    def read(images: Images) -> Iterator[Reading]:
        for index in ends:
            now, exposure = trial.moments[index], trial.exposure
            whole = [everything(now.reference)]
            yield from errors_in(whole, images[index], now.reference, exposure, own=plan.metrics)
            if index:
                yield flicker_of(*trial.pairs(images, index), exposure)

    return Instrument(read, [gallery(plan, trial)])
