from dataclasses import replace

import pytest
import torch

from stillray import ArgumentError
from stillray.datasets import cornell_box
from stillray.denoise import Accumulate
from stillray.render import Camera, Frame, PathTracer

JITTERS = {"fixed": lambda _: (0.2, -0.1), "changing": lambda i: (0.4 * (-1) ** i, 0.1 * i - 0.4)}


@pytest.mark.parametrize("jitter", ["fixed", "changing", None])
def test_a_still_view_is_the_mean_of_its_frames_at_edges_too(jitter, run, device):
    scene = cornell_box()
    jitters = jitter and [JITTERS[jitter](index) for index in range(9)]
    batch = PathTracer(bounces=1, compile=False)(
        scene, Camera.cat(scene.cameras * 9), width=40, height=24, jitter=jitters
    ).to(device)
    frames = [
        Frame(
            **{name: buffer[i : i + 1] for name, buffer in batch.buffers().items()},
            jitter=jitter and batch.jitter[i : i + 1],
        )
        for i in range(9)
    ]
    torch.testing.assert_close(run(Accumulate(), frames)[0], batch.color.mean(0, keepdim=True))


def test_the_mean_stops_growing_at_256_frames(wall, run):
    dark, lit = wall(torch.zeros(1, 3, 1, 2)), wall(torch.full((1, 3, 1, 2), 2.0))
    image, _ = run(Accumulate(), [dark] * 300 + [lit] * 2)
    torch.testing.assert_close(image, torch.full_like(image, 1 - (255 / 256) ** 2))
    with pytest.raises(ArgumentError, match="frames"):
        Accumulate(frames=0)


@pytest.mark.parametrize("change", ["motion", "object_id", "previous_position"])
@pytest.mark.parametrize(("jitter", "spread"), [(torch.zeros(1, 2), 0), (None, 1)])
def test_only_the_pixels_that_changed_start_afresh(change, jitter, spread, wall, run):
    dark, lit = (wall(torch.full((1, 3, 12, 12), level), jitter=jitter) for level in (0.0, 2.0))
    getattr(lit, change)[:, :1, 4:8, 4:8] += 1
    margin = spread if change == "motion" else 0
    expected = torch.full_like(lit.color, 1 / 4)
    expected[..., 4 - margin : 8 + margin, 4 - margin : 8 + margin] = 1
    torch.testing.assert_close(run(Accumulate(), [dark] * 3 + [lit])[0], expected)


def test_a_thin_fast_object_leaves_no_trail_without_jitter(wall, run):
    before, after = wall(torch.zeros(1, 3, 8, 8)), wall(torch.zeros(1, 3, 8, 8))
    for buffer in (before.color, before.object_id, before.motion):
        buffer[..., 3] = 9
    assert not run(Accumulate(), [before, after])[0].any()


def test_a_slow_drift_does_not_smear(wall, run):
    creeping = wall(torch.ones(1, 3, 2, 2))
    creeping = replace(creeping, motion=creeping.motion + 0.004)
    assert 1 < run(Accumulate(), [creeping] * 14)[1].frames.max() < 10


def test_a_damaged_sample_is_left_out_of_the_mean(wall, run):
    frames = [wall(torch.full((1, 3, 1, 1), level)) for level in (torch.nan, 2.0, 1e30, -1.0, 4.0)]
    assert run(Accumulate(), frames)[0].flatten().tolist() == [1.5] * 3
