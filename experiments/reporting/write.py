"""All of a run's files, and what it prints."""

import shlex
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from stillray.experiments.console import print_table
from stillray.experiments.reporting.events import write_events
from stillray.experiments.reporting.latex import tabular
from stillray.experiments.reporting.page import page
from stillray.experiments.reporting.sections import sections_of
from stillray.experiments.reporting.spreadsheets import METRICS_FILE, SEEDS_FILE, write_spreadsheets
from stillray.experiments.reporting.store import STORE, write_store
from stillray.experiments.reporting.tables import NEAR_FLOOR, Cell, lay_out_tables
from stillray.experiments.results import Results

PAGE = "report.html"
REPORT_FILES = [PAGE, METRICS_FILE, SEEDS_FILE]
FILES = [STORE, *REPORT_FILES]
"""The names that every run writes."""


def write_results(results: Results, folder: Path) -> None:
    """Write one run into an empty folder."""
    results.check()
    write_store(results, folder)
    write_report([results], folder)


def write_report(studies: Sequence[Results], folder: Path) -> None:
    """Write all but the store. Several studies share each file, and are named in it."""
    sections = sections_of(studies)
    rows = list(studies[0].rows)
    if len(studies) > 1:
        rows = [
            replace(row, condition={"study": results.study} | row.condition)
            for results in studies
            for row in results.rows
        ]
    write_spreadsheets(rows, folder)
    write_events(sections, rows, folder / "tensorboard")
    (folder / PAGE).write_text(page(sections), encoding="utf-8", errors="replace")
    for section in sections:
        for file, drawing in zip(section.figure_files, section.drawings):
            _put(folder / f"{file}.pdf", drawing.pdf)
            _put(folder / f"{file}.png", drawing.png)
        for file, grid in zip(section.table_files, section.grids):
            _put(folder / file, tabular(grid).encode())


def print_summary(results: Results) -> None:
    """Print the first table."""
    for grid in lay_out_tables(results)[:1]:
        above = [level for level in grid.headers[:-1] if sum(bool(title) for title, _ in level) > 1]
        lone = [level[0][0] for level in grid.headers[:-1] if level not in above]
        print(", ".join(filter(None, [f"{results.study}: {grid.table.title}", *lone, grid.scope])))
        levels = [
            [title for title, span in level for _ in range(span)]
            for level in (*above, grid.headers[-1])
        ]
        titles = ["\n".join(column) for column in zip(*levels)]
        scores = [index for index, title in enumerate(levels[-1]) if title != "pixels"]
        rows = [[*line.heads, *(_plain(line.cells[i]) for i in scores)] for line in grid.lines]
        print_table([*grid.keys, *(titles[i] for i in scores)], rows, len(grid.keys))
        if grid.has_near_floor:
            print(f"† {NEAR_FLOOR}")


def print_pointers(out: Path) -> None:
    """Say what to open."""
    print(f"Open {out / PAGE}")
    print(f"or run: tensorboard --logdir {shlex.quote(str(out / 'tensorboard'))}")


def _plain(cell: Cell) -> str:
    return cell.value + "†" * cell.is_near_floor + (f" ± {cell.spread}" if cell.spread else "")


def _put(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
