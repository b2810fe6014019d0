import math

import pytest
import torch

from stillray import ArgumentError
from stillray.render import HdrDisplay, tone_curve
from stillray.render.display.srgb import linear_to_srgb

DISPLAY = HdrDisplay()


def row(colors):
    return torch.tensor(colors, dtype=torch.float64).T[:, None]


def every_mix(levels):
    return torch.cartesian_prod(levels, levels, levels).T[:, None].contiguous()


def sdr_errors(encoding, bits, device="cpu"):
    """The most 8-bit sRGB levels by which recovered SDR is off, in each class of a million colours.

    The signal is stored in so many bits: floats for scRGB, and integers below 32 for PQ.
    """
    light = every_mix(torch.cat([torch.zeros(1), torch.logspace(-14, 14, 100, base=2)])).to(device)
    signal = DISPLAY.encode(DISPLAY(light), encoding)
    if bits < 32:
        top = 2**bits - 1
        signal = signal.half() if encoding == "scrgb" else (signal * top).round() / top
    pictures = DISPLAY.to_sdr(DISPLAY.decode(signal, encoding)), tone_curve("neutral")(light)
    errors = 255 * torch.sub(*map(linear_to_srgb, pictures)).abs().amax(0)
    least, most = light.aminmax(dim=0)
    classes = {"grey": least == most, "100:1": most <= 100 * least, "dim": most <= 0.5}
    worst = {name: errors[chosen].max().item() for name, chosen in classes.items()}
    return worst | {"any": errors.max().item()}


def test_light_is_proportional_up_to_the_knee_and_levels_off_at_the_peak():
    nits = DISPLAY(torch.tensor([-1, 0.09, 0.4, 0.5, 2.5, math.inf]), exposure=2.0)
    # 4.2 is the headroom above the knee; that much more light fills half of it.
    assert nits.tolist() == pytest.approx([0, 36, 160, 160 + 840 / 22, 160 + 840 / 2, 1000])


@pytest.mark.parametrize("nits", [80, 203.0])
def test_without_headroom_it_is_the_sdr_curve(nits):
    light = torch.logspace(-4, 4, 200)
    assert torch.equal(HdrDisplay(nits, nits)(light), nits * tone_curve("neutral")(light))


@pytest.mark.parametrize("display", [DISPLAY, HdrDisplay(10000, 80), HdrDisplay(100, 100)])
def test_the_light_and_its_sdr_picture_come_back(display):
    light = torch.logspace(-6, 4, 300, dtype=torch.float64)
    nits = display(light, 0.5)
    assert torch.allclose(display.inverse(nits, 0.5), light, rtol=1e-9)
    assert torch.allclose(display.to_sdr(nits), tone_curve("neutral")(light, 0.5), rtol=1e-12)
    assert display.to_sdr(torch.tensor([display.peak, math.inf])).tolist() == pytest.approx([1, 1])


def test_scrgb_counts_in_80_nits():
    assert DISPLAY.encode(torch.tensor([80.0, 1000.0]), "scrgb").tolist() == [1, 12.5]
    assert DISPLAY.decode(torch.tensor([-0.5, 12.5]), "scrgb").tolist() == [-40, 1000]


def test_pq_agrees_with_colour_science():
    nits = row([(100,) * 3, (1000, 0, 0), (0, 203, 0), (0, 0, 50), (0.1,) * 3, (10000,) * 3])
    signal = row(
        [
            (0.5080784,) * 3,
            (0.7011330, 0.4714639, 0.3400275),
            (0.4682303, 0.5719391, 0.3473329),
            (0.1929769, 0.1230232, 0.4298514),
            (0.0623369,) * 3,
            (1,) * 3,
        ]
    )
    assert torch.allclose(DISPLAY.encode(nits, "pq"), signal, atol=1e-7, rtol=0)
    assert torch.allclose(DISPLAY.decode(signal, "pq"), nits, atol=1e-3, rtol=0)
    assert not DISPLAY.decode(row([(0, 0, 0)]), "pq").any()


@pytest.mark.parametrize(("encoding", "bits"), [("scrgb", 32), ("scrgb", 16), ("pq", 32)])
def test_sdr_through_a_float_signal_is_within_a_fifth_of_a_level(encoding, bits, device):
    assert sdr_errors(encoding, bits, device)["any"] < 0.2


def test_sdr_through_16_bit_pq_is_within_a_fifth_of_a_level_but_for_bright_pure_colours():
    errors = sdr_errors("pq", 16)
    assert max(errors["grey"], errors["100:1"], errors["dim"]) < 0.2
    # Green at the peak is 329 and 920 nits of Rec. 2020's red and green, which must cancel in
    # Rec. 709's red. Half a code there is 7.2e-5 of each, and no decoder can know it.
    nits_off = 7.2e-5 * (1.661 * 329 + 0.588 * 920 + 0.073 * 88)
    assert errors["any"] < nits_off / 200 * 12.92 * 255 * 1.1


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32])
@pytest.mark.parametrize("encoding", ["scrgb", "pq"])
def test_extreme_values_have_finite_gradients(encoding, dtype, device):
    levels = torch.tensor([-math.inf, -1, 0, 1e-30, 1e-7, 0.8, 1, 160, 1000, 6e4, math.inf])
    for function in (
        DISPLAY,
        DISPLAY.inverse,
        DISPLAY.to_sdr,
        lambda light: DISPLAY.encode(DISPLAY(light), encoding),
        lambda nits: DISPLAY.encode(nits, "pq"),
        lambda signal: DISPLAY.to_sdr(DISPLAY.decode(signal, encoding)),
    ):
        values = every_mix(levels).to(device, dtype).requires_grad_()
        result = function(values)
        result.sum().backward()
        assert result.isfinite().all()
        assert values.grad.isfinite().all()


def test_gradients_match_finite_differences():
    values = row([(0.3, 0.5, 0.6), (0.9, 0.85, 0.95)])
    for function, scale in (
        (DISPLAY, 2),
        (DISPLAY.inverse, 400),
        (DISPLAY.to_sdr, 400),
        (lambda nits: DISPLAY.encode(nits, "pq"), 10),
        (lambda signal: DISPLAY.decode(signal, "pq"), 1),
    ):
        assert torch.autograd.gradcheck(function, (values * scale).requires_grad_())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: HdrDisplay(peak=100), "peak must be at least paper_white"),
        (lambda: HdrDisplay(peak=20000), "peak must be between 1 and 10000"),
        (lambda: HdrDisplay(paper_white=0), "paper_white must be between"),
        (lambda: HdrDisplay(peak="bright"), "peak must be a finite number"),
        (lambda: DISPLAY.encode(torch.ones(3, 1, 1), "hlg"), "scrgb, pq.*hlg"),
        (lambda: DISPLAY.decode(torch.ones(4, 4, 3), "pq"), "signal must have shape"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(ArgumentError, match=message):
        call()


if __name__ == "__main__":
    for stored in [("scrgb", 32), ("scrgb", 16), ("pq", 32), ("pq", 16), ("pq", 12), ("pq", 10)]:
        print(*stored, {name: round(error, 4) for name, error in sdr_errors(*stored).items()})
