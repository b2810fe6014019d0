"""One study's results with their tables laid out and their charts drawn."""

from __future__ import annotations

from dataclasses import dataclass

from stillray.experiments.reporting.charts import lay_out_charts
from stillray.experiments.reporting.figures import Drawing, draw
from stillray.experiments.reporting.names import stems
from stillray.experiments.reporting.tables import Grid, lay_out_tables
from stillray.experiments.results import Results


@dataclass(frozen=True)
class Section:
    """What the page, the files and the events share, so that it is drawn once."""

    results: Results
    grids: list[Grid]
    drawings: list[Drawing]

    @classmethod
    def of(cls, results: Results) -> Section:
        return cls(results, lay_out_tables(results), draw(lay_out_charts(results)))

    @property
    def table_stems(self) -> list[str]:
        return stems(grid.table.name for grid in self.grids)

    @property
    def figure_stems(self) -> list[str]:
        return stems(drawing.plot.chart.name for drawing in self.drawings)
