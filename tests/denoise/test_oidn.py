import sys
from dataclasses import replace

import pytest
import torch

from stillray import ArgumentError, BackendError
from stillray.denoise import Oidn
from stillray.experiments.metrics import energy, psnr


@pytest.fixture
def pyoidn():
    return pytest.importorskip("pyoidn")


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyoidn", None)
    with pytest.raises(BackendError, match=r"\[oidn\]"):
        Oidn()


@pytest.mark.parametrize("bad", [{"quality": "best"}, {"clean_aux": "yes"}, {"frames": 0}])
def test_a_bad_option_is_named(bad):
    with pytest.raises(ArgumentError, match=next(iter(bad))):
        Oidn(**bad)


@pytest.mark.parametrize("options", [{}, {"quality": "fast"}, {"clean_aux": True}])
def test_it_is_the_library_on_hdr_colour_with_both_guides(options, pyoidn, clip):
    frame = clip[3].crop(20, 10, 31, 17)
    images = frame.color, (frame.albedo + frame.specular_albedo).clamp(max=1), frame.normal
    arrays = [image[0].numpy().transpose(1, 2, 0) for image in images]
    expected = pyoidn.denoise(*arrays, hdr=True, **{"quality": "high"} | options)
    image, _ = Oidn(**options)(replace(frame, color=frame.color.clone().requires_grad_()))
    assert not image.requires_grad
    torch.testing.assert_close(image[0].permute(1, 2, 0), torch.tensor(expected))


@pytest.mark.parametrize("frames", [1, 4])
def test_an_empty_batch_gives_an_empty_image(pyoidn, wall, run, frames):
    assert run(Oidn(frames=frames), [wall(torch.ones(0, 3, 4, 5))] * 2)[0].shape == (0, 3, 4, 5)


def test_it_cleans_a_moving_room_and_more_so_after_accumulation(
    pyoidn, clip, trace_room, run, device
):
    reference, frames = trace_room(15, spp=64, seed=99).color, [one.to(device) for one in clip[-6:]]
    alone, after = Oidn()(frames[-1])[0], run(Oidn(frames=8), frames)[0]
    assert alone.device == after.device == frames[0].color.device
    assert psnr(clip[-1].color, reference) + 6 < psnr(alone, reference) < psnr(after, reference) - 1
    assert float(energy(after, reference)) == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("size", [(1, 1), (17, 31), (127, 129)])
def test_any_size_works_though_the_network_errs_in_the_corners(size, pyoidn, wall, run):
    frame = wall(torch.full((1, 3, *size), 0.8))
    image, _ = run(Oidn(frames=8, quality="fast"), [frame] * 2)
    assert image.shape == frame.color.shape
    assert ((image > 0) & (image < 1)).all()
    inner = (..., slice(4, -4), slice(4, -4))
    torch.testing.assert_close(image[inner], frame.color[inner], rtol=0.05, atol=0)


def test_the_accumulated_lighting_follows_the_motion(pyoidn, wall, noise, run):
    samples = [noise(4, 8) for _ in range(3)]
    frames = [wall(lighting) for lighting in samples]
    for frame in frames:
        frame.motion[:, 0] = 1
    _, history = run(Oidn(frames=8), frames)
    expected = (samples[0][..., 2:] + samples[1][..., 1:-1] + samples[2][..., :-2]) / 3
    torch.testing.assert_close(history.lighting[:, 0, ..., :-2], expected)
    assert history.frames[0, 0, 0].tolist() == [3] * 6 + [2, 1]
    assert run(Oidn(frames=2), frames)[1].frames.max() == 2


def test_a_failure_of_the_library_names_the_device(pyoidn, wall, noise, monkeypatch):
    def fail(*_, **__):
        raise RuntimeError("unsupported hardware")

    monkeypatch.setattr(pyoidn, "denoise", fail)
    with pytest.raises(BackendError, match="on cpu: unsupported hardware"):
        Oidn()(wall(noise(4, 4)))
