"""The temporal resolve as a module: its sampling, its contract and the faults that it must lack."""

from dataclasses import replace

import pytest
import torch
from scipy.stats import qmc
from torch.utils.data import default_collate

from stillray import ArgumentError
from stillray.denoise import Relax, TemporalResolve
from stillray.denoise.resolve.sampling import RATIOS
from stillray.render import Frame
from stillray.render.records import map_tensors, tensors_of

ROOM = {"width": 96, "height": 72, "mode": "quality"}


@pytest.fixture
def jittered(wall):
    """Makes a resolve's frames of a wall from colours `[B, 3, h, w]`."""

    def make(resolve, colors):
        return [
            wall(color, color=color, jitter=torch.tensor([resolve.jitter(i)] * len(color)))
            for i, color in enumerate(colors)
        ]

    return make


def test_the_jitter_is_halton_with_more_phases_for_larger_ratios():
    for mode, phases in zip(RATIOS, (16, 36, 47, 64, 144)):
        jitter = TemporalResolve(width=8, height=8, mode=mode).jitter
        cycle = torch.tensor(qmc.Halton(2, scramble=False).random(phases + 1)[1:]).float() - 0.5
        own = torch.tensor([jitter(index) for index in range(2 * phases)])
        assert torch.allclose(own, cycle.repeat(2, 1), atol=1e-6)


def test_the_render_sizes_and_mip_biases_for_full_hd():
    resolves = [TemporalResolve(width=1920, height=1080, mode=mode) for mode in RATIOS]
    sizes = [(1920, 1080), (1280, 720), (1129, 635), (960, 540), (640, 360)]
    assert [one.render_size for one in resolves] == sizes
    assert [one.mip_bias for one in resolves] == pytest.approx(
        [0, -0.585, -0.766, -1, -1.585], 1e-3
    )


@pytest.mark.parametrize("mode", RATIOS)
@pytest.mark.parametrize("size", [(1, 1), (17, 31), (127, 129), (40, 2)], ids=str)
def test_a_constant_and_a_grey_are_kept_at_any_size(jittered, noise, run, mode, size):
    resolve = TemporalResolve(width=size[0], height=size[1], mode=mode, sharpness=1)
    shape = resolve.render_size[::-1]
    pairs = [torch.cat([torch.full((1, 3, *shape), 0.3), noise(*shape, lit=0.3)]) for _ in range(3)]
    (constant, grey), _ = run(resolve, jittered(resolve, pairs))
    assert torch.allclose(constant, torch.full((3, size[1], size[0]), 0.3))
    assert torch.allclose(grey, grey[:1])
    assert grey.min() >= 0


@pytest.mark.parametrize(("lit", "loss"), [(1.0, 0.01), (0.2, 0.05), (0.02, 0.05)])
def test_sparse_light_is_averaged_and_hardly_darkened(jittered, noise, run, lit, loss):
    resolve = TemporalResolve(width=64, height=64)
    colors = [noise(64, 64, lit) for _ in range(48)]
    image, _ = run(resolve, jittered(resolve, colors))
    print(f"kept {image.mean():.0%}")
    assert image.mean() == pytest.approx(1, abs=loss)
    assert image.std() < colors[0].std() / 3


@pytest.mark.parametrize("damage", [torch.nan, torch.inf, 1e30, -1.0])
@pytest.mark.parametrize("buffer", ["color", "motion", "depth"])
def test_damage_stays_local_and_is_forgotten(jittered, run, buffer, damage):
    resolve = TemporalResolve(width=24, height=24, mode="performance", sharpness=1)
    frames = jittered(resolve, [torch.ones(1, 3, 12, 12) for _ in range(12)])
    getattr(frames[0 if buffer == "color" else 1], buffer)[0, 0, 6, 6] = damage
    image, history = run(resolve, frames[:2])
    assert all(tensor.isfinite().all() for tensor in tensors_of((image, history)))
    image[..., 8:18, 8:18] = 1
    assert torch.allclose(image, torch.ones(()))
    image, _ = run(resolve, frames[2:], history)
    assert (image - 1).abs().max() < (0.3 if damage == -1 else 0.1)


def test_exposure_and_units_do_not_matter(clip, run):
    def scaled(frame):
        lengths = {n: getattr(frame, n) / 1024 for n in ("depth", "position", "previous_position")}
        for name in ("camera", "previous_camera"):
            pose = getattr(frame, name).to_world.clone()
            pose[:, :3, 3] /= 1024
            lengths[name] = replace(getattr(frame, name), to_world=pose)
        return replace(frame, color=frame.color * 1024, **lengths)

    resolve = TemporalResolve(**ROOM, sharpness=0.7)
    image, wanted = (run(resolve, frames)[0] for frames in (map(scaled, clip[:6]), clip[:6]))
    assert torch.allclose(image / 1024, wanted, rtol=1e-3, atol=1e-6)


def test_a_tile_equals_that_part_of_the_whole(clip, run):
    whole, _ = run(TemporalResolve(**ROOM), clip[:3])
    tiles = [frame.crop(16, 8, 40, 32) for frame in clip[:3]]
    tile, _ = run(TemporalResolve(width=60, height=48, mode="quality"), tiles)
    assert torch.allclose(tile[..., 9:-9, 9:-9], whole[..., 21:51, 33:75], atol=1e-3)


def test_gradients_reach_the_denoiser_and_earlier_frames(clip, run):
    resolve = TemporalResolve(Relax(passes=1), **ROOM, sharpness=0.5)
    assert not resolve(clip[0])[0].requires_grad
    frames = [map_tensors(torch.clone, frame) for frame in clip[:3]]
    leaves = frames[0].diffuse, frames[2].motion, frames[2].jitter
    for leaf in leaves:
        leaf.requires_grad_()
    run(resolve.requires_grad_(), frames)[0].square().mean().backward()
    for leaf in (*leaves, resolve.denoiser.log_constants["plane_width"]):
        assert leaf.grad.isfinite().all()
        assert leaf.grad.any()


@pytest.mark.parametrize("levels", [(0, 0, 0), (1, 1, 1), (0, 1, 1), (1e-20, 1e11, 0)])
def test_light_added_to_every_frame_has_a_gradient_of_one(jittered, run, levels):
    resolve = TemporalResolve(width=6, height=6, mode="performance", sharpness=1)
    added = torch.zeros((), requires_grad=True)
    frames = jittered(resolve, [torch.full((1, 3, 3, 3), float(one)) + added for one in levels])
    run(resolve, frames)[0].mean().backward()
    assert added.grad == pytest.approx(1, abs=1e-4)


def test_the_history_holds_the_denoisers(clip, run):
    resolve = TemporalResolve(Relax(passes=1), **ROOM).requires_grad_()
    frames = [default_collate([frame, frame]) for frame in clip[:3]]
    _, history = run(resolve, frames[:2])
    assert history.inner.lighting.slow.requires_grad
    assert not any(tensor.requires_grad for tensor in tensors_of(history.detach()))
    assert all(tensor.is_meta for tensor in tensors_of(history.to("meta")))
    cut, kept, fresh = (resolve(frames[2], one)[0] for one in (history.reset(1), history, None))
    assert torch.allclose(cut, torch.stack([kept[0], fresh[1]]), atol=1e-5)
    assert not torch.allclose(kept, fresh, atol=1e-2)


def test_stages_follow_the_denoisers(clip):
    resolve = TemporalResolve(Relax(passes=1), **ROOM)
    _, history = resolve(clip[0])
    stages, inner = (
        resolve.stages(clip[1], history),
        resolve.denoiser.stages(clip[1], history.inner),
    )
    assert all(torch.equal(stages[name], output) for name, output in inner.items())
    assert torch.equal(stages["resolved"], resolve(clip[1], history)[0])


def test_a_frame_of_colour_alone_is_averaged(noise, run):
    colors = [noise(8, 8) + 4 for _ in range(4)]
    image, _ = run(TemporalResolve(width=8, height=8), [Frame(color=one) for one in colors])
    assert (image - torch.stack(colors).mean(dim=0)).abs().median() < 1e-4


@pytest.mark.parametrize(
    "bad", [{"mode": "best"}, {"sharpness": 2}, {"width": 0}, {"denoiser": "relax"}, {"kernels": 3}]
)
def test_bad_arguments_are_named(bad):
    with pytest.raises(ArgumentError, match=next(iter(bad))):
        TemporalResolve(**ROOM | bad)


def test_a_frame_or_a_history_that_does_not_fit_is_named(clip):
    with pytest.raises(ArgumentError, match=r"frame is 64x48.*render_size, 48x36"):
        TemporalResolve(**ROOM | {"mode": "performance"})(clip[0])
    for other in (Relax(passes=0), TemporalResolve(width=64, height=48)):
        with pytest.raises(ArgumentError, match="history"):
            TemporalResolve(**ROOM)(clip[1], other(clip[0])[1])
