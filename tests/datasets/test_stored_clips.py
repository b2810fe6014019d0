import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
from torch.utils.data import DataLoader
from torch.utils.data._utils.pin_memory import pin_memory

from stillray import ArgumentError, FileError, StillrayWarning
from stillray.datasets import ClipDataset
from stillray.datasets.compact import compacted
from stillray.datasets.stored.clip_files import encode_clip
from stillray.datasets.stored.manifest import Entry, Manifest, Shares, clip_file
from stillray.datasets.stored.writing import begin, publish
from stillray.render import Camera, Frame
from stillray.render.records import tensors_of

FORMAT_1 = Path(__file__).parent / "format_1"


def numbered_clip(number):
    """Its colour is (100 * clip + 10 * version + frame, x, y), and its reference has version 5."""
    time, y, x = torch.meshgrid(*map(torch.arange, (3.0, 4.0, 6.0)), indexing="ij")
    colors = [torch.stack([100 * number + 10 * k + time, x, y], dim=1) for k in (0, 1, 4, 6)]
    camera = Camera.look_at([(i, 0, 5) for i in range(3)], (0, 0, 0))
    shared = {"depth": 1.1 + x[:, None], "object_id": y[:, None].int(), "camera": camera}
    jitter = None if number % 2 else torch.full((3, 2), 0.25)
    versions = [Frame(color=color, jitter=jitter, spp=1 + number, **shared) for color in colors[:2]]
    return compacted(versions, torch.stack(colors[2:], dim=1))


def write_dataset(folder, splits):
    begin(folder, Manifest({"spp": 1}, [Entry(f"n{i}", one, 3) for i, one in enumerate(splits)]))
    for index in range(len(splits)):
        publish(folder, clip_file(index), encode_clip(numbered_clip(index), f"n{index}"))
    return folder


@pytest.fixture
def folder(tmp_path):
    return write_dataset(tmp_path / "a, b=é", ["train", "train", "validation", "train", "train"])


def same(one, other):
    both = zip(tensors_of(one), tensors_of(other), strict=True)
    return all(a.dtype == b.dtype and torch.equal(a, b) for a, b in both)


def test_format_1_still_opens():
    dataset = ClipDataset(FORMAT_1)
    clip = dataset.clip(0)
    assert same(clip.noisy[0].buffers(), numbered_clip(0).noisy[0].buffers())
    assert clip.take(1).noisy.color[2, :, 3, 5].tolist() == [12, 5, 3]
    assert clip.take().reference[1, :, 0, 2].tolist() == [51, 2, 0]
    assert clip.noisy[1].camera.eye[2].tolist() == [2, 0, 5]
    assert [version.spp for version in clip.noisy] == [1, 1]
    assert dataset.config == {"spp": 1}


def test_clips_come_back_as_they_were_from_any_thread(folder):
    dataset = ClipDataset(folder, None)
    dataset.clip(0).references.zero_()  # this must not reach the file
    with ThreadPoolExecutor(3) as pool:
        for number, clip in enumerate(pool.map(dataset.clip, range(5))):
            assert same(clip, numbered_clip(number))
            assert clip.exposure == numbered_clip(number).exposure
            assert clip.noisy[1].spp == 1 + number
            assert clip.noisy[0].depth is clip.noisy[1].depth


def test_items_are_seeded_parts_of_clips_that_vary_by_epoch(folder):
    dataset, seen = ClipDataset(folder, "validation", frames=2, crop=(5, 3)), set()
    for epoch in range(100):
        dataset.set_epoch(epoch)
        first, second = dataset[0]
        seen.add(tuple(first.noisy.color[0, :, 0, 0].tolist()))
        assert (second.noisy.color - first.noisy.color)[0, :, 2, 4].tolist() == [1, 0, 0]
        assert torch.equal(first.reference[:, 1:], first.noisy.color[:, 1:])
        assert first.reference[0, 0, 0, 0] == 250 + first.noisy.camera.eye[0, 0]
    assert seen == {(n, x, y) for n in (200, 201, 210, 211) for x in (0, 1) for y in (0, 1)}
    items = [list(ClipDataset(folder, crop=2, seed=seed)) for seed in (0, 0, 1)]
    assert same(items[0], items[1])
    assert not same(items[0], items[2])


def test_workers_give_the_same_batches_and_follow_the_epoch(folder):
    dataset = ClipDataset(folder, crop=3, augment=True)
    loader, epochs = DataLoader(dataset, 4, num_workers=1, persistent_workers=True), []
    for epoch in range(2):
        dataset.set_epoch(epoch)
        (pairs,) = loader
        assert same(pairs, next(iter(DataLoader(dataset, 4))))
        assert [pair.reference.shape for pair in pairs] == [(4, 3, 3, 3)] * 3
        assert len({one.untyped_storage().data_ptr() for one in tensors_of(pairs)}) == 3 * 2
        epochs.append(pairs)
    assert not same(*epochs)
    assert not same(list(dataset), list(ClipDataset(folder, crop=3)))


def test_a_loader_can_pin_every_tensor_of_an_item(folder, monkeypatch):
    monkeypatch.setattr(torch.Tensor, "pin_memory", lambda tensor: tensor.to("meta"))
    assert {one.device.type for one in tensors_of(pin_memory(ClipDataset(folder)[0]))} == {"meta"}


def test_an_unfinished_dataset_has_the_clips_that_are_there(folder):
    (folder / clip_file(1)).unlink()
    with pytest.warns(StillrayWarning, match="1 of its 4 train clips are missing"):
        dataset = ClipDataset(folder)
    assert (dataset.indices, dataset.missing) == ([0, 3, 4], 1)
    assert len(ClipDataset(folder, "test")) == 0


def test_damage_anywhere_names_the_clip(folder):
    file, dataset = folder / clip_file(3), ClipDataset(folder)
    whole = file.read_bytes()
    flipped = [whole[:i] + bytes([whole[i] ^ 1]) + whole[i + 1 :] for i in range(0, len(whole), 7)]
    cut = [whole[:length] for length in (0, 5, 100, len(whole) - 1)]
    for content in [*flipped, *cut, (folder / clip_file(0)).read_bytes()]:
        file.write_bytes(content)
        with pytest.raises(FileError, match=r"000003\.safetensors"):
            dataset.clip(2)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"version": 2, "clips": 7}, "version 2.*upgrade"),
        ({"format": "web app"}, "not the manifest"),
        ({"clips": [{"name": "a"}]}, "damaged"),
        ({"clips": [{"name": "a", "split": "val", "frames": 3}]}, "split must be one of"),
    ],
)
def test_a_manifest_that_cannot_be_used_says_why(folder, change, cause):
    file = folder / "manifest.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | change))
    with pytest.raises(FileError, match=rf"manifest\.json: .*{cause}"):
        ClipDataset(folder)


def test_a_manifest_saved_on_windows_opens(tmp_path):
    file = shutil.copytree(FORMAT_1, tmp_path / "copy") / "manifest.json"
    file.write_text(file.read_text(), encoding="utf-8-sig", newline="\r\n")
    assert len(ClipDataset(file.parent)) == 1


@pytest.mark.parametrize("bad", [{"split": "val"}, {"frames": 4}, {"crop": 5}, {"crop": (1, 2, 3)}])
def test_bad_arguments_are_named(folder, bad):
    with pytest.raises(ArgumentError, match=next(iter(bad))):
        ClipDataset(folder, **bad)[0]


@pytest.mark.parametrize("first", [0, 5 << 32])
def test_any_run_of_seeds_is_split_by_the_shares(first):
    splits = [Shares(0.1, 0.2).split_of(first + index) for index in range(100)]
    assert abs(splits.count("validation") - 10) <= 2
    assert abs(splits.count("test") - 20) <= 2
