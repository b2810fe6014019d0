"""The keys for games' scenes in `stillray generate`, and datasets that were made without them."""

import json
from pathlib import Path

from stillray.datasets import ClipDataset, cornell_box, random_clips

TINY = "generate device=cpu out=data width=8 height=6 frames=1 reference_spp=2 bounces=1"

# A manifest's keys in the first release, for `TINY`.
FIRST_KEYS = {
    **{"command": "generate", "seed": 0, "width": 8, "height": 6, "frames": 1, "fps": 30},
    **{"versions": 2, "spp": [1], "reference_spp": 2, "bounces": [1], "zoom": [1.0, 4.0]},
    **{"jitter": ["center", "center", "moving", "free"], "materials": "all", "assets": None},
    **{"split.validation": 0.1, "split.test": 0.1, "tracer.sampler": "sobol"},
    **{"tracer.strategy": "mis", "tracer.roulette_after": 3, "tracer.energy_compensation": True},
    **{"tracer.mips": True, "tracer.anisotropy": 16, "tracer.mip_bias": 0.0},
}


def test_a_dataset_of_games_records_its_keys(stillray):
    assert stillray(f"{TINY} clips=1 game=1 lighting=[linear,engine]")[0] == 0
    config = ClipDataset("data", None).config
    assert (config["game"], config["lighting"]) == (1, ["linear", "engine"])
    code, _, said = stillray(f"{TINY} clips=1")
    assert code != 0
    assert "game=1.0" in said


def test_an_older_dataset_goes_on_without_games(stillray, monkeypatch):
    monkeypatch.setattr(random_clips, "random_scene", lambda *_, **__: cornell_box())
    clips = [{"name": "seed 0", "split": "train", "frames": 1}]
    manifest = {"format": "stillray clips", "version": 1, "config": FIRST_KEYS, "clips": clips}
    Path("data").mkdir()
    Path("data/manifest.json").write_text(json.dumps(manifest))
    for key, cause in (("game=0.5", "game=0.0"), ("tracer.lighting=linear", '="physical"')):
        code, _, said = stillray(f"{TINY} {key}")
        assert code != 0
        assert cause in said
    assert "Made 2 clips" in stillray(f"{TINY} clips=2")[1]
    assert ClipDataset("data", None).config == FIRST_KEYS


def test_a_lighting_for_no_games_is_refused(stillray):
    for command in (f"{TINY} lighting=engine", "train device=cpu out=data clips.lighting=engine"):
        code, _, said = stillray(command)
        assert code == 1
        assert "game is 0" in said
        assert "tracer.lighting" in said
        assert not Path("data").exists()
