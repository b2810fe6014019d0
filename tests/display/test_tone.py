import itertools
import math

import numpy as np
import pytest
import torch

from stillray import ArgumentError
from stillray.render import tone_curve
from stillray.render.display.tone import CURVES

BY_CHANNEL = ["linear", "exponential", "reinhard", "neutral"]
MIXING = ["aces", "pbr_neutral", "agx"]
NAMES = BY_CHANNEL + MIXING
DTYPES = [torch.float16, torch.bfloat16, torch.float32, torch.float64]


def row(colors, dtype=torch.float64):
    """`[3, 1, N]` of N colours."""
    return torch.tensor(np.array(colors)).T[:, None].to(dtype).contiguous()


def greys(levels):
    return levels.expand(3, 1, -1)


def every_mix(levels, dtype):
    return row(list(itertools.product(levels, repeat=3)), dtype)


def random_light(darkest_stop, brightest_stop):
    share = torch.rand(2, 3, 20, 30, generator=torch.Generator().manual_seed(0)).double()
    return 2 ** (darkest_stop + share * (brightest_stop - darkest_stop))


def test_the_registry_keeps_its_order():
    assert list(CURVES) == NAMES


def test_neutral_is_exactly_the_identity_below_its_knee():
    light = torch.linspace(0, 0.8, 1001)
    assert torch.equal(tone_curve("neutral")(light), light)


def test_neutral_has_slope_one_on_both_sides_of_its_knee():
    light = torch.tensor([0.79999, 0.8, 0.80001], dtype=torch.float64, requires_grad=True)
    tone_curve("neutral")(light).sum().backward()
    assert light.grad.tolist() == pytest.approx([1, 1, 1], abs=1e-3)


def test_exposure_scales_light_before_the_curve():
    shown = tone_curve("reinhard")(torch.tensor([0.5, 1.5]), exposure=2.0)
    assert shown.tolist() == pytest.approx([1 / 2, 3 / 4])


def test_linear_and_exponential_follow_their_formulas_on_any_shape():
    assert tone_curve("linear")(torch.tensor([-1, 0.25, 3])).tolist() == [0, 0.25, 1]
    assert tone_curve("exponential")(torch.tensor(math.log(4))).item() == pytest.approx(0.75)
    assert tone_curve("exponential")(torch.tensor(1e-12)).item() / 1e-12 == pytest.approx(1)


def test_aces_is_near_the_full_transform_that_it_fits():
    light = [(0.18,) * 3, (0.5, 0.2, 0.1), (0.1, 0.3, 0.6), (2, 1.5, 0.5), (8,) * 3]
    full = [  # OpenColorIO 2.6's ACES 1.0 SDR video output, in linear Rec. 709
        (0.10406,) * 3,
        (0.34658, 0.12878, 0.05135),
        (0.04853, 0.20986, 0.43267),
        (0.80538, 0.73648, 0.46917),
        (0.96495,) * 3,
    ]
    shown = tone_curve("aces")(row(light))
    assert torch.allclose(shown, row(full), atol=0.02)
    assert torch.allclose(shown[..., ::4], row(full)[..., ::4], atol=0.002)


def test_aces_keeps_grey_grey_and_gives_the_fits_own_value_at_one():
    shown = tone_curve("aces")(greys(torch.ones(1).double()))
    assert shown.flatten().tolist() == pytest.approx([1.024488063 / 1.654761] * 3, abs=1e-5)


def test_pbr_neutral_follows_its_specification():
    def specified(color):
        x = color.min()
        f = x - x * x / 0.16 if x <= 0.08 else 0.04
        p = color.max() - f
        if p <= 0.76:
            return color - f
        new_p = 1 - 0.24**2 / (p + 1 - 2 * 0.76)
        g = 1 / (0.15 * (p - new_p) + 1)
        return (color - f) * new_p / p * g + new_p * (1 - g)

    light = every_mix([0, 0.01, 0.07, 0.09, 0.5, 0.79, 0.81, 2, 100], torch.float64)
    expected = row([specified(color) for color in light[:, 0].T.numpy()])
    assert torch.allclose(tone_curve("pbr_neutral")(light), expected, atol=1e-12, rtol=0)


def test_agx_gives_the_entries_of_its_authors_table():
    table = {0: 0, 1813: 0.1975091, 2482: 0.5000888, 3266: 0.8512642, 3996: 0.9922420, 4095: 1}
    inset = [
        [0.842479062253094, 0.0784335999999992, 0.0792237451477643],
        [0.0423282422610123, 0.878468636469772, 0.0791661274605434],
        [0.0423756549057051, 0.0784336, 0.879142973793104],
    ]
    entries = [(index,) * 3 for index in table] + [(1813, 2482, 1813), (3996, 3266, 3266)]
    light = [np.linalg.solve(inset, 0.18 * 2 ** (np.array(x) / 4095 * 16.5 - 10)) for x in entries]
    signal = tone_curve("agx")(row(light)) ** (1 / 2.2)
    expected = row([[table[index] for index in three] for three in entries])
    assert torch.allclose(signal, expected, atol=1e-7, rtol=0)


@pytest.mark.parametrize("name", NAMES)
def test_grey_rises_from_black_to_white_and_stays_grey(name):
    shown = tone_curve(name)(greys(torch.logspace(-6, 4, 500, dtype=torch.float64)))
    unclipped = (shown[..., :-1] > 1e-9) & (shown[..., :-1] < 1 - 1e-9)
    assert (shown.diff() >= 0).all()
    assert (shown.diff()[unclipped] > 0).all()
    assert shown[..., 0].max() < 1e-5
    assert shown[..., -1].min() > 0.999
    assert (shown.amax(0) - shown.amin(0)).max() < 1e-4


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("dtype", DTYPES)
def test_extreme_light_gives_finite_values_and_gradients(name, dtype, device):
    levels = [-math.inf, -1, 0, 1e-30, 1e-7, 0.02, 0.2, 6e4, 1e38, math.inf]
    light = every_mix(levels, dtype).to(device).requires_grad_()
    exposure = torch.tensor(4.0, device=device, requires_grad=True)
    shown = tone_curve(name)(light, exposure)
    shown.sum().backward()
    assert ((shown >= 0) & (shown <= 1)).all()
    assert shown[..., 0].max() < 1e-12
    assert shown[..., -1].min() > 1 - 1e-6
    assert light.grad.isfinite().all()
    assert exposure.grad.isfinite()


@pytest.mark.parametrize("name", BY_CHANNEL)
def test_no_light_is_exactly_black_and_infinite_light_exactly_white(name):
    assert tone_curve(name)(torch.tensor([-1, 0, math.inf])).tolist() == [0, 0, 1]


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("dtype", DTYPES)
def test_an_inverse_is_finite_with_its_gradient_and_keeps_white(name, dtype, device):
    levels = [-math.inf, 0, 1e-30, 0.04, 0.5, 0.8, 1, math.inf]
    display = every_mix(levels, dtype).to(device).requires_grad_()
    light = tone_curve(name).inverse(display)
    light.sum().backward()
    assert (light.isfinite() & (light >= 0)).all()
    assert display.grad.isfinite().all()
    assert tone_curve(name)(light)[..., -1].min() > 1 - 1e-6


@pytest.mark.parametrize("name", NAMES)
def test_an_inverse_undoes_its_curve_where_that_did_not_clip(name):
    curve, light = tone_curve(name), random_light(-8, 4)
    shown = curve(light, 0.7)
    unclipped = ((shown > 0) & (shown < 1)).all(1, keepdim=True).expand_as(light)
    assert unclipped.sum() > 1000
    assert torch.allclose(curve.inverse(shown, 0.7)[unclipped], light[unclipped], rtol=1e-7)
    again = curve(curve.inverse(shown.float())).double()
    assert torch.allclose(again[unclipped], shown[unclipped], atol=1e-5, rtol=0)


@pytest.mark.parametrize("name", NAMES)
def test_gradients_match_finite_differences(name):
    curve = tone_curve(name)
    light = row([(0.1, 0.3, 0.5), (0.05, 0.03, 0.02), (2, 0.7, 1.1), (0.3, 0.3, 0.3)])
    exposure = torch.tensor(1.3, dtype=torch.float64, requires_grad=True)
    shown = (0.99 * curve(light, 1.3)).requires_grad_()
    assert torch.autograd.gradcheck(curve, (light.requires_grad_(), exposure))
    assert torch.autograd.gradcheck(curve.inverse, (shown, exposure))


@pytest.mark.parametrize("name", MIXING)
def test_autocast_does_not_round_a_curve(name):
    light = random_light(-4, 2).float()
    with torch.autocast("cpu"):
        shown = tone_curve(name)(light)
    assert torch.equal(shown, tone_curve(name)(light))


@pytest.mark.parametrize("name", MIXING)
@pytest.mark.parametrize("shape", [(3,), (5, 3), (4, 5, 3), (2, 1, 4, 5)])
def test_a_curve_that_mixes_channels_asks_for_three(name, shape):
    for function in (tone_curve(name), tone_curve(name).inverse):
        with pytest.raises(ArgumentError, match=rf"{name} curve.*\[\.\.\., 3, H, W\]"):
            function(torch.ones(shape))


def test_bad_arguments_are_named():
    with pytest.raises(ArgumentError, match=r"reinhard, neutral.*filmic"):
        tone_curve("filmic")
    with pytest.raises(ArgumentError, match="image must be a tensor, not ndarray"):
        tone_curve("neutral")(np.ones(3))
    with pytest.raises(ArgumentError, match="exposure must be above 0"):
        tone_curve("neutral").inverse(torch.ones(3), 0.0)
