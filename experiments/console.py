"""Progress bars and results on the terminal."""

from collections.abc import Sequence
from typing import Any

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.progress import Progress, TimeElapsedColumn
from rich.table import Table

_GAP = 2  # letters between columns


def progress_bars() -> Progress:
    """Bars on standard error, which leaves standard output to the results."""
    columns = (*Progress.get_default_columns(), TimeElapsedColumn())
    return Progress(*columns, console=Console(stderr=True))


def print_table(header: Sequence[str], rows: Sequence[Sequence[str]], labels: int = 1) -> None:
    """Print text as it is: brackets in a user's name are not markup.

    Columns that do not fit follow in further tables, each led by the first `labels` columns.
    """
    console = Console(markup=False, emoji=False, highlight=False)
    lines = [[cell.replace(" ± ", "\n± ") for cell in row] for row in rows]
    widths = [
        max(map(cell_len, [*title.split(), *(part for one in cells for part in one.split("\n"))]))
        for title, *cells in zip((title or "-" for title in header), *lines)
    ]
    widths = [min(width, console.width // 2) for width in widths]
    room = console.width - sum(width + _GAP for width in widths[:labels])
    parts: list[list[int]] = [[]]
    for index in range(labels, len(header)):
        if parts[-1] and sum(widths[one] + _GAP for one in (*parts[-1], index)) > room:
            parts.append([])
        parts[-1].append(index)
    for part in parts:
        columns = [*range(min(labels, len(header))), *part]
        table = Table(box=box.SIMPLE_HEAD, padding=(0, 1, 0, 0), pad_edge=False)
        for index in columns:
            justify: Any = "left" if index < labels else "right"
            table.add_column(header[index], justify=justify, overflow="fold", width=widths[index])
        for line in lines:
            table.add_row(*(line[index] for index in columns))
        console.print(table)
