import csv
from pathlib import Path

import pytest
import torch
from omegaconf import OmegaConf

from stillray.datasets.tuning_clips import tuning_clips
from stillray.denoise import Relax
from stillray.experiments.denoisers import build_denoiser


def test_the_loss_falls_and_the_constants_come_back_as_a_config(stillray):
    code, said, _ = stillray("tune device=cpu width=24 frames=6 reference_spp=16 epochs=4")
    assert code == 0
    with Path("out/tune/losses.csv").open() as file:
        losses = [float(row["loss"]) for row in csv.DictReader(file)]
    assert len(losses) == 4
    assert losses[-1] < losses[0]

    config = OmegaConf.load("out/tune/denoiser/tuned.yaml")
    tuned, start = (
        build_denoiser(config, torch.device("cpu"))[1].constants(),
        Relax(tuned=False).constants(),
    )
    assert all(name in said for name in tuned._fields)
    assert float(tuned.normal_width) == pytest.approx(config.normal_width)
    # Adam's four steps add up to 0.2 for a constant whose gradient keeps its sign.
    assert (torch.stack(tuned) / torch.stack(start)).log().abs().max() == pytest.approx(
        0.2, abs=0.02
    )
    small = "scene=cornell device=cpu height=8 frames=2 reference_spp=2 tracer.compile=false"
    assert (
        stillray(f"bench measure=quality --config-dir out/tune denoisers=[tuned] {small}")[0] == 0
    )


def test_two_clips_are_dimmed_for_a_while_and_two_thinned_out():
    pairs = tuning_clips(8, [], torch.device("cpu"), 0, width=32, height=18)
    light = torch.stack([pair.noisy.diffuse.mean(dim=(1, 2, 3)) for pair in pairs])
    ratio = light[4:7].mean(dim=0) / light[[0, 1, 2, 3, 7]].mean(dim=0)
    assert (ratio[:4] < 0.75).tolist() == [False, True, False, True]
    # Of 4,600 samples a tenth or a fifth is kept, which leaves their sum a standard error near 10%.
    torch.testing.assert_close(light[:, 4:].sum(0), light[:, [0, 2]].sum(0), rtol=0.4, atol=0)


@pytest.mark.parametrize(
    "key", ["frames=7", "epochs=0", "learning_rate=0", "reference_spp=3", "width=2"]
)
def test_a_bad_key_is_named_and_nothing_is_written(stillray, key):
    code, _, error = stillray(f"tune device=cpu {key}")
    assert code != 0
    assert key.partition("=")[0] in error
    assert not Path("out").exists()
