"""`stillray report`: merge a sweep's jobs, or any runs, into one report."""

from pathlib import Path
from typing import Any

from omegaconf import DictConfig, ListConfig

from stillray.errors import ArgumentError
from stillray.experiments.output import as_folder, output_folder
from stillray.experiments.reporting.merge import merge
from stillray.experiments.reporting.runs import read_runs
from stillray.experiments.reporting.store import STORE
from stillray.experiments.reporting.write import (
    REPORT_FILES,
    print_pointers,
    print_summary,
    write_report,
)

_AUTO = (None, "auto")
_DEFAULT_INPUT, _DEFAULT_OUT = Path("out"), Path("out/report")


def run(config: DictConfig) -> None:
    """Write the report to `out`. It has no store, so it is never taken for a run."""
    inputs, out = _folders(config.input, config.out)
    studies = merge(read_runs(inputs))
    with output_folder(out, "report", REPORT_FILES) as folder:
        write_report(studies, folder)
    for results in studies:
        print_summary(results)
    print_pointers(out)


def _folders(given: Any, out: Any) -> tuple[list[Path], Path]:
    """Either key alone names a folder that is both searched and written in."""
    if given in _AUTO:
        if out in _AUTO:
            return [_DEFAULT_INPUT], _DEFAULT_OUT
        given = out
    names = list(given) if isinstance(given, ListConfig) else [given]
    if not names or not all(isinstance(name, str) and name for name in names):
        raise ArgumentError(f"input must be a folder or a list of folders, not {given}")
    inputs = [as_folder(name) for name in names]
    folder = as_folder(out) if out not in _AUTO else _DEFAULT_OUT if inputs[1:] else inputs[0]
    return inputs, folder / "report" if (folder / STORE).exists() else folder
