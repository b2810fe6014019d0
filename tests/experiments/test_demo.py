import csv
import re
from pathlib import Path

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from stillray.render import read_image

DEMO = "demo device=cpu width=16 frames=2 reference_spp=2 scored_frames=1 tracer.bounces=1 out=run"

OWN_DENOISER = """
import torch

class Gain(torch.nn.Module):
    def __init__(self, gain, rows=None):
        super().__init__()
        self.gain, self.rows = gain, rows

    def forward(self, frame, history):
        count = (history or 0) + 1
        return frame.color.mul_(self.gain * count)[:, :, : self.rows], count
"""


def rows_of(folder):
    return list(csv.DictReader(Path(folder, "metrics.csv").read_text("utf-8").splitlines()))


def values_of(folder):
    return {(r["denoiser"], r["bin"], r["metric"]): float(r["value"]) for r in rows_of(folder)}


@pytest.fixture
def own_denoiser(tmp_path, monkeypatch, write_wall):
    """Arguments that choose it, on a scene without noise."""
    (tmp_path / "own/denoiser").mkdir(parents=True)
    (tmp_path / "own/denoiser/gain.yaml").write_text("_target_: own_gain.Gain\ngain: 0.75\n")
    (tmp_path / "own/own_gain.py").write_text(OWN_DENOISER)
    monkeypatch.syspath_prepend(tmp_path / "own")
    return f"--config-dir own denoiser=gain scene={write_wall(tmp_path / 'wall.obj').name}"


def test_the_demo_denoises_and_its_outputs_agree(stillray):
    code, printed, _ = stillray(f"{DEMO} width=48 frames=4 scored_frames=2 reference_spp=32")
    assert code == 0
    values = values_of("run")
    assert {key[1] for key in values} == {"all", "frame_1", "frame_3"}
    assert values["relax", "frame_3", "psnr"] > values["none", "frame_3", "psnr"] + 3
    assert all(row["low"] == row["high"] == "" for row in rows_of("run"))

    errors = []
    for frame in ("0001", "0003"):
        image, reference = (read_image(f"run/{k}/{frame}.exr") for k in ("denoised", "reference"))
        errors.append(float(((image - reference) ** 2 / (reference**2 + 0.01)).mean()))
    assert values["relax", "all", "relmse"] == pytest.approx(sum(errors) / 2, rel=1e-4)
    events = EventAccumulator("run/tensorboard").Reload().Scalars("relmse/relax")
    assert {one.step: one.value for one in events} == pytest.approx(dict(zip((1, 3), errors)), 1e-4)

    page = Path("run/report.html").read_text("utf-8")
    assert {source[:11] for source in re.findall(r'(?:src|href)="(.*?)"', page)} == {"data:image/"}
    assert f"{values['relax', 'all', 'psnr']:.2f}" in page
    assert f"{values['relax', 'all', 'psnr']:.2f}" in printed
    assert "run/report.html" in printed


def test_a_shorter_run_leaves_no_stale_frames_or_events(stillray):
    stillray(f"{DEMO} scene=cornell")
    stillray(f"{DEMO} scene=cornell frames=1 repeats=3")
    assert {path.stem for path in Path("run").glob("*/0*")} == {"0000"}
    assert len(list(Path("run/tensorboard").iterdir())) == 1
    assert all(float(r["low"]) < float(r["value"]) < float(r["high"]) for r in rows_of("run"))


def test_a_sweep_mixes_names_and_files_and_records_its_keys(stillray, write_wall):
    write_wall(Path("<i>é.obj"))
    assert stillray(f"{DEMO} frames=1 -m scene=cornell,<i>é.obj denoiser.passes=0,1")[0] == 0
    jobs = [rows_of(f"run/job-{number}")[0] for number in range(4)]
    assert [(row["scene"], row["denoiser.passes"]) for row in jobs] == [
        (scene, passes) for scene in ("cornell", "<i>é") for passes in "01"
    ]
    page = Path("run/job-3/report.html").read_text("utf-8")
    assert "&lt;i&gt;é" in page
    assert "<i>" not in page


def test_a_users_denoiser_gets_its_history_and_cannot_spoil_the_input(stillray, own_denoiser):
    stillray(f"{DEMO} {own_denoiser}")
    values = values_of("run")
    assert values["none", "all", "energy"] == 1
    assert values["gain", "all", "energy"] == 1.5


def test_a_denoiser_that_breaks_the_contract_is_named(stillray, own_denoiser):
    code, _, errors = stillray(f"{DEMO} {own_denoiser} +denoiser.rows=1")
    assert code == 1
    assert "the image of denoiser gain must have shape" in errors
    assert not Path("run").exists()
