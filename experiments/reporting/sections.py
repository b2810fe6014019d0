"""Each study's results with their tables laid out and their charts drawn."""

from collections.abc import Sequence
from dataclasses import dataclass

from stillray.experiments.reporting.charts import denoiser_names, lay_out_charts
from stillray.experiments.reporting.figures import Drawing, draw
from stillray.experiments.reporting.names import stems
from stillray.experiments.reporting.tables import Grid, lay_out_tables
from stillray.experiments.results import Results


@dataclass(frozen=True)
class Section:
    """What the page, the files and the events share, so that it is drawn once.

    Attributes:
        subfolder: of `figures/` and `tables/`, with its slash, if there are several studies.
    """

    results: Results
    grids: list[Grid]
    drawings: list[Drawing]
    subfolder: str

    @property
    def table_files(self) -> list[str]:
        names = stems(grid.table.name for grid in self.grids)
        return [f"tables/{self.subfolder}{name}.tex" for name in names]

    @property
    def figure_files(self) -> list[str]:
        """Without their suffixes."""
        names = stems(drawing.plot.chart.name for drawing in self.drawings)
        return [f"figures/{self.subfolder}{name}" for name in names]


def sections_of(studies: Sequence[Results]) -> list[Section]:
    """A denoiser has one style in all of them."""
    denoisers = [name for results in studies for name in denoiser_names(results)]
    return [
        Section(
            results,
            lay_out_tables(results),
            draw(lay_out_charts(results, denoisers)),
            f"{stem}/" if studies[1:] else "",
        )
        for results, stem in zip(studies, stems(results.study for results in studies))
    ]
