"""The tone study, on faults whose size after each curve is known."""

import math

import pytest
import torch

from planted import EXACT, Planted, glowing, one
from stillray.experiments.instruments.color import color_shifts
from stillray.experiments.metrics import pu21_psnr
from stillray.experiments.studies import tone_curves
from stillray.render import HdrDisplay
from stillray.render.display.oklab import oklab

KEYS = EXACT | {"width": 12, "height": 12, "frames": 1}
LEVELS = {"shadows": 0.02, "midtones": 0.3, "highlights": 2.0}


def bands():
    """Rows of 2, 4 and 6 pixels: a shadow, a midtone and a highlight."""
    levels = torch.tensor([*LEVELS.values()]).repeat_interleave(torch.tensor([2, 4, 6]))
    return levels[:, None].repeat(3, 1, 12)


def srgb(value):
    return 1.055 * value ** (1 / 2.4) - 0.055


def test_an_error_in_one_tone_has_the_size_that_each_curve_gives_it():
    fault = Planted(lambda frame, _: frame.color * (1 + 0.1 * (frame.color > 1)))
    results = tone_curves({"fault": fault}, scene=glowing(bands()), stops=[0, -1], **KEYS)
    curves = {"reinhard": lambda x: x / (1 + x), "exponential": lambda x: 1 - math.exp(-x)}
    for name, curve in curves.items():
        for stops in (0, -1):
            error = srgb(curve(2.2 * 2**stops)) - srgb(curve(2.0 * 2**stops))
            rows = results.select(denoiser="fault", metric="psnr", curve=name, stops=stops)
            scores = {row.bin: row for row in rows}
            assert scores["highlights"].value == pytest.approx(-20 * math.log10(error), abs=0.01)
            assert [scores[tone].pixels for tone in LEVELS] == [24, 48, 72]
            assert min(scores["shadows"].value, scores["midtones"].value) > 100
    labels = {"denoiser": "fault", "bin": "highlights", "stops": 0}
    assert one(results, metric="psnr", curve="linear", **labels).value == math.inf
    expected = pu21_psnr(torch.full((3, 1, 1), 2.2), torch.full((3, 1, 1), 2.0), 1, HdrDisplay())
    assert one(results, metric="pu21_psnr", **labels).value == pytest.approx(
        float(expected), abs=0.01
    )


def test_exposure_moves_pixels_between_the_tones():
    fault = Planted(lambda frame, _: frame.color * 1.1)
    results = tone_curves({"a": fault}, scene=glowing(bands()), curve="agx", stops=2, **KEYS)
    pixels = {row.bin: row.pixels for row in results.select(denoiser="a", metric="psnr")}
    assert pixels == {"all": 144, "midtones": 24, "highlights": 120}


def test_a_turn_of_hue_and_a_loss_of_chroma_read_as_planted():
    reference = 0.2 + 0.4 * torch.rand(1, 3, 50, 1, generator=torch.Generator().manual_seed(0))
    lightness, a, b = oklab(reference).double().unbind(1)
    color = torch.complex(a, b) * torch.polar(*torch.tensor([0.8, math.radians(7)]).double())
    wanted, shown = 1.05 * torch.stack([lightness, color.real, color.imag], 1), reference.clone()
    for _ in range(200):  # no inverse is at hand, and a damped search is independent of one
        shown.requires_grad_()
        jacobian = torch.stack(
            [
                torch.autograd.grad(oklab(shown)[:, k].sum(), shown)[0][0, :, :, 0].T
                for k in range(3)
            ],
            1,
        )
        step = torch.linalg.solve(jacobian, (wanted.float() - oklab(shown))[0, :, :, 0].T)
        shown = (shown + step.T[None, :, :, None]).detach()
        if step.abs().max() < 1e-6:
            break
    shifts = {name: float(value) for name, value in color_shifts(shown, reference).items()}
    expected = {"hue_shift": 7, "saturation_shift": -20, "lightness_shift": 5}
    assert shifts == pytest.approx(expected, abs=0.01)


def test_a_ranking_that_the_curve_reverses_is_reported():
    denoisers = {
        "bright": Planted(lambda frame, _: frame.color * (1 + 0.5 * (frame.color > 1))),
        "middle": Planted(lambda frame, _: frame.color * (1 + 0.02 * (frame.color < 1))),
    }
    keys = KEYS | {"scene": glowing(bands()), "stops": 0}
    results = tone_curves(denoisers, curve=["linear", "reinhard"], **keys)
    ranks = results.select(metric="rank", bin="all", denoiser="bright")
    assert {row.condition["curve"]: row.value for row in ranks} == {"linear": 1, "reinhard": 2}
    (note,) = [note for note in results.notes if "ranking" in note]
    assert "bright beats middle under linear, and loses under reinhard" in note
    results = tone_curves(denoisers, curve=["exponential", "reinhard"], **keys)
    assert any(note.startswith("No two denoisers swap") for note in results.notes)
