from itertools import combinations

import pytest
import torch

from stillray import ArgumentError
from stillray.datasets import cornell_box, render_clip
from stillray.datasets.shapes import placement, quad
from stillray.render import Camera, Material, PathTracer, Scene


def clip(scene, cameras, **options):
    defaults = {"width": 8, "height": 8, "reference_spp": 2, "tracer": PathTracer(1, compile=False)}
    return render_clip(scene, cameras, **defaults | options)


def glowing_wall(left, motion=None):
    wall = quad((left, -9, 0), (20, 0, 0), (0, 20, 0), Material(emission=(1, 1, 1)))
    wall.motion = motion
    return Scene.build([wall])


def facing_wall(x):
    """One metre on the wall is one pixel in a picture 8 high."""
    return Camera.look_at((x, 0, 4), (x, 0, 0), fov_y=90)


def test_motion_counts_both_the_camera_and_the_scene():
    scene = glowing_wall(-10, motion=lambda seconds: placement((0, seconds, 0)))
    first, second = clip(scene, [facing_wall(0), facing_wall(2)], fps=2)
    assert first.noisy.motion.abs().max() < 1e-5
    assert second.noisy.motion[0, :, 4, 4].tolist() == pytest.approx([2, 0.5], abs=1e-4)


def test_a_reference_goes_through_its_frames_jitter():
    jitters = [(-0.3, 0), (0.3, 0)]
    pairs = clip(glowing_wall(0.5), [facing_wall(0)] * 2, jitter=jitters, reference_spp=16)
    at_edge = [(pair.noisy.color[0, 0, 4, 4], pair.reference[0, 0, 4, 4]) for pair in pairs]
    assert at_edge == [(0, 0), (1, 1)]


def test_no_two_renders_share_their_noise_and_a_seed_repeats():
    scene = cornell_box()

    def renders(seed):
        pairs = clip(scene, scene.cameras * 2, seed=seed, repeats=2)
        return torch.cat([torch.cat([pair.noisy.color, pair.reference_halves]) for pair in pairs])

    first = renders(0)
    assert torch.equal(first, renders(0))
    assert not any(torch.allclose(a, b) for a, b in combinations([*first, *renders(1)], 2))


def test_frames_are_traced_on_demand_and_only_chosen_ones_get_a_reference():
    scene, traced = cornell_box(), []
    pairs = clip(scene, scene.cameras * 3, reference_frames=[1], progress=traced.append)
    assert not traced
    assert next(pairs).reference is None
    pair = next(pairs)
    assert torch.allclose(2 * pair.reference[0], pair.reference_halves.sum(0))
    assert sum(traced) == 64 * (1 + 1 + 2)


@pytest.mark.parametrize(
    "bad", [{"reference_spp": 3}, {"reference_frames": [1]}, {"fps": 0}, {"seed": -1}, {"width": 0}]
)
def test_bad_arguments_are_named_before_the_first_frame(bad):
    with pytest.raises(ArgumentError, match=next(iter(bad))):
        clip(glowing_wall(0), [facing_wall(0)], **bad)


def test_a_reference_of_another_size_is_averaged_over_its_pixels():
    options = {"jitter": (0.3, 0), "output_size": (16, 16), "reference_spp": 64}
    (pair,) = clip(glowing_wall(0.125), [facing_wall(0)], **options)
    assert pair.noisy.color.shape[2:] == (8, 8)
    assert pair.reference[0, 0, 8, 7:10].tolist() == pytest.approx([0, 0.75, 1])


def test_such_a_reference_reads_textures_at_full_size():
    stripes = Material(base_color=(1, 1, 1), unlit=True, textures={"base_color": "stripes"})
    texture = (torch.arange(64) // 16 % 2).float().expand(3, 64, 64)
    scene = Scene.build(
        [quad((-4, -4, 0), (8, 0, 0), (0, 8, 0), stripes)], textures={"stripes": texture}
    )
    blurring = PathTracer(0, compile=False, mip_bias=4)
    (pair,) = clip(scene, [facing_wall(0)], output_size=(8, 8), tracer=blurring)
    assert pair.noisy.color.std() < 0.01
    assert pair.reference.std() > 0.45
