"""Drawing a `Plot`: whole as PDF and PNG, and panel by panel as SVG, for a page to reflow.

Panels have fixed places, since a layout engine would draw each figure twice more.
"""

import io
import math
import textwrap
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy
from matplotlib import rcParams
from matplotlib import style as matplotlib_style
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.font_manager import get_font_names
from matplotlib.legend import Legend
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator
from matplotlib.transforms import Bbox

from stillray.errors import warn
from stillray.experiments.reporting.charts import Panel, Plot, Point
from stillray.experiments.reporting.names import FLOOR, text
from stillray.experiments.reporting.styles import Style

_INK, _MUTED = "#1d232b", "#5b6470"
_FLOOR_LINE: dict[str, Any] = {"color": _INK, "linewidth": 0.9, "linestyle": (0, (4, 2.5))}
_IDEAL_LINE: dict[str, Any] = {"color": _INK, "linewidth": 0.9, "linestyle": (0, (1, 1.6))}
_CJK_FONTS = ("Droid Sans Fallback", "WenQuanYi Zen Hei", "Microsoft YaHei", "Arial Unicode MS")
_STYLE: dict[Any, Any] = {
    "pdf.fonttype": 42,
    "svg.fonttype": "none",
    "svg.hashsalt": "stillray",
    "text.parse_math": False,
    "font.size": 8,
    "text.color": _INK,
    "axes.titlesize": 8.5,
    "axes.titley": 1.0,
    "axes.labelcolor": _INK,
    "axes.edgecolor": "#aab0b8",
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "#e9ebee",
    "grid.linewidth": 0.6,
    "lines.linewidth": 1.3,
    "lines.markersize": 4,
    "lines.markeredgewidth": 0.3,
    **{f"{axis}tick.{key}": value for axis in "xy" for key, value in (
        ("labelcolor", _MUTED), ("labelsize", 7.5), ("major.size", 0), ("major.pad", 4)
    )},
    # From matplotlib 3.11. Each PDF would take a second to embed that font's boxes.
    **dict.fromkeys(rcParams.find_all("enable_last_resort"), False),
}  # fmt: skip
_WIDTH, _PLOT_HEIGHT, _LINE, _LETTER = 3.4, 1.9, 0.14, 0.064  # inches; a column of a paper
_DPI = 160
_LETTERS_ACROSS = 42
_MOST_MARKERS = 12  # on a line; longer ones have bands for their intervals


@dataclass(frozen=True)
class Drawing:
    """One plot's files."""

    plot: Plot
    pdf: bytes
    png: bytes
    panels: list[bytes]


@dataclass(frozen=True)
class _Cell:
    """A panel's margins and the height of its axes, in inches. Long categories run down."""

    left: float
    bottom: float
    top: float
    inner: float
    is_sideways: bool

    @property
    def height(self) -> float:
        return self.bottom + self.inner + self.top


def draw(plots: Iterable[Plot]) -> list[Drawing]:
    """Whatever the user's own matplotlib settings are."""
    fonts = ["DejaVu Sans", *(one for one in _CJK_FONTS if one in get_font_names()), "sans-serif"]
    with matplotlib_style.context(["default", _STYLE, {"font.family": fonts}]), _naming_glyphs():
        return [_draw(plot) for plot in plots]


@contextmanager
def _naming_glyphs() -> Iterator[None]:
    """One warning in place of matplotlib's, which come by the letter."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        yield
    if any("missing from" in str(one.message) for one in caught):
        warn(
            "some letters of a name show as boxes in figures/, though not in the page; "
            f"matplotlib needs a font with them, such as {_CJK_FONTS[0]}"
        )
    for one in caught:
        if "missing from" not in str(one.message):
            warnings.warn_explicit(one.message, one.category, one.filename, one.lineno)


def _draw(plot: Plot) -> Drawing:
    cell, count = _measure(plot), len(plot.panels)
    columns = count if count <= 3 else 2 if count == 4 else 3 if count in (5, 6, 9) else 4
    width, body = columns * _WIDTH, math.ceil(count / columns) * cell.height
    figure = Figure(dpi=_DPI)
    legend, legend_height = _add_legend(figure, plot, width)
    height = body + legend_height
    figure.set_size_inches(width, height)
    boxes = []
    for index, panel in enumerate(plot.panels):
        x, y = index % columns * _WIDTH, body - (index // columns + 1) * cell.height
        boxes.append(Bbox.from_bounds(x, y, _WIDTH, cell.height))
        inner = (_WIDTH - cell.left - 0.18) / width, cell.inner / height
        axes = figure.add_axes(((x + cell.left) / width, (y + cell.bottom) / height, *inner))
        _draw_panel(axes, plot, panel, cell)
    pdf = _saved(figure, format="pdf", metadata={"CreationDate": None})
    png = _saved(figure, format="png", pil_kwargs={"compress_level": 3})
    legend.remove()
    panels = []
    for shown, box in zip(figure.axes, boxes):
        for axes in figure.axes:
            axes.set_visible(axes is shown)
        panels.append(_saved(figure, format="svg", bbox_inches=box, metadata={"Date": None}))
    return Drawing(plot, pdf, png, panels)


def _saved(figure: Figure, **options: Any) -> bytes:
    stream = io.BytesIO()
    figure.savefig(stream, **options)
    return stream.getvalue()


def _wrapped(label: str, letters: int, most_lines: int = 3) -> str:
    """With its middle left out if it is too long, since names often differ at their ends."""
    label, keep = text(label), letters * most_lines // 2 - 3
    label = label if len(label) <= 2 * keep + 1 else f"{label[:keep]}…{label[-keep:]}"
    return "\n".join(textwrap.wrap(label, letters))


def _height(labels: Iterable[str]) -> float:
    return _LINE * max(len(label.splitlines()) for label in labels)


def _measure(plot: Plot) -> _Cell:
    top = 0.14 + _height(_wrapped(panel.title, _LETTERS_ACROSS) for panel in plot.panels)
    x_label, y_label = _axis_labels(plot)
    longest = max(map(len, plot.categories), default=0)
    if (longest + 1) * len(plot.categories) <= _LETTERS_ACROSS:
        return _Cell(0.58 + _height([y_label]), 0.32 + _height([x_label]), top, _PLOT_HEIGHT, False)
    names = _category_labels(plot, is_sideways=True)
    left = 0.3 + _LETTER * max(len(line) for name in names for line in name.splitlines() or [""])
    pitch = max(_height(names) + 0.06, 0.065 * len(plot.legend) * _is_crowded(plot))
    inner = min(max(pitch * len(names), _PLOT_HEIGHT), 20)
    return _Cell(left, 0.32 + _height([y_label]), top, inner, True)


def _axis_labels(plot: Plot) -> tuple[str, str]:
    return _wrapped(plot.chart.x_label, _LETTERS_ACROSS), _wrapped(plot.y_label, 30)


def _category_labels(plot: Plot, is_sideways: bool) -> list[str]:
    return [_wrapped(name, 20) if is_sideways else name for name in plot.categories]


def _is_crowded(plot: Plot) -> bool:
    """Whether several lines share a category, and so must step aside."""
    return bool(plot.categories) and plot.chart.x != plot.chart.lines


def _add_legend(figure: Figure, plot: Plot, width: float) -> tuple[Legend, float]:
    """Above the panels; and its height in inches."""
    line: Any = "-" if plot.is_joined else ""
    entries = [
        (one.label, Line2D([], [], color=one.color, marker=one.marker, linestyle=line))
        for one in plot.legend
        if one.label and plot.chart.x != plot.chart.lines
    ]
    if plot.has_floor:
        entries.append((FLOOR, Line2D([], [], **_FLOOR_LINE)))
    if plot.ideal is not None:
        entries.append(("ideal", Line2D([], [], **_IDEAL_LINE)))
    labels = [_wrapped(label, _LETTERS_ACROSS, 1) for label, _ in entries]
    columns = max(int((width - 0.1) / (0.45 + _LETTER * max(map(len, labels), default=0))), 1)
    legend = figure.legend(
        [handle for _, handle in entries],
        ["entry"] * len(entries),  # matplotlib hides a label that starts with an underscore
        loc="upper center",
        ncols=columns,
        frameon=False,
        columnspacing=1.2,
        handletextpad=0.5,
    )
    for entry, label in zip(legend.get_texts(), labels):
        entry.set_text(label)
    return legend, 0.1 + 0.175 * math.ceil(len(entries) / columns)


def _draw_panel(axes: Axes, plot: Plot, panel: Panel, cell: _Cell) -> None:
    along, up = (axes.yaxis, axes.xaxis) if cell.is_sideways else (axes.xaxis, axes.yaxis)
    way = "yx" if cell.is_sideways else "xy"
    limits = _height_limits(plot)
    _set_scale(up, way[1], limits, plot.log_y, most_ticks=5 if cell.is_sideways else 6)
    if plot.categories:
        ends = (-0.5, len(plot.categories) - 0.5)
        axes.set(**{f"{way[0]}lim": ends[::-1] if cell.is_sideways else ends})
        along.set_ticks(range(len(plot.categories)), _category_labels(plot, cell.is_sideways))
        span = axes.axhspan if cell.is_sideways else axes.axvspan
        for index in range(1, len(plot.categories), 2):
            span(index - 0.5, index + 0.5, color="#f4f5f7", linewidth=0, zorder=0)
    else:
        xs = sorted({point.x for point in plot.points if not math.isnan(point.x)})
        _set_scale(along, way[0], _limits(xs, plot.log_x), plot.log_x, most_ticks=6, among=xs)

    if plot.ideal is not None:
        (axes.axvline if cell.is_sideways else axes.axhline)(plot.ideal, **_IDEAL_LINE)
    order = -1 if cell.is_sideways else 1
    for floor in _floors(panel, plot):
        axes.plot(*numpy.array(floor).T[::order], zorder=1.8, **_FLOOR_LINE)
    for style, line in panel.lines.items():
        _draw_line(axes, plot, style, line, limits[0], cell.is_sideways)

    x_label, y_label = _axis_labels(plot)
    up.set_label_text(y_label)
    along.set_label_text(x_label.replace("\n", " ") if cell.is_sideways else x_label)
    inner_width = _WIDTH - cell.left - 0.18
    axes.xaxis.set_label_coords(0.5, -0.24 / cell.inner)
    reach = cell.left - 0.17 if cell.is_sideways else 0.52
    axes.yaxis.set_label_coords(-reach / inner_width, 0.5)
    middle = (_WIDTH / 2 - cell.left) / inner_width if cell.is_sideways else 0.5
    axes.set_title(_wrapped(panel.title, _LETTERS_ACROSS), x=middle)


def _draw_line(
    axes: Axes, plot: Plot, style: Style, line: list[Point], bottom: float, is_sideways: bool
) -> None:
    x, y, low, high = numpy.array([(one.x, one.y, one.low, one.high) for one in line]).T
    low = numpy.maximum(low, bottom)  # an interval may reach below a logarithmic axis
    rank, count = plot.legend.index(style), len(plot.legend)
    if _is_crowded(plot):
        x += (rank - (count - 1) / 2) * min(0.8 / count, 0.15)
    is_long = plot.is_joined and len(line) > _MOST_MARKERS
    if not numpy.isnan(high).all():
        if is_long:
            axes.fill_between(x, low, high, color=style.color, alpha=0.18, linewidth=0)
        else:
            bars = axes.hlines if is_sideways else axes.vlines
            bars(x, low, high, color=style.color, alpha=0.6, linewidth=1)
    is_gap = numpy.pad(numpy.isnan(y), 1, constant_values=True)
    step = math.ceil(len(line) / 8) if is_long else 1
    is_marked = (numpy.arange(len(line)) % step == rank % step) | (is_gap[:-2] & is_gap[2:])
    axes.plot(
        *((y, x) if is_sideways else (x, y)),
        color=style.color,
        marker=style.marker,
        markevery=is_marked.tolist(),
        linestyle="-" if plot.is_joined else "",
    )


def _floors(panel: Panel, plot: Plot) -> list[list[tuple[float, float]]]:
    """Each distinct floor's path. One that joins nothing is a dash about each point."""
    floors = [
        [(one.x, one.floor) for one in line if not math.isnan(one.x + one.floor)]
        for line in panel.lines.values()
    ]
    # One level is one line, or the dashes of several would fill each other's gaps.
    if len({f"{y:.4g}" for floor in floors for _, y in floor}) == 1:
        floors = [sorted({point for floor in floors for point in floor})]
    paths = []
    for floor in floors:
        if plot.is_joined and len(floor) > 1:
            paths.append(tuple(floor))
        elif plot.categories:
            paths += [((x - 0.45, y), (x + 0.45, y)) for x, y in floor]
        else:
            start, end = _limits([point.x for point in plot.points], plot.log_x)
            paths += [((start, y), (end, y)) for _, y in floor]
    return [list(path) for path in dict.fromkeys(paths)]


def _height_limits(plot: Plot) -> tuple[float, float]:
    """The same for all panels. A very wide interval runs off the edge, or it would flatten all."""
    points, ideal = plot.points, math.nan if plot.ideal is None else plot.ideal
    means = [*(one for point in points for one in (point.y, point.floor)), ideal]
    ends = [one for point in points for one in (point.low, point.high)]
    if len({one for one in means if not math.isnan(one)}) > 1:
        ends = numpy.clip(ends, *_limits(means, plot.log_y, margin=0.5)).tolist()
    return _limits([*means, *ends], plot.log_y)


def _limits(values: Sequence[float], is_log: bool, margin: float = 0.06) -> tuple[float, float]:
    """Around all that can be drawn, with a margin as a share of that range."""
    known = numpy.array(values)
    known = numpy.log10(known[known > 0]) if is_log else known[~numpy.isnan(known)]
    low, high = float(known.min()), float(known.max())
    is_flat = high - low <= 1e-6 * max(abs(low), abs(high), is_log)
    extra = (0.3 if is_log else 0.1 * abs(low) or 1) if is_flat else margin * (high - low)
    low, high = low - extra, high + extra
    return (10 ** max(low, -200), 10**high) if is_log else (low, high)


def _set_scale(
    axis: Axis,
    name: str,
    limits: tuple[float, float],
    is_log: bool,
    most_ticks: int,
    among: Sequence[float] = (),
) -> None:
    """Ticks are found once, not at each drawing. A few round values in `among` are the ticks."""
    low, high = limits
    axis.axes.set(**{f"{name}scale": "log" if is_log else "linear", f"{name}lim": limits})
    is_whole = bool(among) and all(one.is_integer() for one in among)
    places = numpy.log(among) / math.log(high / low) if is_log else numpy.divide(among, high - low)
    is_round = all(float(f"{one:.4g}") == one for one in among)
    if among and is_round and numpy.diff(places).min(initial=1) > 0.1:
        ticks = among
    elif is_log and high / low > 4:
        steps = (1.0,) if high / low > 300 else (1.0, 3.0) if high / low > 30 else (1.0, 2.0, 5.0)
        locator = LogLocator(subs=steps, numticks=most_ticks + 2 if len(steps) == 1 else 99)
        ticks = locator.tick_values(low, high)
    else:
        ticks = MaxNLocator(most_ticks, steps=[1, 2, 5, 10], integer=is_whole).tick_values(*limits)
    axis.set_ticks([tick for tick in ticks if low <= tick <= high])
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(FuncFormatter(_tick))
    axis.grid(True)


def _tick(value: float, _: object) -> str:
    label = f"{value:.0e}" if abs(value) == 1e-4 else f"{value:.6g}"
    return label.replace("e-0", "e-").replace("e+0", "e").replace("-", "−")
