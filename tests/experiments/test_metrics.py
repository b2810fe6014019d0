import math
import subprocess
import sys

import flip_evaluator
import numpy as np
import pytest
import torch
from scipy import ndimage, stats

from stillray import ArgumentError
from stillray.experiments import metrics
from stillray.experiments.results import Estimate
from stillray.render import HdrDisplay


def flat(*levels):
    return torch.tensor(levels).view(-1, 1, 1, 1).expand(-1, 3, 4, 5)


def srgb(linear):
    """For values between sRGB's toe and the neutral curve's knee."""
    return 1.055 * np.asarray(linear) ** (1 / 2.4) - 0.055


@pytest.fixture
def pictures():
    reference, noise = torch.rand(2, 3, 24, 31, generator=torch.Generator().manual_seed(0))
    return 0.02 + 0.2 * reference + 0.15 * noise, 0.02 + 0.2 * reference


def test_relmse_and_energy_are_linear_and_per_frame():
    image, reference = flat(3.0, 0.1), flat(2.0, 0.2)
    assert metrics.relmse(image, reference) == pytest.approx((1 / 4.01 + 0.01 / 0.05) / 2)
    assert metrics.energy(image, reference) == pytest.approx((1.5 + 0.5) / 2)


def test_psnr_averages_the_frames_decibels_after_exposure():
    decibels = [-20 * math.log10(srgb(level) - srgb(0.2)) for level in (0.22, 0.6)]
    assert metrics.psnr(flat(0.11, 0.3), flat(0.1), 2.0) == pytest.approx(np.mean(decibels), 1e-4)


def test_ssim_matches_its_definition(pictures):
    x, y = (srgb(2 * one.double().numpy()) for one in pictures)

    def mean(values):
        return ndimage.gaussian_filter(values, 1.5, radius=5, axes=(1, 2))[:, 5:-5, 5:-5]

    cross, power = mean(x) * mean(y), mean(x) ** 2 + mean(y) ** 2
    structure = (2 * (mean(x * y) - cross) + 0.03**2) / (mean(x * x + y * y) - power + 0.03**2)
    expected = ((2 * cross + 0.01**2) / (power + 0.01**2) * structure).mean()
    assert metrics.ssim(*pictures, 2.0) == pytest.approx(expected, abs=1e-4)


def test_flip_is_given_srgb_pictures(pictures):
    image, reference = (np.ascontiguousarray(srgb(2 * one.permute(1, 2, 0))) for one in pictures)
    expected = flip_evaluator.evaluate(reference, image, "LDR")[1]
    assert metrics.flip(*pictures, 2.0) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("size", [(1, 1), (2, 30), (12, 11)])
def test_equal_pictures_of_any_size_score_perfectly(pictures, size):
    image = pictures[0][:, : size[0], : size[1]]
    scores = [float(metric(image, image, 1.0)) for metric in metrics.METRICS.values()]
    assert scores == pytest.approx([0, math.inf, 1, 0, 1], abs=1e-4)


def test_a_nan_is_never_scored_as_a_number(pictures):
    pictures[0][1, 12, 12] = math.nan
    assert all(metric(*pictures, 1.0).isnan() for metric in metrics.METRICS.values())


def test_pictures_of_different_sizes_are_refused(pictures):
    with pytest.raises(ArgumentError, match="reference must have shape"):
        metrics.psnr(pictures[0], pictures[1][:, :1])


def test_pu21_psnr_has_the_authors_peak_and_averages_frames():
    # PU21 spans 595.3939 codes, and this display shows the two ends of its range.
    display = HdrDisplay(peak=10000, paper_white=10000)
    score = metrics.pu21_psnr(flat(math.inf), flat(0.0), display=display)
    assert score.item() == pytest.approx(20 * math.log10(256 / 595.3939), abs=1e-4)
    each = [metrics.pu21_psnr(flat(level), flat(0.1)) for level in (0.2, 0.4)]
    assert metrics.pu21_psnr(flat(0.1, 0.2), flat(0.05), 2.0) == pytest.approx(sum(each) / 2)


def test_pu21_psnr_sees_highlights_that_sdr_flattens_and_has_a_gradient():
    image = flat(4.0).clone().requires_grad_()
    score = metrics.pu21_psnr(image, flat(8.0))
    score.backward()
    assert score < 25 < 45 < metrics.psnr(image, flat(8.0))
    assert (image.grad > 0).all()
    with pytest.raises(ArgumentError, match="display must be an HdrDisplay"):
        metrics.pu21_psnr(image, image, display=1000)
    with pytest.raises(ArgumentError, match="exposure"):
        metrics.pu21_psnr(image, image, 0.0)


def test_flip_of_displayed_pictures_applies_no_curve(pictures):
    image, reference = (3 * one.clamp(max=1 / 3) for one in pictures)
    arrays = (one.permute(1, 2, 0).contiguous().numpy() for one in (reference, image))
    expected = flip_evaluator.evaluate(*arrays, "LDR", applyMagma=False)[1]
    errors = metrics.flip_of_displayed(image[None], reference[None])
    assert errors.mean().item() == pytest.approx(expected, rel=1e-4)
    with pytest.raises(ArgumentError, match="reference must have shape"):
        metrics.flip_of_displayed(image[None], reference[None, :, 1:])


def test_metrics_do_not_import_hydra():
    code = "import sys, stillray.experiments.metrics; sys.exit('hydra' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("count", [*range(2, 14), 30, 500])
def test_an_interval_is_students(count):
    samples = np.random.default_rng(count).normal(size=count)
    estimate = Estimate.of(samples.tolist())
    reach = stats.t.ppf(0.975, count - 1) * stats.sem(samples)
    assert (estimate.high - estimate.low) / 2 == pytest.approx(reach, rel=1e-3)
