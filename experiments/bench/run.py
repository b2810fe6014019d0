"""`stillray bench`: one measurement, printed and written to `out`."""

import csv

from omegaconf import DictConfig, OmegaConf

from stillray.experiments.bench import denoising, gradient, measures, memory, quality, speed
from stillray.experiments.console import print_table
from stillray.experiments.output import check_output, output_folder
from stillray.experiments.settings import Settings
from stillray.render.checks import check_choice
from stillray.render.io import write_png

_TABLE, _PICTURE, _SETTINGS = "bench.csv", "bench.png", "bench.yaml"
# Each measurement, and whether it makes a picture.
_MEASURES = {
    "speed": (speed.measure, True),
    "gradient": (gradient.measure, False),
    "memory": (memory.measure, False),
    "xml": (measures.xml, True),
    "denoise": (denoising.measure, False),
    "motion": (measures.motion, True),
    "quality": (quality.measure, True),
    "load": (measures.load, False),
    "scale": (measures.scale, False),
}


def check(config: DictConfig) -> None:
    """Raise what `run` would for a bad shared key or a clash in `out`."""
    check_output(Settings.read(config).out, "bench", _files(config))


def run(config: DictConfig) -> None:
    """Measure, print the table, and write it and any picture to `out`."""
    settings, files = Settings.read(config), _files(config)
    with output_folder(settings.out, "bench", files) as folder:
        result = _MEASURES[config.measure][0](config, settings)
        with (folder / _TABLE).open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([["figure", *result.columns], *result.rows])
        if result.picture is not None:
            write_png(folder / _PICTURE, result.picture)
        OmegaConf.resolve(config.tracer)
        description = settings.describe(config, **result.chosen)
        (folder / _SETTINGS).write_text(description, encoding="utf-8")
    print(result.heading(settings.device))
    rows = [[name, *(f"{value:.5g}" for value in values)] for name, *values in result.rows]
    print_table(["", *result.columns], rows)
    print(*result.remarks, f"Wrote {', '.join(files)} to {settings.out}", sep="\n")


def _files(config: DictConfig) -> list[str]:
    check_choice("measure", config.measure, _MEASURES)
    return [_TABLE, *[_PICTURE] * _MEASURES[config.measure][1], _SETTINGS]
