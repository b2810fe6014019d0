import math

import pytest
import torch
from PIL import Image

from stillray import ArgumentError, FileError, StillrayWarning
from stillray.render import load_scene
from stillray.render.io import load_environment, write_exr


def test_any_letter_case_and_odd_names(gltf, load, tmp_path):
    path = gltf.save().rename(tmp_path / "a room, x=é.GLB")
    assert len(load(str(path)).faces) == 2


def test_files_that_are_no_scene(tmp_path):
    (tmp_path / "empty.obj").touch()
    (tmp_path / "folder.glb").mkdir()
    (tmp_path / "a.fbx").write_text("Kaydara")
    causes = {"empty.obj": "empty", "folder.glb": "not a file", "a.fbx": ".glb", "b.glb": "no such"}
    for name, cause in causes.items():
        with pytest.raises(FileError, match=f"{name}: .*{cause}"):
            load_scene(tmp_path / name)


@pytest.mark.parametrize(
    "arguments",
    [
        {"environment": torch.ones(4, 8, 3)},
        {"environment": torch.full((3, 1, 2), math.nan)},
        {"environment": 1},
        {"environment_rotation": "left"},
        {"device": "gpu"},
        {"scene": 1},
        {"scene": -1},
        {"scene": ""},
        {"scene": False},
        {"scene": [0]},
        {"animation": 0},
    ],
)
def test_a_bad_argument_is_not_blamed_on_the_file(gltf, arguments):
    with pytest.raises(ArgumentError, match=next(iter(arguments))):
        load_scene(gltf.save(), **arguments)


def test_a_scene_is_chosen_by_name_or_index(gltf):
    gltf["scene"] = gltf.add("scenes", name="attic", nodes=[gltf.add("nodes", mesh=0, name="up")])
    gltf.material["emissiveFactor"] = [1, 1, 1]
    for choice, name in [(None, "up"), ("attic", "up"), (1, "up"), (0, "nodes[0]")]:
        assert load_scene(gltf.save(), scene=choice).object_names == [name]
    with pytest.raises(ArgumentError, match=r"scene='Attic' .*scene.glb.*: 0, 1 \('attic'\)"):
        load_scene(gltf.save(), scene="Attic")


@pytest.mark.parametrize("key", ["scene", "animation"])
def test_other_formats_have_nothing_to_choose(tmp_path, key):
    (tmp_path / "a.obj").write_text("v 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 3\n")
    with pytest.raises(ArgumentError, match=f"{key}='walk' .*a.obj, whose {key}s are: none"):
        load_scene(tmp_path / "a.obj", **{key: "walk"})


def test_only_a_file_without_light_gets_the_default_sky(gltf):
    with pytest.warns(StillrayWarning, match="default sky") as caught:
        sky = load_scene(gltf.save()).environment
    assert len(caught) == 1
    assert sky.min() > 0
    row, column = divmod(sky.sum(0).argmax().item(), sky.shape[2])
    assert row < sky.shape[1] / 2, "the sun is up"
    assert 0.25 < column / sky.shape[2] < 0.75, "and on the +Z side, with the default camera"
    gltf.material["emissiveFactor"] = [0, 0, 1]
    assert load_scene(gltf.save()).environment is None
    gltf.material.clear()
    gltf["extensions"] = {"KHR_lights_punctual": {"lights": [{"type": "point"}]}}
    gltf["nodes"][0]["extensions"] = {"KHR_lights_punctual": {"light": 0}}
    assert load_scene(gltf.save()).environment is None


def test_an_emission_under_a_black_texture_is_no_light(gltf):
    image = Image.new("RGBA", (2, 2), (0, 0, 0, 128))
    gltf.material.update(emissiveFactor=[1, 1, 1], emissiveTexture=gltf.texture(image))
    with pytest.warns(StillrayWarning, match="default sky"):
        assert load_scene(gltf.save()).environment.min() > 0
    image.putpixel((1, 1), (0, 0, 1, 255))
    gltf.material["emissiveTexture"] = gltf.texture(image)
    assert load_scene(gltf.save()).environment is None


def test_a_sky_tensor_keeps_its_gradient(gltf):
    sky = torch.ones(3, 2, 4, requires_grad=True)
    scene = load_scene(gltf.save(), environment=sky, environment_rotation=90)
    scene.environment.sum().backward()
    assert (sky.grad.sum(), scene.environment_rotation) == (24, 90)
    turn = torch.tensor(90.0, requires_grad=True)
    assert (
        load_scene(gltf.save(), environment=sky, environment_rotation=turn).environment_rotation
        is turn
    )


def test_a_grey_sky_file_with_ringing(gltf, tmp_path):
    write_exr(tmp_path / "sky.exr", torch.tensor([[[2, -0.001]]]))
    scene = load_scene(gltf.save(), environment=tmp_path / "sky.exr")
    assert scene.environment.tolist() == [[[2, 0]]] * 3


@pytest.mark.parametrize(
    ("texel", "cause"), [(math.nan, "NaN"), (math.inf, "infinity"), (-1, "negative light")]
)
def test_a_bad_sky_is_refused(tmp_path, texel, cause):
    write_exr(tmp_path / "sky.exr", torch.tensor([[[2.0, texel]]]))
    with pytest.raises(FileError, match=f"sky.exr: .*{cause}"):
        load_environment(tmp_path / "sky.exr")


def test_sample_skies(data):
    for name in ("sunrise.exr", "interior.exr", "venice_sunset_1k.hdr"):
        sky = load_environment(data / "envmaps" / name)
        assert sky.shape == (3, 512, 1024)
        assert sky.min() >= 0


@pytest.mark.parametrize(("winding", "inside"), [(-1, True), (1, False)])
def test_the_camera_goes_inside_a_box_that_glows_inwards(winding, inside, tmp_path):
    corners = [f"v {x} {y} {z}" for x in (0, 2) for y in (0, 2) for z in (0, 2)]
    sides = ["1243", "5786", "1562", "3487", "1375", "2684"]
    faces = ["f " + " ".join(side[::winding]) for side in sides]
    (tmp_path / "box.mtl").write_text("newmtl glow\nKe 1 1 1")
    (tmp_path / "box.obj").write_text(
        "\n".join(["mtllib box.mtl", "usemtl glow", *corners, *faces])
    )
    eye = load_scene(tmp_path / "box.obj").cameras[0].eye
    assert bool(((eye > 0) & (eye < 2)).all()) == inside
