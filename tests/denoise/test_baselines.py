"""What holds for every baseline."""

from dataclasses import replace

import pytest
import torch
from torch.utils.data import default_collate

from stillray import ArgumentError
from stillray.denoise import Accumulate, Oidn, Svgf
from stillray.render import Frame

EXACT = pytest.mark.parametrize("denoiser", ["svgf", "accumulate"], indirect=True)
TEMPORAL = pytest.mark.parametrize(
    "denoiser", ["svgf", "accumulate", "oidn_accumulated"], indirect=True
)


@pytest.fixture(params=["svgf", "accumulate", "oidn", "oidn_accumulated"])
def denoiser(request):
    if request.param.startswith("oidn"):
        pytest.importorskip("pyoidn")
        return Oidn(frames=1 if request.param == "oidn" else 8, quality="fast")
    return Svgf() if request.param == "svgf" else Accumulate()


@EXACT
@pytest.mark.parametrize("size", [(1, 1), (17, 31), (127, 129)])
def test_a_constant_is_kept_at_any_size(denoiser, size, wall, run, device):
    frame = wall(torch.full((1, 3, *size), 0.8)).to(device)
    image, _ = run(denoiser, [frame] * 2)
    torch.testing.assert_close(image, frame.color, rtol=1e-5, atol=0)


@EXACT
def test_grey_stays_grey(denoiser, wall, noise, run):
    image, _ = run(denoiser, [wall(noise(12, 12, lit=0.2)) for _ in range(3)])
    torch.testing.assert_close(image, image[:, :1].expand_as(image))


@pytest.mark.parametrize("damage", [torch.nan, torch.inf, 1e30, -5.0])
def test_damage_in_every_buffer_stays_near_and_is_forgotten(denoiser, damage, wall, run):
    frame, damaged = (wall(torch.ones(1, 3, 16, 64)) for _ in range(2))
    for buffer in damaged.buffers().values():
        if buffer.is_floating_point():
            buffer[..., 8, 4] = damage
    clean, history = denoiser(frame)
    image, history = denoiser(damaged, history)
    assert ((image >= 0) & (image < 1)).all()
    torch.testing.assert_close(image[..., 32:], clean[..., 32:], rtol=0.01, atol=0)
    torch.testing.assert_close(denoiser(frame, history)[0], clean, rtol=0.01, atol=0)


@pytest.mark.parametrize("factor", [1e-3, 1e3])
def test_exposure_and_units_do_not_matter(denoiser, factor, clip, run):
    frames = [frame.crop(8, 12, 32, 24) for frame in clip[:3]]
    names = ["color", "emission", "diffuse", "specular", "depth", "position", "previous_position"]
    scaled = [replace(one, **{n: getattr(one, n) * factor for n in names}) for one in frames]
    expected = run(denoiser, frames)[0]
    tolerance = 0.02 if isinstance(denoiser, Oidn) else 1e-3  # it may work in half precision
    torch.testing.assert_close(
        run(denoiser, scaled)[0] / factor, expected, rtol=tolerance, atol=1e-4
    )


def test_views_are_apart_and_one_can_start_afresh(denoiser, wall, noise, run):
    first, second = wall(noise(8, 8)), wall(noise(8, 8))
    _, history = denoiser(default_collate([first, first]))
    image, _ = denoiser(default_collate([second, second]), history.detach().to("cpu").reset(1))
    torch.testing.assert_close(image[:1], run(denoiser, [first, second])[0])
    torch.testing.assert_close(image[1:], denoiser(second)[0])


def test_neither_the_frame_nor_the_image_is_shared_with_a_history(denoiser, wall, noise):
    first, second = wall(noise(8, 8)), wall(noise(8, 8))
    image, history = denoiser(first)
    expected = denoiser(second, history)[0]
    for tensor in (image, *first.buffers().values()):
        tensor.fill_(7)
    torch.testing.assert_close(denoiser(second, history)[0], expected)


def test_colour_albedo_and_normal_are_enough(denoiser, wall, noise, run):
    walls = [wall(noise(16, 16)) for _ in range(6)]
    frames = [Frame(color=one.color, albedo=one.albedo, normal=one.normal) for one in walls]
    error = (run(denoiser, frames)[0] - 0.5).abs().mean()
    assert error < 0.5 * (frames[-1].color - 0.5).abs().mean()


@TEMPORAL
def test_a_wrong_frame_or_history_is_named(denoiser, wall, noise):
    frame = wall(noise(4, 4))
    with pytest.raises(ArgumentError, match="must be a Frame"):
        denoiser(frame.color)
    with pytest.raises(ArgumentError, match="history must be"):
        denoiser(frame, frame)
    with pytest.raises(ArgumentError, match="history is 1 x 4x4"):
        denoiser(wall(noise(4, 5)), denoiser(frame)[1])
