"""`Frame.from_buffers`, and its checks of another renderer's noise and motion."""

from dataclasses import replace
from functools import partial
from itertools import pairwise, product

import numpy as np
import pytest
import torch
from torch.nn.functional import conv2d, normalize

from stillray import ArgumentError, StillrayWarning
from stillray.denoise import Relax, reproject
from stillray.render import Frame, check_motion
from stillray.render.completion import completed

unchecked = partial(Frame.from_buffers, check=False)
GUIDES = ("color", "albedo", "normal", "depth")
TENT, GAUSSIAN, WIDE = [1, 4, 1], [1, 3, 1], [1, 4, 6, 4, 1]


def pick(frame, names=GUIDES):
    return {name: getattr(frame, name) for name in names}


def filtered(image, taps):
    row = torch.tensor(taps) / sum(taps)
    return conv2d(image, (row[:, None] * row).expand(3, 1, -1, -1), padding="same", groups=3)


def test_every_layout_gives_the_same_frame(clip):
    buffers = pick(clip[0])
    last = {name: one[0].permute(1, 2, 0).double().numpy() for name, one in buffers.items()}
    last |= {"color": np.dstack([last["color"], last["depth"]]), "depth": last["depth"][..., 0]}
    for frame in (
        Frame.from_buffers(**buffers),
        Frame.from_buffers(**{name: one[0] for name, one in buffers.items()}),
        Frame.from_buffers(**last, channels_last=True),
        Frame.from_buffers(**{name: one[None] for name, one in last.items()}, channels_last=True),
    ):
        torch.testing.assert_close(frame.buffers(), buffers)


def test_the_tracers_own_buffers_pass_unchanged(clip):
    torch.testing.assert_close(Frame.from_buffers(**clip[1].buffers()).buffers(), clip[1].buffers())


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"color": torch.ones(8, 9, 3)}, "channels_last=True"),
        ({"color": None}, "color must be numbers"),
        ({"color": torch.ones(3, 0, 9)}, "color must be"),
        ({"albedo": torch.ones(3, 9, 8)}, "albedo is 1 x 8x9, but color is 1 x 9x8"),
        ({"albedo": np.ones((3, 8, 9), np.uint8)}, "albedo must hold linear floats"),
        ({"normals": torch.ones(3, 8, 9)}, "not 'normals'"),
        ({"motion_axes": "xy"}, "motion_axes must be one of"),
        ({"camera": "front"}, "camera must be a Camera"),
        ({"previous": Frame(color=torch.ones(1, 3, 2, 2))}, "the previous frame is"),
    ],
)
def test_bad_arguments_are_named(arguments, cause):
    with pytest.raises(ArgumentError, match=cause):
        unchecked(**{"color": torch.ones(3, 8, 9)} | arguments)


def test_albedo_is_clamped_and_its_lobe_keeps_the_product():
    albedo = torch.tensor([-0.1, 0.5, 4.0]).view(3, 1, 1)
    frame = unchecked(albedo, albedo=albedo, diffuse=torch.ones(3, 1, 1))
    assert frame.albedo.flatten().tolist() == pytest.approx([1e-3, 0.5, 1])
    assert (frame.albedo * frame.diffuse).flatten().tolist() == pytest.approx([0, 0.5, 4])


@pytest.mark.parametrize(
    "store",
    [
        lambda n: n * 0.7,
        lambda n: n * 0.5 + 0.5,
        lambda n: (n * 127.5 + 127.5).round() / 255,
        lambda n: (n * 0.5 + 0.5) * n.any(dim=1, keepdim=True),
    ],
)
def test_normals_are_decoded_and_normalised(clip, store):
    for normal in (clip[0].normal, normalize(clip[0].normal.abs(), dim=1)):
        frame = unchecked(clip[0].color, normal=store(normal))
        torch.testing.assert_close(frame.normal, normal, atol=0.01, rtol=0)


@pytest.mark.parametrize("sky", [torch.inf, -torch.inf, torch.nan, 1e10, 65504.0])
@pytest.mark.parametrize("sign", [1, -1])
def test_the_skys_depth_becomes_zero(clip, sky, sign):
    depth = clip[0].depth
    assert (depth == 0).any()
    assert torch.equal(
        unchecked(clip[0].color, depth=(sign * depth).where(depth > 0, sky)).depth, depth
    )


def test_gradients_reach_the_buffers(clip):
    buffers = {name: one.clone().requires_grad_() for name, one in pick(clip[0]).items()}
    Relax()(Frame.from_buffers(**buffers))[0].square().sum().backward()
    assert all(one.grad.isfinite().all() and one.grad.any() for one in buffers.values())


def test_it_says_what_it_lacks(clip):
    with pytest.warns(StillrayWarning, match=r"lacks albedo \(.*\), normal \(.*\), depth \(.*\)$"):
        Frame.from_buffers(clip[0].color)
    with pytest.warns(StillrayWarning, match="lacks motion"):
        Frame.from_buffers(**pick(clip[1]), previous=clip[0])


@pytest.mark.parametrize("spp", [1, 16])
def test_lobes_that_still_hold_their_albedo_are_noticed_whatever_is_lacking(trace_room, spp):
    frame = trace_room(0, spp=spp)
    held = {"diffuse": frame.diffuse * frame.albedo}
    held["specular"] = frame.specular * frame.specular_albedo
    for names in product(
        *((name, "color") for name in ("emission", "specular", "specular_albedo"))
    ):
        right = pick(frame, (*GUIDES, *names))
        Frame.from_buffers(**right)
        Frame.from_buffers(**right, diffuse=frame.diffuse)
        for wrong in (right, right | {name: held[name] for name in held if name in right}):
            with pytest.warns(StillrayWarning, match="divide the albedos out"):
                Frame.from_buffers(**wrong, diffuse=held["diffuse"])


@pytest.mark.parametrize("fog", [0.0, 0.03, 0.1, 0.3, 1.0, 30.0])
def test_light_that_no_lobe_accounts_for_is_no_fault(clip, fog):
    for frame in clip[:4]:
        given = pick(frame, (*GUIDES, "diffuse")) | {"color": frame.color + fog}
        assert Frame.from_buffers(**given).diffuse is not None  # a warning would raise


@pytest.mark.parametrize(("spp", "filters"), [(1, [TENT, GAUSSIAN, WIDE]), (64, [TENT, GAUSSIAN])])
def test_only_filtered_noise_is_called_correlated(trace_room, spp, filters):
    buffers = pick(trace_room(0, spp=spp, jitter=None))
    Frame.from_buffers(**buffers)
    for taps in filters:
        with pytest.warns(StillrayWarning, match="correlated between pixels"):
            Frame.from_buffers(**buffers | {k: filtered(buffers[k], taps) for k in GUIDES[:3]})


def test_texture_and_a_clean_picture_are_not_called_correlated(clip, noise, run):
    grain, light = filtered(noise(48, 64), GAUSSIAN) / 2, torch.linspace(1, 2, 64)
    for color in (grain * light, grain * noise(48, 64)):
        Frame.from_buffers(**pick(clip[0]) | {"color": color, "albedo": grain})
    Frame.from_buffers(**pick(clip[3]) | {"color": run(Relax(), clip[:4])[0]})


@pytest.fixture(scope="module")
def sweep(clip):
    """A view of random guides, and the next, in which all was 3 pixels right and 2 up before."""
    guides = {
        name: filtered(
            torch.rand(1, 3, 48, 64, generator=torch.Generator().manual_seed(seed)), WIDE
        )
        for seed, name in enumerate(["color", "albedo"])
    }
    motion = torch.tensor([3.0, -2.0]).view(1, 2, 1, 1).expand(1, 2, 48, 64)
    moved = {name: one.roll((2, -3), (2, 3)) for name, one in guides.items()}
    return Frame(**guides), Frame(**moved, motion=motion)


def scaled(motion, x, y):
    return motion * torch.tensor([x, y]).view(2, 1, 1)


@pytest.mark.parametrize(
    ("store", "fault", "cure"),
    [
        (lambda m: -m, "sign in x and the wrong sign in y", {"motion_axes": "-x-y"}),
        (lambda m: scaled(m, 1, -1), "has the wrong sign in y", {"motion_axes": "+x-y"}),
        (lambda m: m.flip(1), "its axes swapped", {"motion_axes": "+y+x"}),
        (lambda m: scaled(m, 1 / 64, 1 / 48), "the wrong units", {"motion_units": "uv"}),
        (
            lambda m: scaled(m, -2 / 64, 2 / 48),
            "give motion_axes=-x.y motion_units=ndc",
            {"motion_axes": "-x+y", "motion_units": "ndc"},
        ),
    ],
)
def test_another_convention_of_motion_is_named_and_mended(sweep, store, fault, cure):
    before, frame = sweep
    stored = store(frame.motion)
    with pytest.warns(StillrayWarning, match=fault):
        assert check_motion(before, replace(frame, motion=stored)) == cure
    mended = unchecked(frame.color, motion=stored, **cure)
    torch.testing.assert_close(mended.motion, frame.motion)


def test_motion_that_no_convention_mends_is_noticed(clip):
    with pytest.warns(StillrayWarning, match="worse than none"):
        check_motion(clip[0], replace(clip[1], motion=clip[1].motion * 0 + 9))


@pytest.mark.parametrize("guide", ["albedo", "normal", "depth", "position"])
def test_the_tracers_motion_passes_and_its_opposite_does_not(clip, guide):
    frames = [Frame(**pick(frame, ("color", "motion", guide))) for frame in clip]
    assert not any(check_motion(before, frame) for before, frame in pairwise(frames))
    far = replace(frames[8], motion=-8 * frames[8].motion)
    with pytest.warns(StillrayWarning, match="wrong sign in x"):
        check_motion(frames[0], far)


def test_a_surface_that_slides_in_its_plane_is_no_fault(sweep, wall):
    position = wall(sweep[0].color).position
    assert not check_motion(*(replace(frame, position=position) for frame in sweep))


def test_the_previous_frame_checks_the_motion_and_lends_its_camera(clip):
    buffers = pick(clip[1], (*GUIDES, "position"))
    with pytest.warns(StillrayWarning, match="motion_axes=-x"):
        Frame.from_buffers(**buffers, motion=-clip[1].motion, previous=clip[0])
    frame = Frame.from_buffers(**buffers, camera=clip[1].camera, previous=clip[0])
    assert frame.previous_camera is clip[0].camera


def test_the_previous_frame_keeps_the_history_of_what_comes_nearer(wall, noise):
    before = wall(noise())
    buffers = pick(before, (*GUIDES, "motion")) | {
        "position": before.position + 0.06 * before.normal
    }
    for previous, kept in ((None, 0), (before, 1)):
        frame = completed(unchecked(**buffers, previous=previous))
        assert reproject(before.color, before, frame)[1].mean() == kept
