"""`stillray bench measure=quality`."""

import csv
from pathlib import Path

import pytest
import safetensors.torch
import torch
from PIL import Image

from stillray.denoise import Svgf
from stillray.experiments import evaluate, metrics
from stillray.experiments.bench import quality
from stillray.experiments.lab import references
from stillray.experiments.lab.trial import run_trial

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


def table(folder="out"):
    with Path(folder, "bench.csv").open(newline="") as file:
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
    sweep = "[oidn,oidn_clean_aux],[oidn_accumulated,oidn_accumulated_clean_aux]"
    code, out, errors = stillray(KEYS, fox, "frames=2", f"denoisers={sweep}", "-m")
    assert code == 0, errors
    alone, accumulated = table("out/job-0"), table("out/job-1")
    rows = [row for name, row in (alone | accumulated).items() if name.startswith("oidn")]
    assert len({row["psnr"] for row in rows}) == 4
    assert out.count("Scored at frames [1]") == 2


@pytest.mark.parametrize(
    ("keys", "scored"),
    [
        ("scored_pairs=2", [9, 23]),
        ("frames=13 scored_pairs=9", [9, 12]),
        ("frames=9 scored_pairs=3 scored_from=1", [2, 5, 8]),
        ("frames=3 scored_pairs=2", [2]),
    ],
)
def test_pairs_spread_from_scored_from_to_the_end(keys, scored, stillray):
    small = "height=8 reference_spp=2 light=null denoisers=accumulate"
    code, out, errors = stillray(KEYS.replace("frames=4 ", ""), *f"{keys} {small}".split())
    assert code == 0, errors
    assert f"Scored at frames {scored}" in out
    assert "edge error" not in table()["none"]


def test_a_second_run_reads_all_that_is_costly_from_the_cache(stillray, monkeypatch):
    keys = KEYS, "denoisers=svgf", "cache=kept", "first_reference_spp=4", "visibility_spp=8"
    assert stillray(*keys)[0] == 0
    first = table()
    entries = {file: int(file.stem.split("-")[1]) for file in Path("kept").glob("*.safetensors")}
    assert sorted(entries.values()) == [2, 8, 8, 16, 16]
    (opening,) = (file for file, samples in entries.items() if samples == 2)
    black = torch.zeros_like(safetensors.torch.load_file(opening)["mean"])
    safetensors.torch.save_file({"mean": black}, opening)
    monkeypatch.setattr(references, "direct_light", lambda *_, **__: pytest.fail("traced again"))
    assert stillray(*keys)[0] == 0
    changed = {key for key, value in table()["svgf"].items() if value != first["svgf"][key]}
    assert changed == {"first flip", "first psnr"}
    assert table()["svgf"]["first psnr"] < first["svgf"]["first psnr"]


def test_pinned_references_outlast_code_and_rounding_but_not_another_view(stillray, monkeypatch):
    keys = KEYS, "denoisers=accumulate", "cache=kept", "pinned=box", "light=light"
    keys += "reference_spp=4", "visibility_spp=4", "camera.target=[0,1,0]"

    def entries():
        return {file.name: file.read_bytes() for file in Path("kept").glob("*.safetensors")}

    code, _, errors = stillray(*keys, "camera.eye=[0.1,1.1,3]")
    assert code == 0, errors
    first, kept = table(), entries()
    monkeypatch.setattr(references, "source_digest", lambda _: "a later version")
    code, _, errors = stillray(*keys, "camera.eye=[0.100001,1.1,3]", "tracer.backend=tensor")
    assert code == 0, errors
    assert entries() == kept
    assert table()["reference's noise"]["psnr"] == first["reference's noise"]["psnr"]
    code, _, errors = stillray(*keys, "camera.eye=[0.15,1.1,3]")
    assert code != 0
    assert "pinned as box show another scene or camera" in errors
    assert stillray(*keys, "camera.eye=[0.1,1.1,3]", "tracer.bounces=2")[0] == 0
    assert len(entries()) > len(kept)


def test_pinned_references_tell_apart_the_keys_of_materials(stillray):
    keys = KEYS, "denoisers=accumulate", "cache=kept", "pinned=box", "light=null"
    keys += "reference_spp=2", "height=12"
    counts, gain = [], "materials.overrides={{light:{{glow_gain:{}}}}}".format
    for more in ([], [gain(2)], [gain(8)], ["materials.guess=true"], [gain(2)]):
        code, _, errors = stillray(*keys, *more)
        assert code == 0, errors
        counts.append(len(list(Path("kept").glob("*.safetensors"))))
    assert counts[0] < counts[1] < counts[2] < counts[3] == counts[4]


def test_net_psnr_is_that_against_the_truth():
    generator = torch.Generator().manual_seed(0)
    truth = torch.full((1, 3, 256, 256), 0.3)
    halves = truth + 0.01 * torch.randn(2, 3, 256, 256, generator=generator)
    image = truth + 0.01 * torch.randn(1, 3, 256, 256, generator=generator)
    true = float(metrics.psnr(image, truth))
    # The products' mean has a relative standard error of 2 / 443, or 0.02 dB.
    assert float(metrics.net_psnr(image, halves, 1.0)) == pytest.approx(true, abs=0.08)
    assert metrics.psnr(image, halves.mean(dim=0)) < true - 1.5


@pytest.mark.filterwarnings("ignore:the reference.s noise is half")  # of the umbra only
def test_the_edge_error_is_the_studys_and_the_net_one_lacks_the_references_noise(
    stillray, monkeypatch
):
    staged = []
    monkeypatch.setattr(quality, "run_trial", lambda *both: staged.extend(both) or run_trial(*both))
    code, _, errors = stillray(KEYS, "height=48", "denoisers=svgf", "visibility_spp=32")
    assert code == 0, errors
    plan, subject = staged[0], staged[1].subject
    results = evaluate(
        "shadow_edges",
        denoisers={"svgf": Svgf()},
        scene=subject.scene,
        camera=subject.cameras,
        tracer=plan.tracer,
        width=48,
        height=48,
        spp=1,
        repeats=1,
        reference_spp=32,
        visibility_spp=32,
        cache=None,
    )
    (psnr,) = (
        row.values[0]
        for row in results.rows
        if (row.denoiser, row.bin, row.metric) == ("svgf", "near_edge", "psnr")
    )
    own, floor = table()["svgf"], table()["reference's noise"]
    assert own["edge error"] == pytest.approx(255 * 10 ** (-psnr / 20), rel=1e-4)
    assert 0 < own["net edge error"] < own["edge error"]
    assert floor["net edge error"] == 0 < floor["edge error"]


@pytest.mark.parametrize(
    ("key", "cause"),
    [
        ("denoisers=[svgf,nonesuch]", "nonesuch"),
        ("denoisers=[svgf,svgf]", "two rows the name svgf"),
        ("denoisers=[]", "one or more"),
        ("denoisers=[3]", "must list names"),
        ("frames=1", "frames"),
        ("scored_pairs=0", "scored_pairs"),
        ("scored_from=-1", "scored_from"),
        ("reference_spp=3", "even"),
        ("first_reference_spp=3", "first_reference_spp must be even"),
        ("visibility_spp=0", "visibility_spp"),
        ("light=candle", "no light 'candle'"),
        ("pinned=[a]", "pinned must be a name"),
        ("light=true", "light must be"),
        ("character=wall.obj", "wall.obj does not move"),
    ],
)
def test_a_bad_key_is_named_and_nothing_is_written(key, cause, stillray, write_wall, tmp_path):
    write_wall(tmp_path / "wall.obj")
    code, _, errors = stillray(KEYS, key)
    assert code == 1
    assert cause in errors
    assert not (tmp_path / "out").exists()
