"""All of a run's files, and what it prints."""

import shlex
from pathlib import Path

from stillray.experiments.console import print_table
from stillray.experiments.reporting.spreadsheets import METRICS_FILE, SEEDS_FILE, write_spreadsheets
from stillray.experiments.reporting.store import STORE, write_store
from stillray.experiments.reporting.tables import Cell, lay_out_tables
from stillray.experiments.results import Results

FILES = [STORE, METRICS_FILE, SEEDS_FILE, "report.html"]
"""The names that every run writes."""


def write_results(results: Results, folder: Path) -> None:
    """Write into an empty folder."""
    results.check()
    write_store(results, folder)
    write_spreadsheets(results.rows, folder)


def print_summary(results: Results) -> None:
    """Print the first table."""
    for grid in lay_out_tables(results)[:1]:
        levels = [[title for title, span in level for _ in range(span)] for level in grid.headers]
        header = [*grid.keys, *("\n".join(titles) for titles in zip(*levels))]
        print_table(header, [[*line.heads, *map(_plain, line.cells)] for line in grid.lines])


def print_pointers(out: Path) -> None:
    """Say what to open."""
    print(f"Open {out / 'report.html'}")
    print(f"or run: tensorboard --logdir {shlex.quote(str(out / 'tensorboard'))}")


def _plain(cell: Cell) -> str:
    return cell.value + "†" * cell.is_near_floor + (f" ± {cell.spread}" if cell.spread else "")
