"""The temporal resolve against supersampled renders of unlit scenes, which have no noise."""

import functools
from dataclasses import replace

import pytest
import torch
from torch.nn.functional import interpolate, max_pool2d

from stillray.datasets.shapes import placement, quad
from stillray.denoise import TemporalResolve
from stillray.render import Camera, Material, PathTracer, Scene
from stillray.render.records import map_tensors

SIZE = {"width": 61, "height": 40}  # no ratio divides both
UPSCALING = ["quality", "balanced", "performance", "ultra_performance"]
FRAMES = 32


def card(corner, across, up, color, texture=None):
    textures = {"base_color": texture} if texture else {}
    return quad(corner, across, up, Material(base_color=color, unlit=True, textures=textures))


@functools.cache
def stage(backdrop, speed=0.0):
    """A tilted white square that moves so many metres a frame, or dots, before a backdrop."""
    draw = functools.partial(torch.rand, generator=torch.Generator().manual_seed(0))
    textures = {
        "dark": torch.zeros(3, 1, 1),
        "tiles": interpolate(draw(1, 3, 32, 32), scale_factor=4)[0],
        "grain": draw(3, 96, 96),
    }
    texture = textures.get(backdrop, textures["dark"])
    meshes = [card((-6, -6, -2), (12, 0, 0), (0, 12, 0), (0.6,) * 3, "backdrop")]
    if backdrop == "dots":  # each is half a pixel wide
        corners = (
            torch.cartesian_prod(torch.arange(-5, 5), torch.arange(-3, 3)) / 2 + draw(60, 2) / 4
        )
        meshes += [
            card((*c, -1.99), (0.055, 0, 0), (0, 0.055, 0), (1,) * 3) for c in corners.tolist()
        ]
    elif backdrop != "grain":
        meshes.append(card((-0.5, -0.7, 0), (1.3, 0.25, 0), (-0.25, 1.3, 0), (1,) * 3))
        meshes[1].motion = lambda i: placement((speed * (i - FRAMES), speed * (i - FRAMES) / 3, 0))
    return Scene.build(meshes, textures={"backdrop": texture})


def camera(index, dolly=0.0, pan=0.0):
    x, y, z = (torch.tensor([pan, pan / 3, dolly]) * (FRAMES - index)).tolist()
    return Camera.look_at((x, y, 4 + z), (x, y, 0))


@functools.cache
def trace(mode, backdrop, speed=0.0, biased=True, **moves):
    """Frames 1 to `FRAMES`, and the last one supersampled at the output's size."""
    resolve, scene = TemporalResolve(mode=mode, **SIZE), stage(backdrop, speed)
    tracer = PathTracer(0, compile=False, mip_bias=resolve.mip_bias * biased)
    size, indices = dict(zip(SIZE, resolve.render_size)), range(1, FRAMES + 1)

    def views(batch):
        return tracer(
            scene.at(batch[0]),
            Camera.cat([camera(i, **moves) for i in batch]),
            jitter=[resolve.jitter(i) for i in batch],
            previous_scene=scene.at(batch[0] - 1),
            previous_camera=Camera.cat([camera(i - 1, **moves) for i in batch]),
            **size,
        )

    if speed:
        return [views([i]) for i in indices], reference(backdrop)
    whole = views(indices)
    return [map_tensors(lambda t, i=i: t[i - 1 : i], whole) for i in indices], reference(backdrop)


@functools.cache
def reference(backdrop):
    tracer = PathTracer(0, compile=False, mips=False)
    return tracer(stage(backdrop), camera(FRAMES), spp=64, **SIZE).color


@pytest.fixture
def resolved(run):
    return lambda frames, mode="native", **more: run(
        TemporalResolve(mode=mode, **SIZE, **more), frames
    )[0]


def error(image, wanted):
    return float((image - wanted).square().mean().sqrt())


def bicubic(frame):
    """Enlarged about the middle, as the resolve does."""
    rows, columns = frame.color.shape[2:]
    height, width = SIZE["height"], SIZE["width"]
    x, y = ((2 * torch.arange(n) + 1 - n) / height for n in (width, height))
    grid = torch.stack(torch.meshgrid(x * rows / columns, y, indexing="xy"), dim=-1)[None]
    return torch.nn.functional.grid_sample(frame.color, grid, "bicubic", "border", False)


def unjittered(mode, backdrop):
    size = dict(zip(SIZE, TemporalResolve(mode=mode, **SIZE).render_size))
    return PathTracer(0, compile=False)(stage(backdrop), camera(FRAMES), jitter=(0, 0), **size)


def gain_of(own, other):
    """The ratio of two errors. They are printed for docs/resolve.md."""
    print(f"error {own:.3f} against {other:.3f}")
    return other / own


def test_a_still_silhouette_converges(resolved):
    frames, wanted = trace("native", "dark")
    errors = [error(resolved(frames[:count]), wanted) for count in (1, 4, FRAMES)]
    assert errors[1] < errors[0] / 2
    assert gain_of(errors[2], error(unjittered("native", "dark").color, wanted)) > 6


@pytest.mark.parametrize("moves", [{"speed": 0.027}, {"pan": 0.03}, {"dolly": 0.25}], ids=str)
def test_a_moving_silhouette_converges(resolved, moves):
    frames, wanted = trace("native", "dark", **moves)
    single = unjittered("native", "dark").color
    assert gain_of(error(resolved(frames), wanted), error(single, wanted)) > 1.6


def test_depth_is_compared_as_the_last_camera_saw_it(run):
    frames, _ = trace("native", "dark", dolly=0.25)
    _, history = run(TemporalResolve(**SIZE), frames)
    assert history.canvas.weight.median() > 2.5


@pytest.mark.parametrize("mode", UPSCALING)
@pytest.mark.parametrize(("pan", "gain"), [(0.0, 3.0), (0.03, 1.3)])
def test_upscaling_beats_bicubic_and_keeps_the_energy(resolved, mode, pan, gain):
    frames, wanted = trace(mode, "tiles", pan=pan)
    image = resolved(frames, mode)
    assert image.shape == wanted.shape
    assert gain_of(error(image, wanted), error(bicubic(unjittered(mode, "tiles")), wanted)) > gain
    assert image.mean() / wanted.mean() == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("mode", ["quality", "performance"])
def test_mips_for_the_output_pixel_beat_those_for_the_rendered_one(resolved, mode):
    (sharp, wanted), (soft, _) = (trace(mode, "grain", biased=one) for one in (True, False))
    assert gain_of(*(error(resolved(one, mode), wanted) for one in (sharp, soft))) > 1.25


@pytest.mark.parametrize("sign", [(-1, 1), (1, -1)], ids=["x", "y"])
@pytest.mark.parametrize("mode", ["quality", "performance"])
def test_the_jitters_sign_matters_on_each_axis(resolved, mode, sign):
    frames, wanted = trace(mode, "tiles", pan=0.0)
    flipped = [replace(frame, jitter=frame.jitter * torch.tensor(sign)) for frame in frames]
    assert error(resolved(frames, mode), wanted) < error(resolved(flipped, mode), wanted) / 2


@pytest.mark.parametrize("mode", ["native", "performance"])
def test_a_moving_object_leaves_no_ghost(resolved, mode):
    """On a busy backdrop, where clamping colours is not enough: without depth there is one."""
    frames, wanted = trace(mode, "tiles", speed=0.2)

    def covered(some, reach):
        square = torch.stack([frame.object_id == 1 for frame in some]).any(dim=0).float()
        return interpolate(max_pool2d(square, 2 * reach + 1, 1, reach), wanted.shape[2:]) > 0

    wake = (covered(frames[-5:], 0) & ~covered(frames[-1:], 1)).expand_as(wanted)
    flat = [replace(frame, depth=torch.ones_like(frame.depth), camera=None) for frame in frames]
    ghost, unchecked = ((resolved(one, mode) - wanted)[wake].mean() for one in (frames, flat))
    assert ghost.abs() < 0.01 < unchecked / 2


@pytest.mark.parametrize("mode", ["native", "performance"])
@pytest.mark.parametrize("pan", [0.0, 0.03])
def test_highlights_smaller_than_a_pixel_keep_their_light(mode, pan):
    """That which the samples brought: so few hit that it is well off the reference's."""
    (frames, _), history, means = trace(mode, "dots", pan=pan), None, []
    for frame in frames:
        image, history = TemporalResolve(mode=mode, **SIZE)(frame, history)
        means.append(image.mean())
    brought = torch.stack([frame.color.mean() for frame in frames[8:]]).mean()
    kept = torch.stack(means[-16:]).mean() / brought
    print(f"kept {kept:.0%}")
    assert kept == pytest.approx(1, abs=0.12)


@pytest.mark.parametrize("mode", ["native", "ultra_performance"])
def test_a_light_that_goes_off_is_gone_in_two_frames(resolved, mode):
    frames, wanted = trace(mode, "tiles", pan=0.0)
    dimmed = [replace(frame, color=frame.color * 0.02) for frame in frames[:2]]
    assert resolved(frames + dimmed, mode).mean() < 0.1 * wanted.mean()


@pytest.mark.parametrize(
    ("mode", "frames", "pan"),
    [
        ("native", 64, 0.0),
        ("native", 64, 0.03),
        ("performance", 128, 0.0),
        ("ultra_performance", 192, 0.0),
    ],
)
def test_a_hot_pixel_is_gone_in_the_stated_time_whatever_its_value(wall, mode, frames, pan):
    resolve, history = TemporalResolve(width=12, height=12, mode=mode), None
    grey = torch.tensor([0.0, 0.5, 0.5, 0.5]).view(4, 1, 1, 1).repeat(1, 3, *resolve.render_size)
    hot, motion = grey.clone(), torch.full_like(grey[:, :2], pan)
    hot[:, :, 2, 2] = torch.tensor([1e11, 1e3, 1e6, 1e11])[:, None]
    for index in range(-4, frames + 2):
        color, jitter = hot if index == 0 else grey, torch.tensor([resolve.jitter(index + 4)] * 4)
        image, history = resolve(wall(color, color=color, jitter=jitter, motion=motion), history)
        assert index != 1 or image[3].max() > 1e8
    torch.testing.assert_close(image, grey[:, :, :1, :1].expand_as(image))


def test_sharpening_steepens_edges_without_a_halo(resolved):
    frames, wanted = trace("performance", "tiles", pan=0.03)
    soft, sharp = (resolved(frames, "performance", sharpness=one) for one in (0, 0.5))
    slopes = [one.diff().square().mean() for one in (soft, sharp, wanted)]
    assert 1.1 * slopes[0] < slopes[1] < slopes[2]
    assert (sharp <= max_pool2d(soft, 3, 1, 1) + 1e-6).all()
    assert (sharp >= -max_pool2d(-soft, 3, 1, 1) - 1e-6).all()
    assert sharp.mean() / soft.mean() == pytest.approx(1, abs=0.005)
