from dataclasses import replace

import pytest
import torch
from torch.nn.functional import grid_sample

from stillray import ArgumentError
from stillray.denoise import Surfaces, reproject


def test_it_is_torchs_bilinear_lookup_on_one_surface(wall, noise):
    image, still = torch.cat([noise(12, 20), noise(12, 20)[:, :2]], dim=1), wall(noise(12, 20))
    motion = 3 * torch.cat([noise(12, 20)[:, :1], noise(12, 20)[:, :1]], dim=1) - 3
    centers = torch.stack(torch.meshgrid(torch.arange(20), torch.arange(12), indexing="xy")) + 0.5
    grid = (centers + motion).permute(0, 2, 3, 1) / torch.tensor([10, 6]) - 1

    moved, coverage = reproject(image, still, replace(still, motion=motion))

    inside = grid_sample(torch.ones_like(coverage), grid, align_corners=False)
    assert 0.05 < (inside == 0).float().mean() < 0.5
    torch.testing.assert_close(coverage, inside, atol=1e-3, rtol=0)
    expected = grid_sample(image, grid, align_corners=False)
    torch.testing.assert_close(moved * coverage, expected, atol=2e-3, rtol=0)


def test_positions_land_on_previous_positions_under_jitter(trace_room):
    before, now = trace_room(4, jitter=(0.4, -0.3)), trace_room(5, jitter=(-0.35, 0.25))

    def error_in_pixels(before, now):
        moved, coverage = reproject(before.position, before, now)
        whole = (coverage > 0.999) & (now.object_id >= 0)
        assert whole.float().mean() > 0.6
        focal = now.camera.intrinsics(64, 48)[0, 1]
        error = (moved - now.previous_position).norm(dim=1, keepdim=True) / now.depth * focal
        return error[whole].quantile(0.9)

    assert error_in_pixels(before, now) < 0.1
    assert error_in_pixels(replace(before, jitter=None), now) > 0.4
    assert error_in_pixels(before, replace(now, jitter=-now.jitter)) > 0.4


def test_frames_without_jitter_keep_most_of_their_history(trace_room):
    before, now = trace_room(4, jitter=None), trace_room(5, jitter=None)
    _, coverage = reproject(before.color, before, now)
    assert (coverage > 0).float().mean() > 0.95


def test_the_sky_matches_the_sky(clip):
    sky = clip[5].object_id < 0
    moved, coverage = reproject(clip[4].emission, clip[4], clip[5])
    assert (coverage[sky] > 0).float().mean() > 0.9
    torch.testing.assert_close(moved * sky, clip[5].emission * (coverage > 0))


@pytest.mark.parametrize(
    ("buffer", "change"),
    [("object_id", [1]), ("position", [0, 0, 0.1]), ("normal", [1, 0, -1]), ("normal", [0, 0, -2])],
)
def test_each_texel_of_another_surface_is_dropped(wall, buffer, change):
    before = wall(torch.ones(1, 3, 4, 8))
    now = wall(torch.ones(1, 3, 4, 8))
    now.motion[:, 0] = 0.25
    getattr(before, buffer)[..., 4:] += torch.tensor(change)[:, None, None]
    image = torch.tensor([1.0] * 4 + [torch.nan] * 4).expand(1, 1, 4, 8)

    moved, coverage = reproject(image, Surfaces.of(before), now)

    assert coverage[0, 0].tolist() == [[1, 1, 1, 0.75, 0, 0, 0, 0]] * 4
    torch.testing.assert_close(moved, (coverage > 0).float())


def test_a_surface_that_moved_along_its_normal_is_kept(wall, noise):
    before = wall(noise())
    now = replace(before, position=before.position + before.normal, depth=before.depth - 1)
    assert torch.equal(reproject(before.diffuse, before, now)[0], before.diffuse)


def test_bad_arguments_are_named(wall, noise):
    frame = wall(noise())
    with pytest.raises(ArgumentError, match="image must have shape"):
        reproject(noise(8, 8), frame, frame)
    with pytest.raises(ArgumentError, match="image is on meta"):
        reproject(noise().to("meta"), frame, frame)
    with pytest.raises(ArgumentError, match="previous is 1 x 8x8"):
        reproject(noise(), wall(noise(8, 8)), frame)
    with pytest.raises(ArgumentError, match=r"previous lacks .*: position"):
        reproject(noise(), replace(frame, position=None), frame)
    with pytest.raises(ArgumentError, match=r"frame lacks .*: motion"):
        reproject(noise(), frame, replace(frame, motion=None))
