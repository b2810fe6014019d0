"""The resolve's CUDA kernels against its tensor form, over sequences: on a GPU, and emulated."""

from dataclasses import replace

import pytest
import torch
from torch.utils.data import default_collate

from emulation import side_by_side
from stillray.denoise import TemporalResolve
from stillray.denoise.resolve import module
from stillray.denoise.resolve.sampling import RATIOS
from stillray.render.records import map_tensors, tensors_of

ROOM = {"width": 96, "height": 72, "mode": "quality"}


pytestmark = pytest.mark.usefixtures("kernels")


def assert_twins(frames, device, between=lambda history: history, **settings):
    """Each form has its own history. Rounding may put a rare texel across a depth test."""
    fast, plain = TemporalResolve(**settings), TemporalResolve(kernels=False, **settings)
    for own, other in side_by_side(fast, plain, (module, "blend"), frames, device, between):
        assert own.isclose(other, rtol=2e-3, atol=1e-4).float().mean() > 0.998


@pytest.mark.parametrize("mode", RATIOS)
def test_a_moving_jittered_clip(clip, device, mode):
    width, height = int(63 * RATIOS[mode]), int(47 * RATIOS[mode])
    resolve = TemporalResolve(width=width, height=height, mode=mode)
    frames = [
        replace(frame.crop(0, 0, *resolve.render_size), jitter=torch.tensor([resolve.jitter(i)]))
        for i, frame in enumerate(clip)
    ]
    assert_twins(frames, device, width=width, height=height, mode=mode)


def test_a_still_clip_past_the_longest_history_whose_light_changes(wall, noise, device):
    resolve = TemporalResolve(width=17, height=31)
    colors = [noise(31, 17, lit=0.5) * (1 if i < 30 else 0.1) for i in range(34)]
    frames = [
        wall(one, color=one, jitter=torch.tensor([resolve.jitter(i)]))
        for i, one in enumerate(colors)
    ]
    assert_twins(frames, device, width=17, height=31)


def test_a_hot_pixel_until_it_is_gone(wall, run, device):
    colors = torch.full((67, 1, 3, 5, 5), 0.5)
    colors[1, :, :, 2, 2] = 1e11
    frames = [wall(one, color=one).to(device) for one in colors]
    assert_twins(frames[:50], device, width=5, height=5)
    assert run(TemporalResolve(width=5, height=5), frames)[0].max().item() == pytest.approx(0.5)


def test_a_sharpened_batch_with_cuts(clip, device):
    batches = [default_collate([a.flip(), b]) for a, b in zip(clip[:4], clip[8:])]
    assert_twins(batches, device, **ROOM, sharpness=0.75)
    assert_twins(batches, device, lambda history: history.reset(1).to("cpu").to(device), **ROOM)


def test_one_pixel_in_half_precision(wall, noise, device):
    frames = [wall(noise(1, 1)) for _ in range(3)]
    halves = [map_tensors(lambda t: t.half() if t.is_floating_point() else t, f) for f in frames]
    assert_twins(halves, device, width=3, height=3, mode="ultra_performance", sharpness=0.75)


@pytest.mark.parametrize("damage", [torch.nan, -torch.inf, 1e30, 1e9, -1.0])
def test_damaged_values(clip, device, damage):
    frames = [map_tensors(torch.clone, frame) for frame in clip[:3]]
    for index, name in enumerate(["color", "depth", "motion", "position", "previous_position"]):
        getattr(frames[1], name)[0, -1, 40, 8 * index] = damage
    assert_twins(frames, device, **ROOM)


def test_the_tensor_form_takes_over_when_a_gradient_is_wanted(clip, run, device):
    resolve, frames = TemporalResolve(**ROOM), [frame.to(device) for frame in clip[:3]]
    wanted, _ = run(TemporalResolve(**ROOM, kernels=False), frames)
    frames[1] = replace(frames[1], color=frames[1].color.clone().requires_grad_())
    image, _ = run(resolve, frames)
    assert image.requires_grad
    assert (image - wanted).abs().sum() < 1e-4 * wanted.sum()


def test_a_history_is_left_as_it_was(clip, device):
    resolve = TemporalResolve(**ROOM)
    image, history = resolve(clip[0].to(device))
    saved = map_tensors(torch.clone, history)
    image.zero_()
    resolve(clip[1].to(device), history)
    assert all(map(torch.equal, tensors_of(history), tensors_of(saved)))
