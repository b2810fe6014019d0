"""The CUDA kernels against the tensor form, over whole sequences: on a GPU, and emulated."""

from dataclasses import replace
from unittest.mock import patch

import pytest
import torch
from torch.utils.data import default_collate

from emulation import side_by_side
from stillray import ArgumentError
from stillray.denoise import Relax
from stillray.denoise.relax import module
from stillray.denoise.relax.constants import Switches
from stillray.render.frame import CHANNELS
from stillray.render.records import map_tensors, tensors_of

pytestmark = pytest.mark.usefixtures("kernels")


def assert_twins(frames, device, between=lambda history: history, **settings):
    """Each form has its own history. Rounding may put a rare texel across a reprojection test."""
    settings |= {"virtual_roughness": 0.7}  # the clips' floor and ball are to count as glossy
    fast, plain = Relax(**settings), Relax(kernels=False, **settings)
    for own, other in side_by_side(fast, plain, (module, "Stages"), frames, device, between):
        floor = 1e-4 * float(other.float().abs().median()) + 1e-6
        assert own.isclose(other, rtol=5e-3, atol=floor).float().mean() > 0.995


def test_a_moving_clip_past_the_longest_history(clip, device):
    assert_twins(clip, device, slow_frames=9.5)


def test_a_jittered_batch_whose_light_changes(trace_room, device):
    frames = [trace_room(2 * i, jitter=(0.4 - i % 3 / 3, i % 2 / 2 - 0.2)) for i in range(8)]
    dimmed = [replace(f, diffuse=f.diffuse * (1 if i < 5 else 0.1)) for i, f in enumerate(frames)]
    batches = [default_collate([a.flip(), b]).crop(3, 2, 53, 41) for a, b in zip(frames, dimmed)]
    assert_twins(batches, device)
    assert_twins(batches[:3], device, between=lambda history: history.reset(1))
    assert_twins(batches[:3], device, between=lambda history: history.to("cpu").to(device))


@pytest.mark.parametrize("changed", [Switches._fields[first::3] for first in range(3)], ids=str)
def test_with_other_stages(clip, device, changed):
    assert_twins(clip[:5], device, **{name: not getattr(Switches(), name) for name in changed})


def test_without_a_history_or_a_pass(clip, device):
    assert_twins(clip[:2], device, passes=0, accumulate=False)


def test_an_orthographic_camera(trace_room, device):
    assert_twins([trace_room(i, ortho_height=2.0) for i in range(4)], device)


@pytest.mark.parametrize("size", [(1, 1), (17, 31)])
def test_odd_sizes_and_half_precision(wall, noise, device, size):
    frames = [wall(noise(*size), specular=noise(*size, lit=0.3)) for _ in range(3)]
    assert_twins(
        [map_tensors(lambda t: t.half() if t.is_floating_point() else t, f) for f in frames], device
    )


@pytest.mark.parametrize("damage", [torch.nan, -torch.inf, 1e30, 1e9, -1.0])
def test_damaged_values(clip, device, damage):
    frames = [map_tensors(torch.clone, frame) for frame in clip[:3]]
    for index, name in enumerate(name for name in CHANNELS if not name.endswith("_id")):
        getattr(frames[1], name)[0, -1, 40, 4 * index] = damage
    assert_twins(frames, device)


def test_the_tensor_form_takes_over_when_a_gradient_is_wanted(clip, run, device):
    frames = [frame.to(device) for frame in clip[:4]]
    wanted, _ = run(Relax(kernels=False), frames)
    _, history = run(Relax(), frames[:2])
    image, history = Relax().requires_grad_()(frames[2], history)
    assert image.requires_grad
    assert Relax()(frames[3], history)[0].requires_grad
    with torch.no_grad(), patch.object(module, "Stages", None):
        image, _ = Relax().requires_grad_()(frames[3], history)
    assert (image - wanted).abs().sum() < 1e-4 * wanted.sum()


def test_a_history_is_saved_and_loaded(clip, device, tmp_path):
    history, frame = Relax()(clip[0].to(device))[1], clip[1].to(device)
    torch.save(history, tmp_path / "history.pt")
    loaded = torch.load(tmp_path / "history.pt", weights_only=False)
    assert torch.equal(Relax()(frame, loaded)[0], Relax()(frame, history)[0])


def test_a_forward_derivative_is_not_lost(wall, noise, device):
    light = noise().to(device)
    frame = wall(light.cpu()).to(device)
    _, change = torch.func.jvp(lambda x: Relax()(replace(frame, diffuse=x))[0], (light,), (light,))
    torch.testing.assert_close(change, Relax()(frame)[0], rtol=1e-3, atol=1e-4)


def test_what_a_kernel_would_misread_is_refused(clip, device):
    frame = clip[0].to(device)
    with pytest.raises(ArgumentError, match="history must stay float32"):
        Relax()(frame, map_tensors(torch.Tensor.double, Relax()(frame)[1]))
    with pytest.raises(ArgumentError, match=r"frame\.depth is on meta"):
        Relax()(replace(frame, depth=frame.depth.to("meta")))
    frame.normal = frame.normal[..., :8]
    with pytest.raises(ArgumentError, match=r"frame\.normal must have shape"):
        Relax()(frame)


def test_a_history_is_left_as_it_was(clip, device):
    history = Relax()(clip[0].to(device))[1]
    saved = map_tensors(torch.clone, history)
    Relax()(clip[1].to(device), history)
    assert all(map(torch.equal, tensors_of(history), tensors_of(saved)))
