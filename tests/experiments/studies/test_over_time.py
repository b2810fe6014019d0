"""The studies `temporal`, `convergence`, `ablation` and `table`, on planted faults."""

import math

import pytest
import torch
from scipy.stats import t as student

from planted import EXACT, Planted, from_above, glowing, one, shaded_floor
from stillray import ArgumentError
from stillray.datasets import cornell_box
from stillray.datasets.shapes import placement, quad
from stillray.denoise import Relax, Svgf
from stillray.experiments import metrics
from stillray.experiments.instruments.bias import squared_bias
from stillray.experiments.instruments.ghosts import ghosting
from stillray.experiments.results import Estimate
from stillray.experiments.studies import ablation, convergence, table, temporal
from stillray.render import Material, PathTracer, Scene
from stillray.render.display.srgb import linear_to_srgb, srgb_to_linear

SQUARE = {"width": 32, "height": 32}
NEAR_FLOOR = pytest.mark.filterwarnings("ignore:the reference's noise")


def sliding_card(device="cpu"):
    """A bright card 8 pixels high, which uncovers 2 more columns of a dark ground in each frame."""
    ground, paper = (Material(base_color=(level,) * 3, unlit=True) for level in (0.1, 0.6))
    card = quad((-1.2, 0.5, 0.4), (1.2, 0, 0), (0, 0, -0.8), paper)
    card.motion = lambda seconds: placement((6 * seconds, 0, 0))
    meshes = [quad((-4, 0, 4), (8, 0, 0), (0, 0, -8), ground), card]
    return Scene.build(meshes, cameras=[from_above(3.2)], device=device)


def trailing(share):
    return Planted(lambda frame, past: frame.color.lerp((past or [frame])[-1].color, share))


def test_disocclusions_are_counted_and_a_ghost_reads_as_its_share(device):
    keys = EXACT | SQUARE | {"scene": sliding_card(device), "frames": 7, "cut": "reset"}
    results = temporal({"ghost": trailing(0.3)}, **keys)
    rows = {row.bin: row for row in results.select(denoiser="ghost", metric="relmse")}
    assert [rows[name].pixels for name in ("disoccluded", "recent")] == [2 * 8, 3 * 2 * 8]
    assert rows["disoccluded"].value == pytest.approx(0.15**2 / 0.02, rel=1e-4)
    assert rows["recent"].value == pytest.approx(0, abs=1e-9)
    for name, share in (("ghost", 0.3), ("none", 0)):
        ghost = one(results, denoiser=name, metric="ghosting", bin="disoccluded")
        assert ghost.value == pytest.approx(share, abs=1e-4)


def test_a_trailing_shadow_is_a_ghost_on_relit_pixels():
    keys = EXACT | SQUARE | {"scene": shaded_floor(speed=12), "frames": 3, "cut": "reset"}
    ghost = one(temporal({"a": trailing(0.4)}, **keys), denoiser="a", metric="ghosting")
    assert (ghost.bin, ghost.value) == ("relit", pytest.approx(0.4, abs=1e-3))


def test_the_references_noise_is_no_ghost():
    generator, count = torch.Generator().manual_seed(0), 200
    now, past = (
        level + 0.1 * torch.randn(2, 3, count, count, generator=generator) for level in (0.5, 0.6)
    )
    mask = torch.ones(count, count, dtype=torch.bool)
    # One half's noise alone would read as a ghost of 1/3.
    assert abs(float(ghosting(torch.full((1, 3, count, count), 0.5), now, past, mask))) < 0.05


def test_error_by_frame_follows_a_known_decay_and_an_unannounced_cut_brings_the_old_shot():
    def fading(frame, past):
        return srgb_to_linear(linear_to_srgb(frame.color) + 0.1 / (len(past) + 1))

    keys = EXACT | SQUARE | {"scene": glowing(torch.full((3, 2, 2), 0.2)), "frames": 9}
    results = temporal({"a": Planted(fading)}, lead_in=3, **keys)
    for cut, before in (("reset", 0), ("unannounced", 3)):
        rows = [r for r in results.select(denoiser="a", metric="psnr", cut=cut) if r.at]
        assert [row.bin for row in rows] == [f"frame_{index}" for index in (0, 1, 3, 7, 8)]
        for row in rows:
            assert row.value == pytest.approx(20 + 20 * math.log10(row.at + before), abs=0.01)
    flicker = one(results, denoiser="a", metric="flicker", cut="reset")
    assert flicker.value == pytest.approx(0.1 / 8 - 0.1 / 9, rel=1e-3)


@pytest.mark.parametrize("repeats", [2, 5])
def test_squared_bias_is_free_of_both_noises(repeats):
    generator, estimates = torch.Generator().manual_seed(1), []
    for _ in range(200):
        images = 1.1 + 0.5 * torch.randn(repeats, 3, 16, 16, generator=generator)
        halves = 1 + 0.01 * torch.randn(2, 3, 16, 16, generator=generator)
        estimates.append(Estimate.of(squared_bias(images, halves).tolist()))
    values, truth = torch.tensor([estimate.value for estimate in estimates]), 0.01 / 1.01
    error = float(values.std()) / math.sqrt(len(values))
    assert abs(float(values.mean()) - truth) < student.ppf(0.9995, 199) * error < 0.3 * truth
    if repeats > 2:
        assert sum(e.low < truth < e.high for e in estimates) >= 180


@NEAR_FLOOR
def test_noise_falls_with_the_samples_and_a_gain_stays_as_bias():
    denoisers = {"gain": Planted(lambda frame, _: frame.color * 1.5)}
    keys = {"scene": cornell_box(), "width": 16, "height": 16, "frames": 1, "repeats": 8}
    keys |= {"tracer": PathTracer(1, sampler="random"), "spp": [1, 16], "reference_spp": 512}
    results = convergence(denoisers, **keys)
    few, many = results.select(denoiser="none", metric="relmse")
    assert few.low / 16 < many.high - many.floor * 15 / 16
    assert many.low - many.floor * 15 / 16 < few.high / 16
    unbiased = one(results, denoiser="none", metric="squared_bias", spp=16)
    biased = one(results, denoiser="gain", metric="squared_bias", spp=16)
    assert abs(unbiased.value) < 0.02 * biased.low
    assert all(len(row.values) == 1 for row in results.select(metric="milliseconds"))
    assert len(results.select(metric="milliseconds")) == 4


class Staged(Planted):
    def ablations(self):
        return {"halving": Planted(lambda frame, _: self.function(frame, _) * 2 - frame.color)}


def test_an_ablation_is_paired_with_the_whole_denoiser():
    staged = Staged(lambda frame, _: frame.color + 1e-3)
    keys = EXACT | SQUARE | {"scene": glowing(torch.full((3, 2, 2), 0.5)), "frames": 2}
    results = ablation({"staged": staged, "plain": trailing(0.1)}, **keys)
    change = one(results, metric="psnr_change", bin="all", without="halving")
    assert change.value == pytest.approx(-20 * math.log10(2), abs=0.01)
    assert {row.condition["without"] for row in results.select(denoiser="plain")} == {
        "nothing",
        "history",
    }
    staged.ablations = lambda: [1]
    with pytest.raises(ArgumentError, match=r"ablations\(\) of denoiser staged must return"):
        ablation({"staged": staged}, **keys)


@pytest.mark.parametrize("make", [Relax, Svgf])
def test_each_ablation_of_our_filters_changes_the_picture(make):
    from stillray.datasets import camera_path, render_clip
    from stillray.datasets.study_scenes import colonnade

    scene, whole = colonnade(), make()
    cameras = camera_path(scene, frames=12)
    clip = [p.noisy for p in render_clip(scene, cameras, width=32, height=18, reference_frames=())]
    for frame in clip[-3:]:
        frame.diffuse *= 0.05  # for the clamp
    clip[-1].diffuse[0, :, 9, 9] = 1e30 if make is Relax else 1

    def last(denoiser):
        history = None
        for frame in clip:
            image, history = denoiser(frame, history)
        return image

    expected = last(whole)
    for stage, other in whole.ablations().items():
        assert not torch.equal(last(other), expected), stage
    assert torch.equal(last(whole), expected)
    assert "anti_firefly" not in whole.ablations()


@NEAR_FLOOR
def test_the_table_agrees_with_the_metrics_on_a_clip_rendered_apart(device):
    from stillray.datasets import camera_path, render_clip

    scene, relax, history = cornell_box(device=device), Relax(), None
    keys = {"width": 16, "height": 16, "reference_spp": 8, "repeats": 2, "seed": 5}
    results = table({"relax": relax}, scene={"box": scene}, frames=4, scored_frames=2, **keys)
    pairs, images = list(render_clip(scene, camera_path(scene, frames=4), **keys)), []
    for pair in pairs:
        image, history = relax(pair.noisy, history)
        images.append(image)
    for name, metric in metrics.METRICS.items():
        scores = [metric(images[i], pairs[i].reference, scene.exposure) for i in (1, 3)]
        row = one(results, scene="box", denoiser="relax", metric=name)
        assert row.value == pytest.approx(float(sum(scores)) / 2, rel=1e-4)
        assert row.pixels == 2 * 16 * 16
