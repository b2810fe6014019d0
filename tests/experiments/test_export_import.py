import json
from pathlib import Path

import pytest
import torch

from stillray.datasets import ClipDataset, cornell_box, random_clips
from stillray.render import read_image
from stillray.render.io import write_exr


def write(name, value, channels=3, size=(4, 6)):
    write_exr(name, torch.full((channels, *size), float(value)))


def colors(dataset):
    """Each clip's noisy values, version by version, and its reference's."""
    clips = map(dataset.clip, range(len(dataset)))
    return [
        ([one.color[:, 0, 0, 0].tolist() for one in x.noisy], x.references[:, 0, 0, 0, 0].tolist())
        for x in clips
    ]


def test_export_follows_oidns_layout_and_imports_again(stillray, monkeypatch):
    monkeypatch.setattr(random_clips, "random_scene", lambda *_, **__: cornell_box())
    stillray("generate clips=2 frames=2 width=8 height=6 reference_spp=2 split.validation=0.2")
    assert stillray("export")[0] == 0
    clip, folder = (
        ClipDataset("out/generate", "validation").clip(0),
        Path("out/export/valid/000001"),
    )
    samples = [f"000{n}.{feature}" for n in (1, 2) for feature in ("alb", "hdr", "nrm")]
    names = [f"frame_000{i}_{sample}.exr" for i in (0, 1) for sample in (*samples, "ref.hdr")]
    # OIDN takes the last of a view's names for its reference.
    assert sorted(file.name for file in folder.iterdir()) == ["frame.json", *names]
    assert json.loads((folder / "frame.json").read_text()) == {"exposure": clip.exposure}
    pair = clip.take(1)
    albedo = (pair.noisy.albedo + pair.noisy.specular_albedo).clamp(max=1)
    expected = {"0002.alb": albedo, "0002.nrm": pair.noisy.normal, "ref.hdr": pair.reference}
    for name, frames in expected.items():
        assert torch.equal(read_image(folder / f"frame_0001_{name}.exr"), frames[1])

    assert "2 train, 2 validation, 0 test" in stillray("import input=out/export")[1]
    back = ClipDataset("out/import", "validation").clip(1).take(1)
    assert torch.equal(back.noisy.color, pair.noisy.color[1:])
    torch.testing.assert_close(back.reference, pair.reference[1:], rtol=2**-11, atol=2**-25)
    torch.testing.assert_close(back.noisy.normal, pair.noisy.normal[1:], rtol=0, atol=2**-9)


def test_the_highest_sample_is_the_reference_and_a_folder_is_a_scene(stillray):
    for scene in range(4):
        for name, value in {"4spp.hdr.exr": 1, "16SPP.HDR.EXR": 2, "128spp.hdr.exr": 1e6}.items():
            write(f"in/é {scene}/a.b_{name}", value)
            write(f"in/é {scene}/c_{name}", value)
    Path("in/é 0/._c_1spp.hdr.exr").write_text("macOS")
    assert stillray("import input=in split.validation=0.25 split.test=0")[0] == 0
    assert colors(ClipDataset("out/import")) == [([[1], [2]], [1e6])] * 6
    clips = json.loads(Path("out/import/manifest.json").read_text())["clips"]
    assert len({one["name"][:3] for one in clips if one["split"] == "validation"}) == 1


def test_sequences_pair_by_shot_and_number_and_are_cut(stillray):
    for shot, base in (("hall", 10), ("yard", 20)):
        for number in (1, 2, 3, 5):
            write(f"noisy/{shot}_color_{number:04}.exr", base + number)
            write(f"noisy/{shot}_motion_{number:04}.exr", 0.25, channels=2)
            write(f"clean/{shot}_ref_{number}.exr", 100 + base + number)
    words = "import input=noisy reference=clean frames=2 motion_axes=+x-y split.test=0.5"
    assert "3 train, 0 validation, 3 test" in stillray(words)[1]
    runs = [[base + n for n in run] for base in (10, 20) for run in ([1, 2], [3], [5])]
    assert colors(ClipDataset("out/import", None)) == [([x], [100 + n for n in x]) for x in runs]
    (pairs,) = ClipDataset("out/import", frames=2)
    assert pairs[1].noisy.motion[0, :, 0, 0].tolist() == [0.25, -0.25]


@pytest.mark.parametrize(
    ("noisy", "clean"),
    [
        ("a/{}_noisy.exr", "a/{}_clean.exr"),
        ("a/{}.exr", "a/GT-{}.exr"),
        ("a/{}_4spp.exr", "a/{}_ref.exr"),
        ("a/{}_4spp.exr", "b/{}_4096spp.exr"),
        ("a/{}_color.0007.EXR", "a/{}_reference.0007.exr"),
    ],
)
@pytest.mark.parametrize("scenes", [["Bath room"], ["Bath room", "yard"]])
def test_pairs_are_found_as_people_name_them(stillray, noisy, clean, scenes):
    for number, scene in enumerate(scenes):
        write(noisy.format(scene), number)
        write(clean.format(scene), number + 10)
    assert stillray(f"import input=a reference={clean[0]}")[0] == 0
    assert colors(ClipDataset("out/import", None)) == [([[0]], [10]), ([[1]], [11])][: len(scenes)]


def test_guides_may_lie_among_the_pairs(stillray):
    for scene in ("hall", "yard"):
        for name, value in {"noisy": 1, "albedo": 0.5, "ref": 2}.items():
            write(f"a/{scene}_{name}.exr", value)
    assert "Found color, albedo" in stillray("import input=a reference=a")[1]
    assert colors(ClipDataset("out/import", None)) == [([[1]], [2])] * 2


def test_a_scene_at_several_sample_counts_stays_in_one_split(stillray):
    for name in ("a/hall_1spp", "a/hall_4spp", "a/hall_16spp", "a/yard_1spp", "b/hall", "b/yard"):
        write(f"{name}.exr", 1)
    stillray("import input=a reference=b split.test=0.5")
    assert {len(ClipDataset("out/import", split)) for split in ("train", "test")} == {1, 3}


def test_unrelated_pictures_are_scenes_of_their_own(stillray):
    for number in range(10):
        write(f"noisy/{number}.exr", number)
        write(f"clean/{number}.exr", number + 0.5)
    words = "import input=noisy/#.exr reference=clean/#.exr"
    assert "10 train, 0 validation" in stillray(words)[1]
    assert "8 train, 1 validation, 1 test" in stillray(f"{words} temporal=false")[1]
    assert colors(ClipDataset("out/import", None)) == [([[n]], [n + 0.5]) for n in range(10)]


@pytest.mark.parametrize(
    ("files", "keys", "cause"),
    [
        ({"a.exr": 1}, "input=in", "give reference="),
        ({"a_1.hdr.exr": 1}, "input=in", "needs a noisy sample and a reference"),
        ({"a_1.hdr.exr": "nan", "a_gt.hdr.exr": 1}, "input=in", "a_1.hdr.exr: the colour holds"),
        ({"a_1.hdr.exr": 1, "a_01.hdr.exr": 1}, "input=in", "are the same sample"),
        ({"a.exr": 1}, "input=in/a.exr reference=small.exr", "a.exr is 6x4, but small.exr is 2x2"),
        ({"a.exr": 1}, "input=in reference=in", "its own reference"),
        ({"1.exr": 1, "2.exr": 1}, "input=in reference=small.exr", "no reference for in/1.exr"),
    ],
)
def test_pairs_that_do_not_fit_are_named_and_nothing_is_written(stillray, files, keys, cause):
    write("small.exr", 1, size=(2, 2))
    for name, value in files.items():
        write(f"in/{name}", value)
    code, _, said = stillray(f"import {keys}")
    assert code == 1
    assert cause in said
    assert not Path("out").exists()
