"""Stereo pairs, and a game's field of view."""

import math

import pytest
import torch

from stillray import ArgumentError
from stillray.datasets import cornell_box
from stillray.denoise import Accumulate, NeuralDenoiser, Relax, Svgf, TemporalResolve
from stillray.render import Camera, PathTracer, Scene
from stillray.render.records import map_tensors
from support import front_camera, quad, render

TILTED = Camera.from_matrix(
    Camera.look_at((1, 2, 3), (0, 0.5, -1), up=(0.4, 1, 0)).to_world,
    50,
    shift=(0.1, -0.05),
    pixel_aspect=1.25,
)


def screen_at(depth):
    right, up = TILTED.to_world[0, :3, :2].T * 30
    return Scene.build([quad(TILTED.eye[0] + TILTED.forward[0] * depth, right, up)])


def test_both_eyes_see_the_same_points_at_the_convergence():
    cameras = Camera.cat([TILTED.stereo(0.3, 2.5), TILTED])
    left, right, middle = render(screen_at(2.5), cameras, 0, jitter=(0, 0)).position
    assert torch.allclose(left, middle, atol=1e-4)
    assert torch.allclose(right, middle, atol=1e-4)


@pytest.mark.parametrize("depth", [1.0, 10.0])
def test_parallax_elsewhere_is_level_and_has_its_closed_form(depth):
    pair = TILTED.stereo(0.3, 2.5)
    assert torch.allclose(pair.eye[1] - pair.eye[0], TILTED.to_world[0, :3, 0] * 0.3, atol=1e-6)
    # The right eye's place of each point, minus the left's.
    x, y = render(screen_at(depth), pair[0], 0, previous_camera=pair[1]).motion[0]
    focal = 1.25 * 8 / (2 * math.tan(math.radians(25)))
    assert torch.allclose(x, torch.tensor(focal * 0.3 * (1 / 2.5 - 1 / depth)), atol=1e-4)
    assert y.abs().max() < 1e-4


def test_a_batch_gives_each_camera_s_pair_and_both_eyes_one_focus():
    cameras = Camera.look_at([(0, 0, 5), (9, 0, 5)], [(0, 0, 0), (9, 0, 0)], aperture=0.1)
    cameras.focus_distance[1] = 7
    separation = torch.tensor([1.0, 2.0], requires_grad=True)
    pairs = cameras.stereo(separation, 3)
    assert pairs.eye[:, 0].tolist() == [-0.5, 0.5, 8, 10]
    assert pairs.focus_distance.tolist() == [3, 3, 7, 7]
    assert cameras.focus_distance.tolist() == [0, 7]
    assert torch.autograd.grad(pairs.eye[1, 0], separation)[0].tolist() == [0.5, 0]


@pytest.fixture(scope="module")
def stereo_clip():
    scene, tracer = cornell_box(), PathTracer(1, compile=False)
    pairs = [Camera.look_at((0.1 * i, 1, 3), (0, 1, 0)).stereo(0.5, 2) for i in range(4)]
    view = {"width": 20, "height": 16, "jitter": (0, 0)}
    return [tracer(scene, pairs[i + 1], seed=i, previous_camera=pairs[i], **view) for i in range(3)]


@pytest.mark.parametrize(
    "make",
    [
        Relax,
        Svgf,
        Accumulate,
        NeuralDenoiser.pretrained,
        lambda: TemporalResolve(Relax(), width=20, height=16, mode="native"),
    ],
)
def test_denoising_the_pair_is_denoising_each_eye_alone(make, stereo_clip):
    def last_image(eyes):
        denoiser, history = make(), None
        for frame in stereo_clip:
            image, history = denoiser(map_tensors(lambda tensor: tensor[eyes], frame), history)
        return image

    alone = torch.cat([last_image(slice(0, 1)), last_image(slice(1, 2))])
    assert torch.allclose(last_image(slice(2)), alone, rtol=1e-3, atol=1e-5)
    assert not torch.allclose(alone[0], alone[1], atol=0.1)


@pytest.mark.parametrize(
    ("aspect", "across", "down"),
    [
        (4 / 3, 90.0, 73.74),
        (16 / 10, 100.39, 73.74),
        (16 / 9, 106.26, 73.74),
        (21 / 9, 120.51, 73.74),
        (5 / 4, 90.0, 77.32),
        (9 / 16, 90.0, 121.28),
    ],
)
def test_90_degrees_on_4_3_widens_to_other_screens(aspect, across, down):
    camera = front_camera().with_fov_4_3(90, aspect)
    width = round(720 * aspect)
    half = width / 2 / camera.intrinsics(width, 720)[0, 0]
    assert math.degrees(2 * math.atan(half)) == pytest.approx(across, abs=0.01)
    assert camera.fov_y.item() == pytest.approx(down, abs=0.01)


def test_a_screen_s_shape_counts_its_pixels():
    """Pixels twice as tall as wide make a picture of 2:1 a square screen."""
    camera = Camera.from_matrix(torch.eye(4), pixel_aspect=2).with_fov_4_3(90, 2)
    assert camera.intrinsics(200, 100)[0, 0].item() == pytest.approx(100)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda c: c.stereo(0, 1), "separation must be above 0"),
        (lambda c: c.stereo(0.1, -1), "convergence must be above 0"),
        (lambda c: c.stereo([0.1, 0.2], 1), "separation must be 1 or 1 values"),
        (lambda c: Camera.from_matrix(c.to_world, ortho_height=1).stereo(1, 1), "no parallax"),
        (lambda c: c.with_fov_4_3(180, 1), "fov_4_3 must be below 180"),
        (lambda c: c.with_fov_4_3(90, 0), "aspect must be above 0"),
    ],
)
def test_bad_arguments_are_named(call, cause):
    with pytest.raises(ArgumentError, match=cause):
        call(front_camera())
