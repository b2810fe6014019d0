from dataclasses import replace

import pytest
import torch

from stillray import ArgumentError
from stillray.datasets import Clip, ClipPool, augmented, camera_path, cornell_box, render_clip
from stillray.datasets.augmentation import thinned, with_only
from stillray.datasets.compact import clip_of_pairs
from stillray.datasets.props import with_ball
from stillray.denoise import reproject
from stillray.render import PathTracer
from stillray.render.integrators.view import project
from stillray.render.records import take_rows, tensors_of


@pytest.fixture(scope="module")
def clip():
    scene = cornell_box()
    scene = with_ball(scene, scene.cameras[0])
    cameras = camera_path(scene, "orbit", frames=12)[:3]
    options = {"width": 24, "height": 20, "reference_spp": 2, "repeats": 2, "jitter": (0.2, -0.3)}
    tracer = PathTracer(bounces=1, compile=False)
    return clip_of_pairs(render_clip(scene, cameras, tracer=tracer, **options))


def rebuilt(frame):
    return frame.emission + frame.albedo * frame.diffuse + frame.specular_albedo * frame.specular


def place(camera, points):
    return project(camera, points - camera.eye[:, :, None, None], *points.shape[:1:-1])


@pytest.mark.parametrize("seed", range(12))
def test_an_augmented_frame_is_true_to_its_cameras(clip, seed):
    frame = augmented(clip.take(), torch.Generator().manual_seed(seed)).noisy
    solid = frame.object_id >= 0
    here = place(frame.camera, frame.position)
    rows, columns = torch.meshgrid(torch.arange(20), torch.arange(24), indexing="ij")
    samples = torch.stack([columns, rows]) + 0.5 + frame.jitter[:, :, None, None]
    assert ((here - samples) * solid).abs().max() < 1e-2
    motion = place(frame.previous_camera, frame.previous_position) - here
    assert frame.motion.abs().max() > 0.1
    assert ((motion - frame.motion) * solid).abs().max() < 1e-2
    towards_eye = frame.camera.eye[:, :, None, None] - frame.position
    assert ((frame.normal * towards_eye).sum(1, keepdim=True) * solid).min() >= 0
    assert torch.allclose(torch.linalg.det(frame.camera.to_world), torch.ones(3), atol=1e-5)
    assert torch.allclose(rebuilt(frame), frame.color, rtol=4e-3, atol=1e-4)  # half precision
    first, second = (take_rows(frame, torch.tensor([index])) for index in (1, 2))
    assert (reproject(first.color, first, second)[1] > 0).float().mean() > 0.9


def test_the_reference_changes_as_the_colour_does(clip):
    pair = clip.take()
    pair = replace(pair, reference=pair.noisy.color)
    changed = [augmented(pair, torch.Generator().manual_seed(seed)) for seed in range(8)]
    assert all(torch.equal(one.reference, one.noisy.color) for one in changed)
    assert len({float(one.reference.sum()) for one in changed}) == 8


def test_thinning_keeps_the_mean(clip):
    frame = clip.take().noisy
    steps = [(step + 0.5) / 8 for step in range(8)]
    frames = [thinned(frame, 0.25, torch.full_like(frame.depth, chance)) for chance in steps]
    assert torch.equal(frames[-1].color, frame.emission)
    for name in ("color", "diffuse"):
        mean = torch.stack([getattr(one, name) for one in frames]).mean(0)
        assert torch.allclose(mean, getattr(frame, name), atol=1e-5)


def test_lost_guides_get_stand_ins(clip):
    frame = clip.take().noisy
    bare = with_only(frame, ["normal"])
    assert torch.equal(bare.normal, frame.normal)
    assert not bare.motion.any()
    assert torch.allclose(rebuilt(bare), frame.color, rtol=4e-3, atol=4e-3)


def test_the_pool_slides_and_makes_each_clip_once(clip):
    made = []
    pool = ClipPool(lambda index: made.append(index) or clip, 3, refresh=0.5)
    for number in range(6):
        pool.batch(number, 2, 8)
    assert made == [0, 1, 2, 3, 4]
    assert sorted(pool._clips) == [2, 3, 4]


def test_a_batch_is_fixed_by_its_number(clip, device):
    def source(index):
        return replace(clip, exposure=index + 1.0).to(device)

    used, new = (ClipPool(source, 3, refresh=1, thinned=0.5, fewer_guides=0.5) for _ in range(2))
    batches = [used.batch(number, 5, 16) for number in range(3)]
    assert [pair.noisy.color.shape for pair in batches[2]] == [(5, 3, 16, 16)] * 3
    assert list(new.fill(2, threads=2)) == [2, 3, 4]
    assert all(map(torch.equal, tensors_of(batches[2]), tensors_of(new.batch(2, 5, 16))))
    assert not torch.equal(batches[1][0].reference, batches[2][0].reference)


def test_a_plain_batch_is_the_exposed_clip(clip):
    pairs = ClipPool(lambda _: clip, 1, augment=False).batch(0, 1, 64)
    references = torch.cat([pair.reference for pair in pairs])
    assert torch.equal(references, clip.take().reference * clip.exposure)


def test_clips_of_other_sizes_and_guides_batch_together(clip):
    pair = clip.take(0, (0, 0, 9, 7), slice(0, 2))
    small = Clip(
        noisy=[replace(pair.noisy, roughness=None)], references=pair.reference[:, None], exposure=1
    )
    pairs = ClipPool([clip, small].__getitem__, 2, refresh=0).batch(0, 2, 8)
    assert [pair.noisy.roughness.shape for pair in pairs] == [(2, 1, 7, 8)] * 2


@pytest.mark.parametrize("bad", [{"size": 0}, {"refresh": -1}, {"thinned": 2}, {"augment": "no"}])
def test_bad_arguments_are_named(bad):
    with pytest.raises(ArgumentError, match=next(iter(bad))):
        ClipPool(print, **{"size": 1} | bad)
