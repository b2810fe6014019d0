"""The fog filter, inside the denoisers that use it, and the frame's sign of clear air."""

from dataclasses import replace

import pytest
import torch
from torch.utils.data import default_collate

from stillray.datasets.augmentation import with_only
from stillray.datasets.compact import compacted
from stillray.datasets.stored.clip_files import encode_clip, read_clip
from stillray.denoise import NeuralDenoiser, Relax, Svgf
from stillray.denoise.fog.apart import filter_fog
from stillray.denoise.fog.temporal import HistoryWithFog
from stillray.errors import ArgumentError
from stillray.render import Frame
from stillray.render.completion import completed

DENOISERS = {"relax": Relax, "svgf": Svgf, "neural": NeuralDenoiser.pretrained}


@pytest.fixture(params=DENOISERS)
def denoiser(request):
    return DENOISERS[request.param]()


@pytest.fixture
def foggy(wall):
    """Makes a frame of the wall, lit to 0.5, behind fog of some light."""

    def make(inscatter, glow=0.0, **changes):
        emission = inscatter + glow
        lit = torch.ones_like(inscatter)
        return wall(lit, inscatter=inscatter, emission=emission, color=emission + 0.5, **changes)

    return make


def alone(frame, history=None):
    """The fog filter as a denoiser."""
    fog, kept = filter_fog(frame, history)
    return fog, HistoryWithFog(fog=kept)


def shafts(width=32, shift=0):
    """Upright bars of light, 4 pixels wide and 8 apart."""
    bright = (torch.arange(width) + shift) % 8 < 4
    return (0.1 + 0.9 * bright).expand(1, 3, 32, width)


def rms(image):
    return image.square().mean().sqrt()


def test_noise_falls_and_energy_stays(denoiser, foggy, noise, run):
    frames = [foggy(noise()) for _ in range(4)]
    first, last = run(denoiser, frames[:1])[0] - 0.5, run(denoiser, frames)[0] - 0.5
    assert rms(last - 1) < rms(first - 1) < rms(frames[0].inscatter - 1) / 5
    assert first.mean() == pytest.approx(frames[0].inscatter.mean().item(), rel=1e-4)


def test_fog_goes_over_the_picture_and_lamps_stay_sharp(denoiser, foggy, wall, noise):
    glow, fog = 9 * noise(17, 31, lit=0.1), noise(17, 31)
    clear = denoiser(wall(torch.ones_like(fog), emission=glow))[0]
    torch.testing.assert_close(denoiser(foggy(fog, glow))[0], clear + alone(foggy(fog))[0])


def test_clear_air_skips_the_filter_and_gives_the_same_bits(denoiser, wall, noise, run):
    frames = [wall(noise(8, 8), emission=noise(8, 8)) for _ in range(2)]
    image, history = run(denoiser, frames)
    same, other = run(denoiser, [replace(frame, clear_air=False) for frame in frames])
    assert history.fog is None
    assert other.fog is not None
    assert torch.equal(image, same)


def test_fog_may_come_and_go_and_its_history_resets(denoiser, foggy, wall, noise, run):
    frames = [foggy(torch.cat([noise(8, 8), noise(8, 8)])) for _ in range(3)]
    clear = wall(torch.ones(2, 3, 8, 8))
    history = run(denoiser, [frames[0], clear, frames[1]])[1]
    assert history.fog.length.max() == 1
    history = denoiser(frames[2], history.detach().to("cpu").reset([0]))[1]
    assert torch.equal(history.fog.mean[0], frames[2].inscatter[0])
    assert history.fog.length[1].mean() > 1.8


def test_it_goes_around_the_kernels_too(kernels, device, foggy, noise, run):
    frames = [foggy(noise(8, 8)).to(device) for _ in range(2)]
    twin, tensors = Relax(), Relax(kernels=False)
    torch.testing.assert_close(run(twin, frames)[0], run(tensors, frames)[0], rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("size", [(1, 1), (1, 5), (17, 31)])
def test_a_constant_stays(size, foggy, run):
    fog = torch.tensor([0.2, 0.4, 0.8]).view(1, 3, 1, 1).repeat(1, 1, *size)
    torch.testing.assert_close(run(alone, [foggy(fog)] * 3)[0], fog)


def test_fog_without_noise_passes_at_once_however_it_changes(foggy, run):
    ramp = torch.linspace(0, 1, 32)[:, None]
    frames = [foggy(shafts(shift=shift) + ramp) for shift in (0, 0, 0, 4)]
    torch.testing.assert_close(run(alone, frames)[0], frames[-1].inscatter, rtol=0, atol=0.02)


@pytest.mark.parametrize("lit", [1.0, 0.1])
def test_energy_stays_over_frames_even_of_sparse_light(lit, foggy, noise, run):
    frames = [foggy(noise(48, 48, lit)) for _ in range(16)]
    given = torch.stack([frame.inscatter for frame in frames]).mean()
    assert run(alone, frames)[0].mean() == pytest.approx(given.item(), rel=0.02)


def test_shafts_keep_their_edges(foggy, noise, run):
    frames = [foggy(shafts() * noise()) for _ in range(16)]
    image = run(alone, frames)[0]
    assert (image - shafts()).mean(dim=2).abs().max() < 0.1
    assert rms(image - shafts()) < rms(frames[0].inscatter - shafts()) / 8


def test_fog_does_not_cross_from_the_sky_to_a_near_thing(foggy, noise):
    near = (torch.arange(32) < 16).expand(1, 1, 32, 32)
    image = alone(foggy(noise(lit=0.2) * ~near, depth=2.0 * near))[0]
    assert not image[..., :16].any()


@pytest.mark.parametrize(("before", "after"), [(1.0, 0.0), (0.0, 1.0), (1.0, 0.3)])
def test_a_flickering_light_is_followed_at_once(before, after, foggy, noise, run):
    frames = [foggy(noise() * before) for _ in range(16)] + [foggy(noise() * after)]
    assert run(alone, frames)[0].mean() == pytest.approx(after, abs=0.05)


def test_the_history_follows_the_motion(foggy, noise, run):
    motion = torch.tensor([1.0, 0.0]).view(1, 2, 1, 1).expand(1, 2, 32, 32)
    frames = [foggy(shafts(shift=shift) * noise(), motion=motion) for shift in range(8)]
    assert run(alone, frames)[1].fog.length[..., :24].mean() > 7


@pytest.mark.parametrize("damage", [float("nan"), float("inf"), 1e30, 1e11, -1.0])
def test_one_damaged_sample_stays_local(damage, foggy, noise, run):
    fogs = [noise() for _ in range(3)]
    sound = run(Relax(), map(foggy, fogs))[0]
    fogs[1][0, 1, 9, 9] = damage
    torch.testing.assert_close(run(Relax(), map(foggy, fogs))[0], sound, rtol=0, atol=0.1)


def test_it_scales_with_light_and_units(foggy, noise, run):
    frames = [foggy(shafts() * noise(), depth=1 + noise()[:, :1] / 9) for _ in range(3)]
    scaled = [replace(f, inscatter=f.inscatter * 1024, depth=f.depth * 1024) for f in frames]
    torch.testing.assert_close(run(alone, scaled)[0], run(alone, frames)[0] * 1024)


def test_gradients_match_finite_differences_and_are_finite_in_the_dark(foggy, noise, run):
    fogs, way, weights = (torch.cat([noise(9, 9), noise(9, 9)]) + 0.1 for _ in range(3))

    def loss(fogs):
        return (run(alone, [foggy(fog[None]) for fog in fogs])[0] * weights[:1]).double().sum()

    slope = (torch.autograd.grad(loss(fogs.requires_grad_()), fogs)[0] * way).sum()
    difference = (loss(fogs + 1e-3 * way) - loss(fogs - 1e-3 * way)) / 2e-3
    assert slope.item() == pytest.approx(difference.item(), rel=2e-3)
    dark = torch.zeros_like(fogs, requires_grad=True)
    assert torch.autograd.grad(loss(dark), dark)[0].isfinite().all()


def test_relax_shows_the_fog_among_its_stages(foggy, noise):
    frame = foggy(noise(8, 8))
    assert torch.equal(Relax().stages(frame)["fog"], alone(frame)[0])


def test_the_sign_of_clear_air_follows_a_frame(foggy, wall, noise):
    clear, misty = wall(noise(4, 4), spp=1), foggy(noise(4, 4), spp=1)
    for frame in (clear, misty):
        changed = frame.to("cpu").detach().crop(0, 0, 2, 2).flip("y")
        assert changed.clear_air == completed(frame).clear_air == (frame is clear)
    for join in (Frame.merge, default_collate):
        assert join([clear, clear]).clear_air
        assert not join([clear, misty]).clear_air
    assert with_only(misty, ["normal"]).clear_air
    with pytest.raises(ArgumentError, match="clear_air"):
        replace(clear, clear_air="yes")


def test_stored_clips_know_whether_they_have_fog(foggy, noise, tmp_path):
    for level in (0, 1):
        clip = compacted([foggy(level * noise(4, 4))], torch.ones(1, 2, 3, 4, 4))
        (path := tmp_path / f"{level}.safetensors").write_bytes(encode_clip(clip, "one"))
        assert read_clip(path, "one").take().noisy.clear_air == clip.clear_air == (not level)


def test_another_renderers_inscatter_is_filtered_without_an_emission(noise):
    fog = noise()
    frame = Frame.from_buffers(fog + 0.5, inscatter=fog, check=False)
    torch.testing.assert_close(completed(frame).emission, fog)
    torch.testing.assert_close(Relax()(frame)[0], 0.5 + alone(completed(frame))[0])
