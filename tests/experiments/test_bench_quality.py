"""`stillray bench measure=quality`."""

import csv
from pathlib import Path

import pytest
from PIL import Image

KEYS = (
    "bench measure=quality scene=cornell device=cpu tracer.compile=false tracer.bounces=1 "
    "height=24 frames=4 scored_pairs=1 reference_spp=32 out=out"
)
VANDAL = """
import torch

class Vandal(torch.nn.Module):
    def __init__(self, gain):
        super().__init__()
        self.gain = gain

    def forward(self, frame, history):
        assert history is None or frame.motion[:, 0][frame.object_id[:, 0] == 8].std() > 0
        image = frame.color * self.gain
        for buffer in frame.buffers().values():
            buffer.zero_()
        return image, 1
"""


def table():
    with Path("out/bench.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    return {row.pop("figure"): {key: float(v) for key, v in row.items()} for row in rows}


def test_every_denoiser_gets_the_same_frames_a_users_too(stillray, tmp_path, monkeypatch):
    (tmp_path / "my configs/denoiser").mkdir(parents=True)
    for name, gain in (("half", 0.5), ("same", 1.0)):
        config = f"_target_: quality_vandal.Vandal\ngain: {gain}\n"
        (tmp_path / f"my configs/denoiser/{name}.yaml").write_text(config)
    (tmp_path / "quality_vandal.py").write_text(VANDAL)
    monkeypatch.syspath_prepend(tmp_path)
    names = ["half", "same", "svgf", "relax_untuned", "accumulate"]
    code, _, errors = stillray(KEYS, f"denoisers=[{','.join(names)}]", "--config-dir", "my configs")
    assert code == 0, errors
    rows = table()
    assert list(rows) == ["none", *names, "reference's noise"]
    assert rows["same"] == rows["none"]
    assert rows["half"]["energy"] == pytest.approx(rows["none"]["energy"] / 2)
    assert rows["reference's noise"]["flicker"] < rows["none"]["flicker"] / 2
    assert rows["svgf"]["flicker"] < rows["none"]["flicker"]
    assert Image.open("out/bench.png").size == (3 * 26 - 2, 3 * 40)


def test_a_character_and_oidn_in_a_sweep(stillray, data):
    pytest.importorskip("pyoidn")
    fox = f"character={data / 'gltf/Fox/Fox.glb'}"
    code, out, errors = stillray(KEYS, fox, "frames=2", "denoisers=oidn,oidn_accumulated", "-m")
    assert code == 0, errors
    assert "oidn_accumulated," in Path("out/job-1/bench.csv").read_text()
    assert out.count("Scored at frames [1]") == 2


@pytest.mark.parametrize(
    ("key", "cause"),
    [
        ("denoisers=[svgf,nonesuch]", "nonesuch"),
        ("denoisers=[svgf,svgf]", "two rows the name svgf"),
        ("denoisers=[]", "one or more"),
        ("denoisers=[3]", "must list names"),
        ("frames=1", "frames"),
        ("scored_pairs=0", "scored_pairs"),
        ("reference_spp=3", "even"),
        ("character=wall.obj", "wall.obj does not move"),
    ],
)
def test_a_bad_key_is_named_and_nothing_is_written(key, cause, stillray, write_wall, tmp_path):
    write_wall(tmp_path / "wall.obj")
    code, _, errors = stillray(KEYS, key)
    assert code == 1
    assert cause in errors
    assert not (tmp_path / "out").exists()
