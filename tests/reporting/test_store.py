import json
import math
import shutil
from dataclasses import asdict, replace
from pathlib import Path

import pytest
import torch

from stillray import ArgumentError, FileError
from stillray.experiments.reporting import store
from stillray.experiments.reporting.pictures import picture
from stillray.experiments.results import Metric, Results

FORMAT_1 = Path(__file__).with_name("format_1")


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(FORMAT_1, tmp_path / "run")


def test_the_first_format_is_read():
    results = Results.load(str(FORMAT_1))
    (row,) = results.rows
    assert repr(row.condition) == "{'spp': 1, 'bias': 1.0, 'mips': True, 'curve': 'nan'}"
    assert repr(row.values) == "[30.5, inf, nan]"
    assert (row.pixels, row.at, row.floor, row.near_floor) == (7, -0.5, -math.inf, True)
    assert results.metrics["energy"] == Metric("Energy", 1.0)
    assert (results.charts[0].log_y, results.tables[0].where) == (True, {"spp": [1]})
    assert results.galleries[0].pictures[0].png == (FORMAT_1 / "pictures/relax.png").read_bytes()


def test_nothing_is_lost_and_any_name_stays_inside(tmp_path):
    results = Results.load(FORMAT_1)
    names = ["../../up", "a", "A", "", "去", "nul", "x" * 999, "a\0\udc80"]
    pictures = [picture(name, torch.full((3, 1, 1), i / 9)) for i, name in enumerate(names)]
    results.galleries.append(replace(results.galleries[0], pictures=pictures * 2))
    store.write_store(results, tmp_path)
    assert repr(asdict(store.read_store(tmp_path))) == repr(asdict(results))
    assert len({file.name.lower() for file in (tmp_path / "pictures").iterdir()}) == len(names) + 1
    json.loads((tmp_path / "results.json").read_text(), parse_constant=pytest.fail)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"stillray_results": 1', '"stillray_results": 2', "format 2 is newer than 1"),
        ('"stillray_results": 1,', "", "does not hold Stillray's results"),
        ('"tiny"', '"tiny', "not valid JSON"),
        ('"tiny"', "[" * 100_000, "not valid JSON"),
        ("30.5", '"30.5"', r"rows\[0\].values\[0\] cannot be"),
        ('"scene": "box",', "", r"rows\[0\] lacks scene"),
        ('"error"', '"film"', "kind cannot be"),
        ('".2f"', '"d"', "needs digits"),
        ("[0, 0, 1, 1]", "[0]", "a crop must be"),
        ("pictures/relax.png", "../outside.png", "outside the run's folder"),
        ("pictures/relax.png", "link.png", "outside the run's folder"),
        ("pictures/relax.png", "gone.png", "gone.png.*no such file"),
        ("pictures/relax.png", "cut.png", "not a whole PNG"),
    ],
    ids=lambda text: text[:20],
)
def test_damage_is_named(folder, old, new, cause):
    png = (folder / "pictures/relax.png").read_bytes()
    (folder.parent / "outside.png").write_bytes(png)
    (folder / "link.png").symlink_to(folder.parent / "outside.png")
    (folder / "cut.png").write_bytes(png[:-20])
    file = folder / "results.json"
    file.write_text(file.read_text().replace(old, new))
    with pytest.raises(FileError, match=f"results.json: .*{cause}"):
        Results.load(folder)


def test_an_oversized_file_is_refused_and_an_editors_bom_is_not(folder):
    file = folder / "results.json"
    file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes() + b"\r\n")
    assert Results.load(folder).study == "tiny"
    with file.open("ab") as stream:
        stream.truncate(store.MOST_BYTES + 1)
    with pytest.raises(FileError, match="larger than 256 MiB"):
        Results.load(folder)


def test_saving_replaces_only_its_own_files(tmp_path):
    results = Results.load(FORMAT_1)
    results.save(tmp_path)
    replace(results, galleries=[]).save(tmp_path)
    assert not (tmp_path / "pictures").exists()
    (tmp_path / "metrics.csv").write_text("mine")
    with pytest.raises(FileError, match="was changed after stillray evaluate"):
        results.save(tmp_path)
    with pytest.raises(ArgumentError, match="two rows have the labels"):
        replace(results, rows=results.rows * 2).save(tmp_path / "twice")
