"""The neural denoiser's kernels against its tensor form: on a GPU, and emulated.

Half precision would hide small mistakes, so the features, the network and the filters are also
compared apart.
"""

from dataclasses import replace
from unittest.mock import patch

import pytest
import torch
from torch.utils.data import default_collate

from stillray.denoise import NeuralDenoiser
from stillray.denoise.inputs import admitted
from stillray.denoise.neural import module
from stillray.denoise.neural.features import COARSE_FEATURES, FINE_FEATURES
from stillray.denoise.neural.half_network import HalfNetwork, _taps_first
from stillray.denoise.neural.network import FINE_OUTPUTS
from stillray.denoise.neural.pyramid import COARSE_LOGITS, FINE_LOGITS, LEVELS
from stillray.denoise.neural.steps import run_steps
from stillray.denoise.neural.twin import run_kernels
from stillray.render import Frame
from stillray.render.frame import CHANNELS
from stillray.render.records import map_tensors, tensors_of

pytestmark = pytest.mark.usefixtures("kernels")

HALF = torch.finfo(torch.float16).eps
LOGITS = [FINE_LOGITS] + [COARSE_LOGITS] * (LEVELS - 1)


def lively(device, widths=(16, 16, 32, 16), **options):
    """A denoiser whose logits vary by about 1 with its features."""
    denoiser = NeuralDenoiser(widths=widths, **options).requires_grad_(False)
    generator = torch.Generator().manual_seed(0)
    for parameter in denoiser.parameters():
        deviation = 0.3 if parameter.ndim == 1 else 0.7 * parameter[0].numel() ** -0.5
        parameter.normal_(0, deviation, generator=generator)
    return denoiser.to(device)


def in_kernel_order(outputs, level):
    """From the tensor form's `[B, 8 K, h, w]`."""
    return _taps_first(outputs.movedim(1, 0), LOGITS[level]).movedim(0, -1).contiguous()


def with_blocks_features(features):
    """The tensor form's features, laid out for `HalfNetwork`."""
    above = features[1].repeat_interleave(2, dim=2).repeat_interleave(2, dim=3)
    return [level.movedim(1, -1) for level in (torch.cat([features[0], above], 1), *features[1:])]


class Dice:
    """Stands for the network of either form, with the same random outputs. Keeps its input."""

    def __init__(self, seed):
        self.generator = torch.Generator().manual_seed(seed)

    def plain(self, features):
        self.wanted, self.heads = with_blocks_features(features), []
        for level, (views, _, height, width) in enumerate(own.shape for own in features):
            channels = 8 * (COARSE_LOGITS if level else FINE_OUTPUTS)
            shapes = (views, channels, height // 2, width // 2), (1, channels, 1, 1)
            draws = (torch.randn(shape, generator=self.generator) for shape in shapes)
            self.heads.append([draw.half().to(features[0].device) for draw in draws])
        return [outputs.float() + bias for outputs, bias in self.heads]

    def fast(self, features):
        self.found = features
        return [[in_kernel_order(x, level) for x in head] for level, head in enumerate(self.heads)]


def assert_twins(frames, device, between=lambda history: history):
    """Each form has its own history. Rounding may put a rare texel across a reprojection test."""
    history = wanted_history = None
    for index, frame in enumerate(frames):
        frame, dice = admitted(frame.to(device)), Dice(index)
        wanted = run_steps(frame, wanted_history, dice.plain, exact=True)
        found = run_kernels(frame, history, dice.fast)
        for own, other in zip(dice.found, dice.wanted, strict=True):
            close = own.float().isclose(other, rtol=HALF, atol=2 * HALF).float()
            assert close.mean(dim=(0, 1, 2)).min() > 0.99
        for own, other in zip(tensors_of(found), tensors_of(wanted), strict=True):
            assert (own.shape, own.dtype, own.device) == (other.shape, other.dtype, other.device)
            floor = 1e-4 * float(other.float().abs().median()) + 1e-6
            assert own.isclose(other, rtol=1e-3, atol=floor).float().mean() > 0.995
        history, wanted_history = between(found[1]), between(wanted[1])


def assert_alike(image, wanted):
    """A logit's rounding is its weight's relative error."""
    assert (image - wanted).abs().sum() <= 2 * HALF * wanted.sum()


def test_a_moving_clip(clip, device):
    assert_twins(clip[:6], device)


def test_a_history_at_its_longest(clip, device):
    def aged(history):
        return replace(history, memory=replace(history.memory, length=history.memory.length * 50))

    assert_twins(clip[:3], device, between=aged)


def test_a_jittered_batch(trace_room, device):
    frames = [trace_room(2 * i, jitter=(0.4 - i % 3 / 3, i % 2 / 2 - 0.2)) for i in range(3)]
    batches = [default_collate([frame.flip(), frame]).crop(3, 2, 53, 41) for frame in frames]
    assert_twins(batches, device)
    assert_twins(batches, device, between=lambda old: old.reset(1).detach().to("cpu").to(device))


def test_an_orthographic_camera(trace_room, device):
    assert_twins([trace_room(i, ortho_height=2.0) for i in range(3)], device)


def test_frames_without_cameras_or_guides(clip, device):
    assert_twins([replace(frame, previous_camera=None) for frame in clip[:3]], device)
    assert_twins([Frame(color=frame.color) for frame in clip[:2]], device)


@pytest.mark.parametrize("damage", [torch.nan, -torch.inf, 1e30, 1e9, -1.0])
def test_damaged_values(clip, device, damage):
    frames = [map_tensors(torch.clone, frame) for frame in clip[:3]]
    for index, name in enumerate(name for name in CHANNELS if not name.endswith("_id")):
        getattr(frames[1], name)[0, -1, 40, 4 * index] = damage
    assert_twins(frames, device)


@pytest.mark.parametrize("size", [(1, 1), (17, 31), (127, 129)])
def test_odd_sizes_and_half_precision(wall, noise, run, device, size):
    frames = [wall(noise(*size), specular=noise(*size, lit=0.3)).to(device) for _ in range(2)]
    frames = [map_tensors(lambda t: t.half() if t.is_floating_point() else t, f) for f in frames]
    assert_twins(frames, device)
    assert_alike(run(lively(device), frames)[0], run(lively(device, kernels=False), frames)[0])


@pytest.mark.parametrize("widths", [(16, 16, 32, 16), (5, 12, 1, 9)])
def test_the_network_in_half_precision(device, widths):
    network, generator = lively(device, widths).network, torch.Generator().manual_seed(0)
    features = [
        torch.randn(2, count, 32 >> level, 64 >> level, generator=generator).to(device)
        for level, count in enumerate([FINE_FEATURES] + [COARSE_FEATURES] * (LEVELS - 1))
    ]
    halves = [level.half().contiguous() for level in with_blocks_features(features)]
    heads = HalfNetwork(dict(network.named_parameters()))(halves)
    for level, ((outputs, bias), wanted) in enumerate(zip(heads, network(features), strict=True)):
        error = outputs.float() + bias - in_kernel_order(wanted, level)
        assert error.std() < 2 * HALF * wanted.std()  # some twenty layers round by HALF / 4 each


def test_the_whole_denoiser_under_any_autocast(clip, run, device):
    frames = [frame.to(device) for frame in clip[:4]]
    with patch.object(module, "run_steps", None):
        image, _ = run(lively(device), frames)
        with torch.autocast(device, torch.bfloat16), torch.inference_mode():
            assert_alike(run(lively(device), frames)[0], image)
    assert_alike(image, run(lively(device, kernels=False), frames)[0])


def test_the_tensor_form_takes_over_when_a_gradient_is_wanted(clip, run, device):
    frames, denoiser = [frame.to(device) for frame in clip[:4]], lively(device)
    wanted, _ = run(lively(device, kernels=False), frames)
    _, history = run(denoiser, frames[:2])
    image, history = denoiser.requires_grad_()(frames[2], history)
    assert image.requires_grad
    with torch.no_grad(), patch.object(module, "run_steps", None):
        assert_alike(denoiser(frames[3], history)[0], wanted)


def test_weights_that_change_without_a_trace_are_followed(clip, device):
    frame, fast, plain = clip[0].to(device), lively(device), lively(device, kernels=False)
    before, _ = fast(frame)
    for denoiser in (fast, plain):
        denoiser.network.heads[0].weight.data.neg_()
    assert_alike(fast(frame)[0], plain(frame)[0])
    assert (fast(frame)[0] - before).abs().sum() > 20 * HALF * before.sum()


@pytest.mark.parametrize("factor", [1e3, 1e9, torch.nan])
def test_an_overflowing_network_leaves_the_light_finite(clip, run, device, factor):
    denoiser = lively(device)
    for parameter in denoiser.parameters():
        parameter.mul_(factor)
    image, history = run(denoiser, [frame.to(device) for frame in clip[:2]])
    assert all(tensor.isfinite().all() for tensor in tensors_of((image, history)))
    assert float(image.mean()) == pytest.approx(float(clip[1].color.mean()), rel=0.5)


def test_a_history_is_left_as_it_was(clip, device):
    denoiser = lively(device)
    _, history = denoiser(clip[0].to(device))
    saved = map_tensors(torch.clone, history)
    denoiser(clip[1].to(device), history)
    assert all(map(torch.equal, tensors_of(history), tensors_of(saved)))
