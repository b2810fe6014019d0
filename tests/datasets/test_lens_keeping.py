"""A lens along camera paths and through stored clips."""

from dataclasses import replace

import pytest
import safetensors.torch
import torch

from stillray import FileError
from stillray.datasets import camera_path, cornell_box
from stillray.datasets.compact import compacted
from stillray.datasets.stored.clip_files import encode_clip, read_clip
from stillray.render import Camera, Frame

LENS = Camera.look_at((0, 1, 3.8), (0, 1, 0), aperture=0.5, focus_distance=2)
HEADER = "time,eye_x,eye_y,eye_z,target_x,target_y,target_z"


def optics(cameras):
    return [(one.aperture.item(), one.focus_distance.item()) for one in cameras]


@pytest.mark.parametrize("path", ["orbit", "dolly"])
def test_a_lens_goes_along_the_pinhole_s_path(path):
    scene, pinhole = cornell_box(), replace(LENS, aperture=torch.zeros(1))
    with_lens, without = (camera_path(scene, path, frames=2, start=c) for c in (LENS, pinhole))
    assert optics(with_lens) == [(0.5, 2)] * 2
    assert torch.equal(with_lens[1].to_world, without[1].to_world)


def test_a_file_keeps_the_lens_or_pulls_its_focus(tmp_path):
    def path(text):
        (tmp_path / "path.csv").write_text(text)
        return camera_path(cornell_box(), tmp_path / "path.csv", frames=3, fps=2, start=LENS)

    assert optics(path(f"{HEADER}\n0,0,1,3,0,1,0")) == [(0.5, 2)] * 3
    pull = HEADER + ",focus_distance\n0,0,1,3,0,1,0,{}\n1,0,1,3,0,1,0,5"
    assert optics(path(pull.format(1))) == [(0.5, 1), (0.5, 3), (0.5, 5)]
    with pytest.raises(FileError, match=r"line 3.*auto focus, in all rows or in none"):
        path(pull.format(0))


@pytest.mark.parametrize("aperture", [0.0, 0.5])
def test_a_stored_clip_has_a_lens_only_if_its_camera_does(tmp_path, aperture):
    camera = Camera.look_at((0, 0, 1), (0, 0, 0), aperture=aperture, focus_distance=4 * aperture)
    color = torch.ones(1, 3, 4, 4)
    data = encode_clip(compacted([Frame(color=color, camera=camera)], color[:, None]), "a")
    (tmp_path / "clip").write_bytes(data)
    taken = read_clip(tmp_path / "clip", "a").take(window=(1, 1, 2, 2)).noisy
    assert optics([taken.camera]) == [(aperture, 4 * aperture)]
    assert any("aperture" in key for key in safetensors.torch.load(data)) == (aperture > 0)
