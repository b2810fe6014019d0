import math

import pytest
import torch

from stillray import ArgumentError
from stillray.render.display.oklab import oklab
from stillray.render.display.pu21 import PU21_PEAK, pu21


def test_pu21_spans_its_published_range_with_100_nits_near_the_psnr_peak():
    codes = pu21(torch.tensor([0.005, 100, 10000], dtype=torch.float64)).tolist()
    assert codes[::2] == pytest.approx([0, 595.3939], abs=1e-4)
    assert codes[1] == pytest.approx(PU21_PEAK, abs=0.5)
    assert (pu21(torch.logspace(-2.3, 4, 300)).diff() > 0).all()


def test_pu21_is_flat_outside_its_range():
    nits = torch.tensor([-1, 0, 2e4, math.inf], dtype=torch.float16, requires_grad=True)
    codes = pu21(nits)
    codes.sum().backward()
    assert codes.tolist() == pytest.approx([0, 0, 595.3939, 595.3939], abs=1e-3)
    assert not nits.grad.any()


def test_oklab_agrees_with_colour_science():
    known = {  # it goes through XYZ, whose white differs in the fourth place
        (1, 0, 0): (0.62795, 0.22483, 0.12579),
        (0, 1, 0): (0.86644, -0.23392, 0.17942),
        (0, 0, 1): (0.45201, -0.03243, -0.31164),
        (0.2, 0.1, 0.02): (0.49017, 0.02205, 0.07750),
    }
    colors, expected = (torch.tensor(list(x))[..., None, None] for x in (known, known.values()))
    assert torch.allclose(oklab(colors), expected, atol=2e-4)


def test_oklab_of_grey_is_its_cube_root_with_a_finite_gradient_at_black():
    grey = torch.tensor([-0.008, 0, 0.125, 1]).repeat(3, 1, 1).requires_grad_()
    lab = oklab(grey)
    lab.sum().backward()
    assert lab[0, 0].tolist() == pytest.approx([-0.2, 0, 0.5, 1], abs=1e-6)
    assert lab[1:].abs().max() < 1e-6
    assert grey.grad.isfinite().all()
    with pytest.raises(ArgumentError, match="linear_rgb must have shape"):
        oklab(torch.ones(4, 5, 3))
