"""`stillray bench`. Its times are not judged here, only that both renderers did like work."""

import csv

import numpy as np
import pytest

from stillray.experiments.bench.agreement import difference_over_noise, mean_with_error
from stillray.experiments.cli import main


def test_noise_alone_gives_a_ratio_of_one_and_the_textbook_error():
    ours, theirs = np.random.default_rng(0).normal(1, 0.2, (2, 8, 1, 100, 100)).repeat(3, axis=2)
    assert difference_over_noise(ours, theirs) == pytest.approx(1, abs=4.5 * (2 / 1e4) ** 0.5)
    assert difference_over_noise(ours + 0.1, theirs) == pytest.approx(2, abs=0.15)
    assert mean_with_error(ours)[1] == pytest.approx(0.2 / 8e4**0.5, rel=0.02)


def test_both_renderers_draw_the_same_picture(tmp_path, capsys):
    pytest.importorskip("mitsuba")
    keys = "scene=cornell device=cpu variant=scalar_rgb tracer.compile=false height=24 spp=64"
    main(["bench", *keys.split(), f"out={tmp_path}"])
    with (tmp_path / "bench.csv").open(newline="") as file:
        figures = {name: [float(v) for v in pair] for name, *pair in list(csv.reader(file))[1:]}
    ours, theirs = figures["mean of the picture"]
    assert abs(ours - theirs) < 4.5 * np.hypot(*figures["its standard error"]) < 0.1 * theirs
    assert min(figures["peak memory, GiB"]) > 0.05
    assert "times Mitsuba's" in capsys.readouterr().out


def test_an_unknown_variant_is_named(tmp_path, capsys):
    pytest.importorskip("mitsuba")
    with pytest.raises(SystemExit):
        main(["bench", "scene=cornell", "variant=fast", f"out={tmp_path / 'out'}"])
    assert "Mitsuba's fast did not start" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()
