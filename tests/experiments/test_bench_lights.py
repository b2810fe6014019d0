"""`stillray bench measure=lights`."""

import csv

import pytest
import torch

from stillray.experiments.bench.crowded_lights import difference, relative_variance
from stillray.experiments.cli import main


def test_the_figures_of_known_pictures():
    others = [torch.full((3, 2, 2), 2.0)] * 2
    pictures = [others[0] + 0.1, others[0] + 0.3]
    assert difference(pictures, others) == pytest.approx((0.1, 0.05))
    assert relative_variance(pictures, others[0]) == pytest.approx(0.02 / 4.01, rel=1e-4)


def test_the_command_compares_the_three_choices(tmp_path, capsys):
    keys = ["measure=lights", "width=32", "height=18", "spp=8", "repeats=2", "device=cpu"]
    main(["bench", *keys, "tracer.bounces=1", "tracer.compile=false", f"out={tmp_path}"])
    with (tmp_path / "bench.csv").open() as file:
        rows = {row["figure"]: row for row in csv.DictReader(file)}
    errors = {name: float(row["relmse"]) for name, row in rows.items()}
    assert errors["grid"] < 2 * errors["all"] < errors["power"]
    assert abs(float(rows["grid"]["converged, % off all"])) < 3
    assert (tmp_path / "bench.png").exists()
    assert "scene, camera and game keys do not apply" in capsys.readouterr().out


def test_engine_lighting_has_no_choices_to_compare(stillray, tmp_path):
    code, _, errors = stillray("bench measure=lights device=cpu tracer.lighting=engine out=run")
    assert code == 1
    assert "which tracer.lighting=engine does not use" in errors
    assert not (tmp_path / "run").exists()
