"""Stand-ins for lacking buffers, held to what the tracer gives for the same view."""

from dataclasses import replace
from functools import partial
from itertools import combinations

import pytest
import torch

from stillray import ArgumentError
from stillray.datasets.shapes import box, quad
from stillray.denoise import Relax, reproject
from stillray.render import Camera, Frame, Material, PathTracer, Scene
from stillray.render.completion import completed
from stillray.render.foreign.ego_motion import previous_depth
from stillray.render.frame import CHANNELS

LIGHT = ["emission", "diffuse", "specular", "albedo", "specular_albedo"]
SIDES = [((18, 0, 0), (0, 2, 0)), ((0, 0, 9), (18, 0, 0))]
GEOMETRY = [
    "",
    "normal",
    "object_id",
    "depth motion",
    "first_depth normal",
    "position",
    "depth camera",
    "depth camera previous_camera",
    "position motion camera previous_camera",
    "previous_position motion camera",
]


def only(frame, names):
    return Frame(color=frame.color, **{name: getattr(frame, name) for name in names.split()})


def total(frame):
    return frame.emission + frame.albedo * frame.diffuse + frame.specular_albedo * frame.specular


def error(image, reference):
    return ((image - reference).square() / (reference.square() + 0.01)).mean()


def test_a_whole_frame_is_returned_as_it_is(clip):
    assert completed(clip[0]) is clip[0]


@pytest.mark.parametrize("count", range(6))
def test_the_parts_add_up_to_the_colour_whichever_are_given(clip, count):
    for names in combinations(LIGHT, count):
        frame = completed(only(clip[1], " ".join([*names, "normal"])))
        assert frame.buffers().keys() == CHANNELS.keys()
        torch.testing.assert_close(total(frame), frame.color, atol=1e-5, rtol=1e-5)
        assert min(frame.diffuse.min(), frame.specular.min()) >= 0, names


@pytest.mark.parametrize("names", GEOMETRY)
def test_it_never_reads_a_value_and_stays_on_the_device(clip, names):
    frame = completed(only(clip[1], f"albedo {names}").to("meta"))
    assert {one.device.type for one in frame.buffers().values()} == {"meta"}


@pytest.mark.parametrize("names", GEOMETRY)
@pytest.mark.parametrize("size", [(1, 1), (1, 5), (31, 17)])
def test_any_size_gives_finite_buffers_and_gradients(clip, names, size, device):
    frame = only(clip[1], f"albedo {names}").crop(20, 0, *size).to(device)
    leaves = {k: v.clone().requires_grad_() for k, v in frame.buffers().items() if "_id" not in k}
    whole = completed(replace(frame, **leaves))
    sum(one.float().sum() for one in whole.buffers().values()).backward()
    assert all(one.isfinite().all() for one in whole.buffers().values())
    assert all(one.grad.isfinite().all() for one in leaves.values() if one.grad is not None)
    assert leaves["color"].grad.min() > 1


@pytest.mark.parametrize("ortho_height", [0.0, 3.0])
def test_depth_and_cameras_give_the_tracers_positions_and_motion(trace_room, ortho_height):
    traced = trace_room(3, ortho_height, jitter=(0.3, -0.2))
    frame = completed(only(traced, "depth camera previous_camera jitter"))
    still = (traced.position == traced.previous_position).all(dim=1, keepdim=True)
    torch.testing.assert_close(frame.position, traced.position, atol=1e-4, rtol=0)
    torch.testing.assert_close(frame.motion * still, traced.motion * still, atol=1e-3, rtol=0)
    assert ((frame.normal - traced.normal).norm(dim=1) < 0.05).float().mean() > 0.9

    frame = completed(only(traced, "position motion camera previous_camera jitter"))
    torch.testing.assert_close(frame.depth, traced.depth, atol=1e-4, rtol=0)
    step, miss = (
        (one - traced.previous_position).norm(dim=1, keepdim=True)
        for one in (frame.position, frame.previous_position)
    )
    assert miss[still].max() < 1e-4
    assert miss[~still].max() < step[~still].min() / 2  # all but its part along the ray


def test_a_camera_of_the_wrong_length_is_named(clip):
    with pytest.raises(ArgumentError, match="camera must have 1 or 1 views, not 2"):
        completed(replace(only(clip[0], "depth"), camera=Camera.cat([clip[0].camera] * 2)))


@pytest.fixture(scope="module")
def dolly():
    """Two frames of a box and a floor, between which the camera turns and comes 0.3 m nearer."""
    grey = Material(base_color=(0.5, 0.5, 0.5))
    wall, floor = (quad((-9, 0, -2), *sides, grey) for sides in SIDES)
    scene = Scene.build([wall, floor, box((-0.5, 0, 0), (0.3, 0.8, 0.6), grey)])
    poses = [((0, 1, 2.5), (0, 0.8, -1)), ((0.05, 1, 2.2), (0.1, 0.8, -1))]
    cameras = [Camera.look_at(eye, target, fov_y=60.0) for eye, target in poses]
    trace = partial(PathTracer(bounces=0, compile=False), width=64, height=48, spp=1, jitter=(0, 0))
    return [trace(scene, camera, previous_camera=cameras[0]) for camera in cameras]


@pytest.mark.parametrize(
    "names", ["motion", "depth motion", "position motion", "depth camera previous_camera"]
)
def test_history_survives_a_moving_camera(dolly, names):
    def coverage(before, now):
        return reproject(before.color, before, now)[1].mean()

    stood_in = (completed(only(frame, f"normal {names}")) for frame in dolly)
    assert coverage(*stood_in) > 0.97 * coverage(*dolly) > 0.8


def test_the_last_depth_is_found_from_motion_without_knowing_the_lens(dolly):
    frame = dolly[1]
    y, x = torch.meshgrid(torch.arange(48) - 23.5, torch.arange(64) - 31.5, indexing="ij")
    now = torch.stack([x, y])[None]
    motion = frame.motion.clone()
    motion[..., 10:20, 10:20] += 3  # an object that moves by itself
    before = frame.previous_camera
    truth = ((frame.position - before.eye[..., None, None]) * before.forward[..., None, None]).sum(
        1
    )
    found = previous_depth(now / 100, (now + motion) / 100, frame.depth)[:, 0]
    surface = frame.depth[:, 0] > 0
    assert (frame.depth[:, 0] / truth - 1)[surface].abs().mean() > 0.05
    assert (found / truth - 1)[surface].abs().max() < 0.01


def test_colour_albedo_and_normal_do_nearly_as_well_as_every_buffer(clip, trace_room):
    reference = trace_room(0, spp=128, seed=99).color
    whole, few, bare = (
        error(Relax()(frame)[0], reference)
        for frame in (clip[0], only(clip[0], "albedo normal"), only(clip[0], ""))
    )
    assert few < 1.5 * whole
    assert few < bare
    assert few < error(clip[0].color, reference) / 10


@pytest.mark.parametrize("lamp_albedo", [0.0, 0.5])
def test_a_lamp_and_the_sky_neither_change_nor_spread(noise, lamp_albedo):
    color, albedo = noise() / 2, torch.full((1, 3, 32, 32), 0.5)
    normal = torch.zeros_like(albedo)
    normal[:, 2, 8:] = 1
    color[..., :8, :] *= 10
    lamp = (..., slice(16, 20), slice(12, 20))
    color[lamp], albedo[lamp] = 500.0, lamp_albedo
    image = Relax()(Frame(color=color, albedo=albedo, normal=normal))[0]
    torch.testing.assert_close(image[..., :8, :], color[..., :8, :])
    torch.testing.assert_close(image[lamp], color[lamp])
    image[lamp] = 0.5
    assert image[..., 8:, :].max() < 0.8


def test_light_that_no_albedo_explains_is_filtered_apart(noise):
    albedo = torch.zeros(1, 3, 32, 32)
    albedo[:, 0, :, :16] = 0.8
    color = noise() * (albedo + 0.1)
    image = Relax()(Frame(color=color, albedo=albedo))[0]
    assert (image / (albedo + 0.1) - 1).abs().mean() < 0.1


@pytest.mark.parametrize("name", ["color", "albedo", "normal", "depth", "motion"])
@pytest.mark.parametrize("damage", [torch.nan, torch.inf, 1e30])
def test_a_damaged_value_stays_local(clip, run, name, damage):
    frames = [only(frame, "albedo normal depth motion") for frame in clip[:2]]
    clean = run(Relax(passes=2), frames)[0]
    buffer = getattr(frames[1], name).clone()
    buffer[..., 40, 8] = damage
    image = run(Relax(passes=2), [frames[0], replace(frames[1], **{name: buffer})])[0]
    assert image.isfinite().all()
    torch.testing.assert_close(image[..., 40:], clean[..., 40:], atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("name", ["color", "depth", "position"])
def test_units_and_exposure_do_not_matter(clip, run, name):
    frames = [
        only(frame, f"albedo normal motion {name}".replace("color", "")) for frame in clip[:2]
    ]
    scaled = [replace(frame, **{name: getattr(frame, name) * 1024}) for frame in frames]
    image = run(Relax(), scaled)[0] / (1024 if name == "color" else 1)
    torch.testing.assert_close(image, run(Relax(), frames)[0], atol=1e-3, rtol=1e-3)
