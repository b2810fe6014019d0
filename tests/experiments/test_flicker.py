"""Flicker, on errors planted in pictures of a wall that slides by a pixel a frame."""

import pytest
import torch

from stillray import ArgumentError
from stillray.experiments.metrics import flicker, net_flicker
from stillray.render import Frame

SIZE = 64


def linear(shown):
    """For values between sRGB's toe and the neutral curve's knee."""
    return ((shown + 0.055) / 1.055) ** 2.4


def sliding(pixels=1.0):
    zeros = torch.zeros(1, 3, SIZE, SIZE)
    return Frame(
        color=zeros,
        position=zeros,
        previous_position=zeros,
        normal=zeros + torch.tensor([0, 0, 1])[:, None, None],
        depth=zeros[:, :1] + 1,
        object_id=zeros[:, :1].int(),
        motion=zeros[:, :2] + torch.tensor([pixels, 0])[:, None, None],
    )


@pytest.fixture
def random():
    generator = torch.Generator().manual_seed(0)
    return lambda *shape: torch.rand(*shape, 3, SIZE, SIZE, generator=generator)


def test_it_is_the_errors_change_on_the_display_and_not_the_references(random, device):
    shown = 0.4 + 0.2 * random(3)
    images = linear(shown + torch.tensor([0.02, 0.05, -0.02]).view(3, 1, 1, 1)).to(device)
    value = flicker(images / 2, linear(shown) / 2, [sliding().to(device)] * 3, exposure=2.0)
    assert value.item() == pytest.approx((0.03 + 0.07) / 2, rel=1e-3)


def test_an_error_that_moves_with_the_surface_is_none_and_one_stuck_to_the_screen_is(random):
    stripes = 0.5 + 0.05 * (-1) ** torch.arange(SIZE).expand(3, SIZE, SIZE)
    references, frames = linear(torch.full((2, 3, SIZE, SIZE), 0.5)), [sliding()] * 2
    painted = [linear(stripes), linear(stripes.roll(-1, 2))]
    assert flicker(painted, references, frames) == pytest.approx(0, abs=1e-6)
    assert flicker([linear(stripes)] * 2, references, frames) == pytest.approx(0.1, rel=1e-3)


def test_disoccluded_pixels_are_left_out():
    references, frames = torch.full((2, 3, SIZE, SIZE), 0.5), [sliding(0), sliding(0)]
    images = references.clone()
    images[1] += 0.04
    images[1, :, :20], frames[1].object_id[..., :20, :] = 0.2, 1
    assert flicker(linear(images), linear(references), frames) == pytest.approx(0.04, rel=1e-3)
    assert flicker(images, references, [sliding(2 * SIZE)] * 2).isnan()


def test_net_flicker_sees_through_the_references_noise(random):
    halves, frames = linear(0.45 + 0.1 * random(2, 2)), [sliding()] * 2
    images = linear(torch.tensor([0.5, 0.52]).view(2, 1, 1, 1).expand(2, 3, SIZE, SIZE))
    assert flicker(images, halves[:, 0], frames) > 0.035
    # The product's deviation is about 0.002, so this is 4.5 standard errors of the root.
    assert net_flicker(images, halves, frames, 1.0) == pytest.approx(0.02, abs=0.002)


def test_sequences_that_do_not_match_are_named(random):
    pictures, frame = random(2), sliding()
    for frames in (frame, [frame], [frame] * 3):
        with pytest.raises(ArgumentError, match="equally many"):
            flicker(pictures, pictures, frames)
    with pytest.raises(ArgumentError, match="each of images"):
        flicker(pictures[..., 1:], pictures[..., 1:], [frame] * 2)
    with pytest.raises(ArgumentError, match="lacks buffers"):
        flicker(pictures, pictures, [Frame(color=frame.color)] * 2)
