import pytest
import torch

from stillray import ArgumentError
from stillray.render import tone_curve

NAMES = ["neutral", "reinhard"]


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


@pytest.mark.parametrize("name", NAMES)
def test_a_curve_rises_from_black_to_white(name):
    shown = tone_curve(name)(torch.logspace(-6, 4, 500, dtype=torch.float64))
    assert (shown.diff() > 0).all()
    assert shown[0] < 1e-5
    assert 0.999 < shown[-1] < 1


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
def test_extreme_light_gives_finite_values_and_gradients(name, dtype):
    light = torch.tensor([-1, 0, 0.6, 6e4, torch.inf], dtype=dtype, requires_grad=True)
    shown = tone_curve(name)(light, 4.0)
    shown.sum().backward()
    assert shown[[0, 1, 4]].tolist() == [0, 0, 1]
    assert light.grad.isfinite().all()


@pytest.mark.parametrize("name", NAMES)
def test_gradients_match_finite_differences(name):
    light = torch.tensor([0.1, 0.5, 2.0], dtype=torch.float64, requires_grad=True)
    exposure = torch.tensor(1.3, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(tone_curve(name), (light, exposure))


def test_an_unknown_curve_lists_the_known_ones():
    with pytest.raises(ArgumentError, match=r"reinhard, neutral.*filmic"):
        tone_curve("filmic")
