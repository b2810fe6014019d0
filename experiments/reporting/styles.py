"""A colour and a marker for each line. The markers alone tell the lines apart, as in print."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from matplotlib import colormaps
from matplotlib.colors import to_hex

from stillray.experiments.reporting.names import described, is_number, shown
from stillray.experiments.results import NOISY, Metric

# Okabe and Ito's colours for colour-blind readers, less the yellow; then five of Paul Tol's.
_COLORS = (
    *("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"),
    *("#882255", "#999933", "#332288", "#44aa99", "#aa4499"),
)
_MARKERS = "os^Dv*P<>pdhH"  # one more than the colours, so that pairs do not repeat with them
_GREY = "#8a9099"


@dataclass(frozen=True)
class Style:
    """A line's name in the legend, its colour, and matplotlib's name of its marker."""

    label: str
    color: str
    marker: str


def denoiser_styles(names: Sequence[Any]) -> dict[Any, Style]:
    """In order of first appearance. The noisy input is always grey."""
    others = [name for name in dict.fromkeys(names) if name != NOISY]
    styles = {name: _nth(index, shown("denoiser", name, {})) for index, name in enumerate(others)}
    return styles | {NOISY: Style(shown("denoiser", NOISY, {}), _GREY, "X")}


def styles_for(key: str, values: Sequence[Any], metrics: Mapping[str, Metric]) -> dict[Any, Style]:
    """For another label's values. Numbers, which come sorted, run from dark to light."""
    styles = {}
    for index, value in enumerate(values):
        if all(map(is_number, values)):
            color = to_hex(colormaps["viridis"](0.85 * index / max(len(values) - 1, 1)))
            styles[value] = Style(described({key: value}, {}), color, _nth(index, "").marker)
        else:
            is_bare = not isinstance(value, str)
            label = described({key: value}, {}) if is_bare else shown(key, value, metrics)
            styles[value] = _nth(index, label)
    return styles


def _nth(index: int, label: str) -> Style:
    return Style(label, _COLORS[index % len(_COLORS)], _MARKERS[index % len(_MARKERS)])
