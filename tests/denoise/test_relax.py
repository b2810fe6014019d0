"""What the ReLAX-like filter does to pictures."""

from dataclasses import replace
from math import cos

import pytest
import torch

from stillray.denoise import Relax
from stillray.render.display.srgb import linear_to_srgb
from stillray.render.display.tone import tone_curve
from stillray.render.frame import CHANNELS
from stillray.render.records import tensors_of

LIGHT = ("emission", "diffuse", "specular")


def psnr(image, reference):
    shown, wanted = (linear_to_srgb(tone_curve("neutral")(one)) for one in (image, reference))
    return -10 * (shown - wanted).square().mean().log10()


def scaled(frame, names, factor):
    return replace(frame, **{name: getattr(frame, name) * factor for name in names})


def with_eyes_scaled(frame, factor):
    for name in ("camera", "previous_camera"):
        to_world = getattr(frame, name).to_world.clone()
        to_world[:, :3, 3] *= factor
        frame = replace(frame, **{name: replace(getattr(frame, name), to_world=to_world)})
    return frame


def test_sixteen_frames_gain_ten_decibels_and_keep_their_energy(clip, trace_room, run):
    reference = trace_room(15, spp=128, seed=1000).color
    image, _ = run(Relax(), clip)
    assert psnr(image, reference) > psnr(clip[-1].color, reference) + 10
    assert psnr(image, reference) > psnr(Relax()(clip[-1])[0], reference) + 2
    assert psnr(image, reference) > psnr(run(Relax(passes=0), clip)[0], reference) + 2
    reflected = (image - clip[-1].emission).mean() / (reference - clip[-1].emission).mean()
    assert float(reflected) == pytest.approx(1, abs=0.03)


@pytest.mark.parametrize("count", [1, 16])
def test_sparse_light_is_not_darkened(wall, noise, run, count):
    frames = [wall(noise(64, 64, lit=0.02)) for _ in range(count)]
    image, _ = run(Relax(), frames)
    energy = image.mean() / torch.cat([frame.color for frame in frames]).mean()
    assert float(energy) == pytest.approx(1, abs=0.01)
    assert image.std() < 0.5 * image.mean()


@pytest.mark.parametrize("size", [(1, 1), (17, 31), (127, 129)])
def test_constant_lighting_comes_out_the_same_with_its_texture(wall, noise, run, size):
    color = torch.tensor([0.2, 1.0, 3.0])[:, None, None].expand(1, 3, *size)
    frame = wall(color, specular=color.flip(1), albedo=noise(*size) / 2, emission=noise(*size))
    frame.motion += 0.3
    image, _ = run(Relax(), [frame] * 3)
    torch.testing.assert_close(image, frame.emission + frame.albedo * color + 0.04 * color.flip(1))


def test_grey_stays_grey_and_nothing_is_negative(wall, noise, run):
    frames = [wall(noise(lit=0.1) - 0.1 * noise(lit=0.5), specular=noise()) for _ in range(8)]
    image, _ = run(Relax(), frames)
    assert image.min() >= 0
    torch.testing.assert_close(image, image[:, :1].expand_as(image))


@pytest.mark.parametrize("factor", [1e-3, 1e3])
def test_the_unit_of_light_does_not_matter(clip, run, factor):
    image, _ = run(Relax(), [scaled(frame, LIGHT, factor) for frame in clip[:6]])
    torch.testing.assert_close(image / factor, run(Relax(), clip[:6])[0], rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize("factor", [1e-3, 1e3])
def test_the_unit_of_length_does_not_matter(clip, run, factor):
    lengths = ("depth", "position", "previous_position", "diffuse_distance", "specular_distance")
    image, _ = run(
        Relax(), [with_eyes_scaled(scaled(f, lengths, factor), factor) for f in clip[:6]]
    )
    torch.testing.assert_close(image, run(Relax(), clip[:6])[0], rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize("damage", [torch.nan, torch.inf, -torch.inf, 1e30, 1e9])
@pytest.mark.parametrize("buffer", [name for name in CHANNELS if not name.endswith("_id")])
def test_one_damaged_value_stays_local_and_is_forgotten(wall, noise, run, buffer, damage):
    denoiser, frames = Relax(passes=2), [wall(noise(16, 56)) for _ in range(4)]
    damaged = replace(frames[1], **{buffer: getattr(frames[1], buffer).clone()})
    getattr(damaged, buffer)[0, -1, 8, 4] = damage
    first = denoiser(frames[0])[1]
    (clean, clean_history), (image, history) = denoiser(frames[1], first), denoiser(damaged, first)

    assert all(tensor.isfinite().all() for tensor in tensors_of((image, history)))
    assert torch.equal(image[..., 44:], clean[..., 44:])  # the stages reach 39 pixels in all
    later, wanted = (run(denoiser, frames[2:], one)[0] for one in (history, clean_history))
    assert (later - wanted).abs().max() < 0.25


def test_missing_samples_are_not_black(wall):
    frame, holed = wall(torch.ones(1, 3, 16, 16)), wall(torch.ones(1, 3, 16, 16))
    holed.diffuse[..., 3, 3] = -1
    image, history = Relax()(holed)
    torch.testing.assert_close(image, frame.color)
    holed.diffuse[..., 6:14, 6:14] = torch.nan
    torch.testing.assert_close(Relax()(holed, history)[0], frame.color)


@pytest.mark.parametrize(
    ("lobe", "guide", "change"),
    [
        ("diffuse", "position", [0, 0, 0.2]),
        ("diffuse", "normal", [1, 0, -1]),
        ("diffuse", "albedo", [0, -0.5, 0]),
        ("specular", "roughness", [0.4]),
    ],
)
def test_light_does_not_cross_an_edge_in_a_guide(wall, noise, lobe, guide, change):
    frame = wall(torch.zeros(1, 3, 32, 32))
    getattr(frame, lobe)[..., :16] = noise(32, 16, lit=0.2)
    assert Relax(tuned=False)(frame)[0][..., 16:].max() > 0
    getattr(frame, guide)[..., 16:] += torch.tensor(change)[:, None, None]
    assert Relax(tuned=False)(frame)[0][..., 16:].max() == 0


def test_a_shadow_that_no_guide_shows_stays_sharp(wall, noise, run):
    shadow = torch.where(torch.arange(32) < 16, 1.0, 0.1)
    image, _ = run(Relax(), [wall(shadow * (0.5 + noise() / 2)) for _ in range(12)])
    torch.testing.assert_close(image.mean(dim=(0, 1, 2)), shadow / 2, rtol=0.1, atol=0)


def test_an_uncovered_surface_starts_afresh(wall, noise, run):
    covered, bare = wall(torch.full((1, 3, 32, 32), 1.0)), wall(torch.full((1, 3, 32, 32), 1.0))
    covered.diffuse[..., 8:16] = 100
    for position in (covered.position, covered.previous_position):
        position[:, 2, :, 8:16] += 1
    image, history = run(Relax(), [covered] * 5 + [bare])
    torch.testing.assert_close(image, bare.color)
    assert history.lighting.length[0, 0, 0, 0].tolist() == [6] * 8 + [1] * 8 + [6] * 16


def test_a_light_that_is_switched_off_fades_in_eight_frames(wall, noise, run):
    lit, history = run(Relax(), [wall(noise(lit=0.5)) for _ in range(32)])
    assert history.lighting.length.mean() > 29
    dark, _ = run(Relax(), [wall(torch.zeros(1, 3, 32, 32))] * 8, history)
    assert dark.mean() < 0.1 * lit.mean()


def test_a_sliver_that_shows_for_one_frame_is_no_black_speck(wall, run):
    plain, chipped = wall(torch.ones(1, 3, 9, 9)), wall(torch.ones(1, 3, 9, 9))
    chipped.normal[0, :, 4, 4] = torch.tensor([1.0, 0.0, 0.0])
    chipped.diffuse[..., 4, 4] = 0
    image, history = run(Relax(tuned=False), [plain] * 12 + [chipped])
    assert history.lighting.length[0, 0, 0, 4, 4] == 1
    assert image.min() > 0.9 * plain.color.min()


def test_a_moving_history_keeps_black_print_out_of_the_paper(wall, run):
    frame = wall(torch.ones(1, 3, 8, 16))
    frame.albedo[..., 8:] = frame.diffuse[..., 8:] = 0
    frame.motion[:, 0] = 0.4
    torch.testing.assert_close(run(Relax(), [frame] * 4)[0], frame.albedo)


def test_tiles_with_a_margin_leave_no_seam(wall, noise, run):
    frames = [wall(noise(8, 200, lit=0.3)) for _ in range(2)]
    whole, _ = run(Relax(passes=3), frames)
    tile, _ = run(Relax(passes=3), [frame.crop(50, 0, 150, 8) for frame in frames])
    torch.testing.assert_close(tile[..., 50:], whole[..., 100:])


def test_the_pre_blur_keeps_energy_and_spares_contacts_and_clean_shadows(wall, noise):
    frame = wall(noise(48, 48, lit=0.1))
    frame.diffuse_distance[..., 24:] = 0.005
    blurred = Relax(tuned=False).stages(frame)["diffuse_pre_blurred"]
    torch.testing.assert_close(blurred.mean(), frame.diffuse.mean())
    assert blurred[..., :24].std() < 0.8 * frame.diffuse[..., :24].std()
    assert torch.equal(blurred[..., 24:], frame.diffuse[..., 24:])

    shadow = wall(torch.where(torch.arange(48) < 24, 1.0, 0.1).expand(1, 3, 48, 48))
    change = Relax(tuned=False).stages(shadow)["diffuse_pre_blurred"] - shadow.diffuse
    assert change[..., :18].abs().max() == change[..., 30:].abs().max() == 0


def test_a_lacking_hit_distance_comes_from_the_same_surface(wall):
    frame = wall(torch.ones(1, 3, 3, 4))
    frame.specular_distance[:] = torch.tensor([2.0, 0.0, 6.0, 0.0])
    frame.position[:, 2, :, 2:] += 1
    remoteness = Relax().stages(frame)["specular_remoteness"]
    torch.testing.assert_close(remoteness[0, 0, 1], torch.tensor([0.5, 0.5, 0.75, 0.75]))


def test_catmull_rom_keeps_a_sliding_pattern_sharp(wall, run):
    def stripes(index):
        frame = wall((1 + torch.sin(torch.arange(96) - 0.5 * index) / 4).expand(1, 3, 8, 96))
        frame.motion[:, 0] = -0.5
        return frame

    def contrast(**settings):
        denoiser = Relax(passes=0, tuned=False, pre_blur=False, clamp=False, **settings)
        return (
            run(denoiser, map(stripes, range(20)))[0][..., 4, 24:87].std() / stripes(0).color.std()
        )

    # At half a texel the filters pass cos(1/2) and (9 cos(1/2) - cos(3/2)) / 8 of this wave.
    for catmull_rom, gain in ((False, cos(0.5)), (True, (9 * cos(0.5) - cos(1.5)) / 8)):
        wanted = sum(gain**age for age in range(20)) / 20
        assert float(contrast(catmull_rom=catmull_rom)) == pytest.approx(wanted, rel=0.05)


def test_a_change_of_colour_is_noticed_through_grey_noise(wall, noise, run):
    tint = torch.tensor([0.2, 0.0, -0.2])[:, None, None]
    _, history = run(Relax(), [wall(2 * noise() + 1 + tint) for _ in range(30)])
    image, _ = run(Relax(), [wall(2 * noise() + 1 - tint) for _ in range(8)], history)
    assert float((image[:, 2] - image[:, 0]).mean()) == pytest.approx(0.2, rel=0.2)


def test_an_uncovered_strip_borrows_from_its_surface_further_off(wall, run):
    covered, bare = wall(torch.ones(1, 3, 32, 32)), wall(torch.ones(1, 3, 32, 32))
    covered.object_id[..., 12:19], bare.diffuse[..., 12:19] = 1, 0
    repaired, left = (
        run(Relax(passes=0, tuned=False, pre_blur=False, repair=repair), [covered] * 20 + [bare])[0]
        for repair in (True, False)
    )
    assert left[..., 15].max() == 0
    assert repaired[..., 15].min() > 0.5 * covered.color.min()


def test_anti_firefly_removes_a_lone_sample_and_keeps_a_line(wall):
    frame = wall(torch.ones(1, 3, 16, 16))
    frame.diffuse[..., 10] = 5
    wanted = frame.diffuse / 2
    frame.diffuse[..., 4, 4] = 100
    torch.testing.assert_close(Relax(passes=0, pre_blur=False, anti_firefly=True)(frame)[0], wanted)
