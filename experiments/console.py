"""Progress bars and results on the terminal."""

from collections.abc import Sequence

from rich import box
from rich.console import Console
from rich.progress import Progress, TimeElapsedColumn
from rich.table import Table


def progress_bars() -> Progress:
    """Bars on standard error, which leaves standard output to the results."""
    columns = (*Progress.get_default_columns(), TimeElapsedColumn())
    return Progress(*columns, console=Console(stderr=True))


def print_table(header: Sequence[str], rows: Sequence[Sequence[str]], labels: int = 2) -> None:
    """Print text as it is: brackets in a user's name are not markup. `labels` columns lead."""
    table = Table(box=box.SIMPLE_HEAD)
    for index, title in enumerate(header):
        table.add_column(title, justify="left" if index < labels else "right", overflow="fold")
    for row in rows:
        table.add_row(*(cell.replace(" ± ", "\n± ") for cell in row))  # to fit 80 columns
    Console(markup=False, emoji=False, highlight=False).print(table)
