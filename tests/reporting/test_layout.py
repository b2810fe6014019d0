import io
import math

import numpy as np
import pytest
import torch
from PIL import Image

from stillray.experiments.reporting.charts import lay_out_charts
from stillray.experiments.reporting.figures import draw
from stillray.experiments.reporting.pictures import map_picture
from stillray.experiments.reporting.tables import lay_out_tables
from stillray.experiments.results import Chart, Metric, Results, Row, Table


def row(denoiser, *values, bin="all", metric="m", at=None, pixels=None, floor=None, **condition):
    own = {"at": at, "pixels": pixels, "floor": floor, "condition": condition}
    return Row(scene="s", denoiser=denoiser, bin=bin, metric=metric, values=list(values), **own)


def grid_of(rows, columns, best="low"):
    table = Table(name="t", title="T", columns=columns)
    metrics = {"m": Metric("M", best, ".1f")}
    return lay_out_tables(Results(study="x", rows=rows, tables=[table], metrics=metrics))[0]


def plots_of(rows, *charts):
    charts = [Chart(name="c", title="C", metric="m", x_label="X", **one) for one in charts]
    return lay_out_charts(Results(study="x", rows=rows, charts=charts))


def paths(panel):
    return {style.label: [(one.x, one.y) for one in line] for style, line in panel.lines.items()}


@pytest.mark.parametrize(
    ("best", "values", "bold"),
    [
        ("low", [3, 1, 2], "a"),
        ("high", [3, 1, 2], "none"),
        (2.1, [3, 1, 2], "b"),
        (None, [3, 1, 2], ""),
        ("low", [1, 1.01, 2], "a"),
        ("low", [3, 1, 1.01], "a b"),
        ("low", [1, 1, 1], ""),
        ("low", [math.nan, math.nan, 5], "b"),
        ("high", [1, math.inf, 5], "a"),
    ],
)
def test_the_best_is_bold(best, values, bold):
    names = ["none", "a", "b"]
    grid = grid_of(list(map(row, names, values)), ["metric"], best)
    assert [name for name, line in zip(names, grid.lines) if line.cells[0].is_best] == bold.split()


def test_a_table_sorts_numbers_keeps_text_and_shows_floors_and_counts():
    rows = [
        row(name, spp + index, spp + index + 1, bin=bin, spp=spp, pixels=count, floor=0.5)
        for spp in (10, 2)
        for bin, count in (("umbra", 1000), ("lit", 7))
        for index, name in enumerate("ba")
    ]
    grid = grid_of(rows, ["bin"])
    assert (grid.keys, grid.headers) == (
        ["spp", "denoiser"],
        [[("M ↓", 2)], [("umbra", 1), ("lit", 1)]],
    )
    assert [[*line.heads, *(cell.value for cell in line.cells)] for line in grid.lines[:5]] == [
        ["2", "b", "2.5", "2.5"],
        ["", "a", "3.5", "3.5"],
        ["", "reference’s noise", "0.5", "0.5"],
        ["", "pixels", "1,000", "7"],
        ["10", "b", "10.5", "10.5"],
    ]
    assert grid.lines[0].cells[0].spread == f"{12.706 / 2:.1f}"
    assert [line.cells[0].is_best for line in grid.lines] == [True, False, False, False] * 2
    by_metric = grid_of(rows, ["metric"])
    assert [line.cells[-1].value for line in by_metric.lines[:4]] == ["1,000", "", "", "7"]
    by_denoiser = grid_of(rows, ["denoiser"])
    assert [cell.value for cell in by_denoiser.lines[0].cells] == ["2.5", "3.5", "0.5", "1,000"]


def test_other_labels_make_panels_and_a_denoiser_keeps_its_style():
    rows = [
        row(name, spp * at, bin=f"b{at}", at=at, spp=spp)
        for name in "ab"
        for spp in (4, 1)
        for at in (2, 1)
    ]
    both, one, *empty = plots_of(
        rows,
        {"x": "at"},
        {"x": "spp", "where": {"denoiser": ["b"], "bin": ["b2"]}},
        {"x": "at", "where": {"spp": [3]}},
        {"x": "absent"},
    )
    assert [panel.title for panel in both.panels] == ["spp 1", "spp 4"]
    assert paths(both.panels[1]) == {name: [(1, 4), (2, 8)] for name in "ab"}
    assert paths(one.panels[0]) == {"b": [(1, 2), (4, 8)]}
    assert one.legend == both.legend[1:]
    assert both.legend[0].color != both.legend[1].color
    assert not empty


def test_x_may_be_text_or_another_metric():
    rows = [row("a", index, mode=mode) for index, mode in enumerate(["off", 16, 2])]
    (plot,) = plots_of(rows, {"x": "mode"})
    assert (plot.categories, plot.is_joined) == (["off", "16", "2"], False)
    rows = [
        row("a", spp * k, metric=name, spp=spp)
        for spp in (2, 1)
        for name, k in (("m", 1), ("t", 9))
    ]
    (plot,) = plots_of(rows, {"x": "t", "along": "spp"})
    assert paths(plot.panels[0]) == {"a": [(9, 1), (18, 2)]}


def test_what_cannot_be_drawn_is_counted_and_the_rest_is_drawn():
    values = [(1, 90), (0, 0), (-1, -2), (math.nan,), (math.inf, 1), (1e308, -1e300), (5,)]
    rows = [row("a", *one, bin=f"{at} " * 30, at=at, floor=0) for at, one in enumerate(values)]
    logarithmic, negative, sideways = plots_of(
        rows,
        {"x": "at", "log_y": True},
        {"x": "at", "log_x": True, "log_y": True, "where": {"bin": [rows[2].bin]}},
        {"x": "bin", "log_x": True},
    )
    assert "5 of 7 values" in logarithmic.remarks[0]
    assert (negative.log_y, negative.remarks) == (False, [])
    for drawing in draw([logarithmic, negative, sideways]):
        pixels = np.asarray(Image.open(io.BytesIO(drawing.png)).convert("RGB"))[50:]
        assert (pixels == (0x00, 0x72, 0xB2)).all(-1).sum() > 20


def test_a_map_holds_its_ends_and_shows_no_value_as_grey():
    values = torch.tensor([[-9, -2, 2, math.inf, math.nan]])
    made = map_picture("m", values, -2, 2, "")
    below, low, high, above, none = np.asarray(Image.open(io.BytesIO(made.png)))[0].tolist()
    assert (below, above, none, made.ends) == (low, high, [128] * 3, ["-2", "2"])
    assert max(low) < 10 < 180 < min(high)
