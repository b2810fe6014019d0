"""Saved scenes: they render as before, and their files hold what glTF's rules say."""

import io
import json
import math
import re
import struct
import warnings
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image

from stillray import ArgumentError, FileError, StillrayWarning
from stillray.datasets import cornell_box, interior
from stillray.render import (
    Camera,
    Material,
    Mesh,
    PointLight,
    Scene,
    SpotLight,
    SunLight,
    TextureMapping,
    load_scene,
    save_scene,
)
from stillray.render.io.gltf.container import Container
from stillray.render.scene.textures import Encoded
from support import ball, floor, front_camera, lambert, render, translation, wall


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a scène, 100%.glb"


def noise(*shape, seed=0):
    return torch.rand(shape, generator=torch.Generator().manual_seed(seed))


def staged(material=None, mesh=None, **parts):
    """A ball over a floor under an uneven sky, with textures of every kind to choose from."""
    if mesh is None:
        mesh = ball(material or lambert(), rings=6, smooth=True)
        mesh.uvs, mesh.second_uvs = mesh.vertices[:, :2] * 0.8 + 0.4, mesh.vertices[:, 1:] * 0.7
    textures = {
        "rgb": noise(3, 4, 6),
        "rgba": noise(4, 4, 6, seed=1),
        "grey": noise(1, 4, 6, seed=2),
        "small": noise(1, 2, 3, seed=2),
        "bright": noise(3, 4, 6, seed=3) * 5,
        "normals": noise(3, 4, 4, seed=4) * 0.4 + torch.tensor([0.3, 0.3, 0.6])[:, None, None],
        "bytes": Encoded((noise(4, 4, 6, seed=5) * 255).byte(), srgb=True),
        "data": Encoded((noise(3, 4, 6, seed=6) * 255).byte(), srgb=False),
    }
    defaults = {"environment": noise(3, 4, 8) + 0.2, "cameras": [front_camera(3.5)]}
    return Scene.build([mesh, floor(-1.1)], textures=textures, **defaults | parts)


def reloaded(scene, path):
    save_scene(scene, path)
    return load_scene(path)


def differing(scene, other, size=16, bounces=3):
    """The share of pixels that differ, with the same random numbers."""
    a, b = (render(one, size=size, bounces=bounces, spp=2).color.cpu() for one in (scene, other))
    assert a.any()
    return ((a - b).abs() > 2e-3 * (a + 0.1)).any(dim=1).float().mean()


def assert_same_picture(scene, other, **options):
    assert differing(scene, other, **options) < 0.01  # rounding may turn a rare path


def json_of(path):
    content = path.read_bytes()
    return json.loads(content[20 : 20 + struct.unpack_from("<I", content, 12)[0]])


@pytest.mark.parametrize("build", [cornell_box, interior])
def test_a_built_in_scene_comes_back_as_it_is_at_its_moment(build, path):
    scene = build().at(0.7)
    back = reloaded(scene, path)
    assert_same_picture(scene, back, bounces=2)
    assert torch.equal(back.vertices[back.faces], scene.vertices[scene.faces])
    assert torch.equal(back.object_ids, scene.object_ids)
    assert all(name in ("", own) for name, own in zip(scene.object_names, back.object_names))
    assert back.materials.names == scene.materials.names
    assert (set(back.textures), back.exposure) == (set(scene.textures), scene.exposure)


TURNED = TextureMapping(matrix=((1.2, 0.6, 0.1), (1.6, -0.45, 0.3)), wrap=("mirror", "clamp"))
SECOND = TextureMapping(uv_set=1, nearest=True)
METAL = {"metallic": 1.0, "roughness": 0.4}
GLASS = {"transmission": 1.0, "roughness": 0.0}
COAT = {"clearcoat": 0.9, "clearcoat_roughness": 0.4}
SHEEN = {"sheen_color": (0.9, 0.5, 0.2), "sheen_roughness": 0.7}
# Each is the fields that make a feature count, and then the feature.
FEATURES = [
    ({}, {"base_color": (0.2, 0.5, 1.7), "roughness": 0.3, "metallic": 0.4}),
    ({}, {"emission": (9.0, 0.5, 2.0)}),
    ({}, {"specular": 0.3, "specular_color": (3.0, 1.0, 0.2), "ior": 1.9}),
    ({}, {"unlit": True, "textures": {"base_color": "rgb"}}),
    ({}, {"blend": True, "alpha": 0.6}),
    ({}, {"alpha": 0.3}),
    ({}, GLASS),
    ({}, COAT),
    ({}, SHEEN),
    (GLASS, {"thin": True}),
    (GLASS, {"absorption": (0.2, 3.0, 0.0)}),
    (GLASS | {"emission": (1.0, 1.0, 0.5)}, {"double_sided": True}),
    (METAL, {"anisotropy": 0.8, "anisotropy_angle": 30.0}),
    (METAL | {"anisotropy": 0.8}, {"textures": {"anisotropy": "rgb"}}),
    *(({}, {"textures": {"base_color": name}}) for name in ("rgba", "grey", "bytes", "data")),
    ({"base_color": (0.1, 0.2, 0.15)}, {"textures": {"base_color": "bright"}}),
    ({"emission": (0.5, 2.0, 1.0)}, {"textures": {"emission": "bright"}}),
    ({}, {"textures": {"base_color": "rgb", "alpha": "rgba"}, "alpha_cutoff": 0.4}),
    ({}, {"textures": {"base_color": "bytes", "alpha": "bytes"}, "blend": True}),
    ({}, {"textures": {"alpha": "grey"}, "mappings": {"alpha": TURNED}}),
    (METAL, {"textures": {"roughness": "grey", "metallic": "rgb"}}),
    (METAL, {"textures": {"roughness": "data", "metallic": "data"}}),
    (METAL, {"textures": {"roughness": "rgb"}}),
    (METAL, {"textures": {"metallic": "grey"}}),
    ({}, {"textures": {"normal": "normals"}, "normal_scale": 1.5}),
    ({"roughness": 0.3}, {"textures": {"specular": "rgb", "specular_color": "bright"}}),
    (GLASS, {"textures": {"transmission": "rgb"}}),
    (COAT, {"textures": {"clearcoat": "rgb", "clearcoat_roughness": "rgb"}}),
    (COAT, {"textures": {"clearcoat_normal": "normals"}, "clearcoat_normal_scale": 2.0}),
    (SHEEN, {"textures": {"sheen_color": "rgb", "sheen_roughness": "rgba"}}),
    ({"textures": {"base_color": "rgb"}}, {"mappings": {"base_color": TURNED}}),
    ({"textures": {"base_color": "rgb"}}, {"mappings": {"base_color": SECOND}}),
]


@pytest.mark.parametrize(("setting", "feature"), FEATURES)
def test_a_material_renders_as_before(setting, feature, path):
    scene = staged(Material(**setting | feature))
    assert differing(scene, staged(Material(**setting))) > 0.05
    assert_same_picture(scene, reloaded(scene, path))


def test_vertex_colours_and_their_alpha_come_back(path):
    mesh = ball(lambert(), rings=6)
    scene = staged(mesh=replace(mesh, colors=noise(len(mesh.vertices), 4)))
    assert_same_picture(scene, reloaded(scene, path))


@pytest.mark.parametrize("smooth", [True, False])
def test_tangents_come_back(smooth, path):
    mesh = ball(Material(textures={"normal": "normals"}), rings=6, smooth=smooth)
    mesh.uvs = mesh.vertices[:, :2]
    scene = staged(mesh=replace(mesh, tangents=[[0, 2, 0.5, -1]] * len(mesh.vertices)))
    assert differing(scene, staged(mesh=mesh)) > 0.05
    assert_same_picture(scene, reloaded(scene, path))


def test_flat_faces_stay_flat_beside_smooth_ones(path):
    smooth, flat = (ball(lambert(), 0.7, (x, 0, 0), 4, smooth=x < 0) for x in (-0.7, 0.7))
    scene = Scene.build([smooth, flat, floor(-1)], environment=noise(3, 4, 8))
    scene.object_ids, scene.material_ids = scene.object_ids // 2, scene.material_ids * 0
    scene.cameras = [front_camera()]
    back = reloaded(scene, path)
    torch.testing.assert_close(render(back, size=16).normal, render(scene, size=16).normal)
    assert len(back.object_names) == 2
    assert not back.normals[-4:].any()


def test_an_object_of_several_materials_keeps_each_face_s_own(path):
    scene = staged(Material(name="red", base_color=(1, 0, 0)))
    scene.material_ids[:100:2], scene.object_names[0] = 1, "ball"
    back = reloaded(scene, path)
    assert back.object_names[:2] == ["ball", "ball"]
    assert_same_picture(scene, back)


@pytest.mark.parametrize(
    "light",
    [
        PointLight(position=(1, 2, 2), intensity=(30, 4, 0), radius=0.5),
        SunLight(direction=(0, -2, 0), irradiance=(0.2, 0.5, 0.4), angle=20),
        SpotLight(position=(1, 3, 2), direction=(-1, -3, -2), radius=0.3, inner_angle=10),
        SpotLight(position=(0, 0, 3), direction=(0, 0, -1), inner_angle=15, outer_angle=15),
    ],
)
def test_a_light_comes_back_with_its_size(light, path):
    scene = staged(lights=[light], environment=None)
    back = reloaded(scene, path)
    assert torch.equal(back.lights.size, scene.lights.size)
    assert_same_picture(scene, back)


def test_every_camera_of_every_batch_comes_back(path):
    pair = Camera.look_at([(1, 2, 3), (0, 5, 0)], (0, 0, 0), (1, 1, 0), 25, ortho_height=(0, 3))
    calibrated = Camera.from_opencv([[50, 0, 20], [0, 60, 9], [0, 0, 1]], torch.eye(4), 32, 24)
    back = Camera.cat(reloaded(staged(cameras=[pair, calibrated]), path).cameras)
    given = Camera.cat([pair, calibrated])
    torch.testing.assert_close(back.to_world, given.to_world)
    torch.testing.assert_close(back.intrinsics(32, 24), given.intrinsics(32, 24))


def test_tensors_may_want_gradients_on_any_device_and_stay_as_they_are(device, path):
    scene = staged(Material(textures={"base_color": "rgb"}), lights=[SunLight()]).to(device)
    for tensor in scene.vertices, scene.environment, scene.lights.direction, scene.textures["rgb"]:
        tensor.requires_grad_()
    scene.materials.roughness = (scene.materials.roughness.requires_grad_() * 0.5).double()
    scene.cameras[0].to_world.requires_grad_()
    save_scene(scene, path)
    assert torch.equal(scene.textures["rgb"].cpu(), noise(3, 4, 6))
    with torch.no_grad():
        assert_same_picture(scene, load_scene(path, device=device))


def test_the_file_holds_what_another_reader_expects(path):
    textures = {"base_color": "bytes", "roughness": "data"}
    scene = staged(Material(emission=(8.0, 2.0, 0.0), textures=textures))
    save_scene(scene, path)
    root, file = json_of(path), Container(path)
    material = root["materials"][0]
    assert material["emissiveFactor"] == [1, 0.25, 0]
    assert material["extensions"]["KHR_materials_emissive_strength"] == {"emissiveStrength": 8}
    assert "KHR_materials_emissive_strength" in root["extensionsUsed"]
    assert "extensionsRequired" not in root
    assert all(view["byteOffset"] % 4 == 0 for view in root["bufferViews"])
    color, packed = (
        np.asarray(Image.open(io.BytesIO(file.view_bytes(image)))).transpose(2, 0, 1)
        for image in file.root.children("images")
    )
    assert (color == scene.textures.stored("bytes").texels[:3].numpy()).all()
    assert (packed[1] == scene.textures.stored("data").texels[1].numpy()).all()
    assert (packed[2] == 255).all()


@pytest.mark.parametrize(
    "fields", [{"anisotropy": 0.5}, COAT | {"textures": {"clearcoat_normal": "normals"}}]
)
def test_a_layer_gets_the_normal_map_that_gltf_requires_but_only_in_the_file(fields, path):
    back = reloaded(staged(mesh=ball(Material(**fields), rings=3)), path)
    root = json_of(path)
    assert root["materials"][0]["normalTexture"]["scale"] == 0
    assert "TEXCOORD_0" in root["meshes"][0]["primitives"][0]["attributes"]
    assert "normal" not in back.materials.textures[0]


def test_a_float_texture_keeps_16_bits(path):
    scene = staged(Material(textures={"base_color": "rgba", "alpha": "rgba"}))
    back = reloaded(scene, path)
    torch.testing.assert_close(back.textures["rgba"], scene.textures["rgba"], atol=2e-5, rtol=0)


BOTH = {"roughness": "rgb", "metallic": "rgb"}
SHEARED = TextureMapping(matrix=((1, 0.5, 0), (0, 1, 0)))


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"textures": {"bump": "grey"}}, "'odd': its bump texture 'grey'"),
        ({"ior": 0.7}, "'odd': an ior below 1"),
        ({"unlit": True, "base_color": (2, 1, 1)}, "'odd': an unlit base_color"),
        ({"textures": BOTH, "mappings": {"metallic": TURNED}}, "roughness and metallic share"),
        ({"textures": {"base_color": "rgb", "alpha": "small"}}, "'rgb' and 'small' .* resampled"),
        ({"textures": {"normal": "normals"}, "mappings": {"normal": SHEARED}}, "normal: the shear"),
    ],
)
def test_what_gltf_cannot_hold_of_a_material_is_named(fields, words, path):
    with pytest.warns(StillrayWarning, match=words):
        save_scene(staged(Material(name="odd", **fields)), path)
    assert load_scene(path).materials.names[0] == "odd"


def test_a_measured_metal_keeps_its_colour_head_on(path):
    gold = Material(base_color=(1, 1, 1), metallic=1, metal_eta=(1, 2, 3), metal_k=(2, 3, 0))
    with pytest.warns(StillrayWarning, match="metal_eta and metal_k"):
        back = reloaded(staged(gold), path)
    assert back.materials.base_color[0].tolist() == pytest.approx([4 / 8, 10 / 18, 4 / 16])


def test_what_gltf_cannot_hold_of_meshes_lights_and_textures_is_named(path):
    tangents = [[1, 0, 0, 1]] + [[0] * 4] * 3
    material = Material(textures={"base_color": "chain"})
    mesh = wall(material=material, name="odd", colors=[[2, 1, 1]] * 4, tangents=tangents)
    chain = Encoded(noise(3, 2, 2), False, (noise(3, 1, 1),))
    lights = [SpotLight(position=(0, 0, 1), outer_angle=120)]
    with pytest.warns(StillrayWarning) as caught:
        back = reloaded(Scene.build([mesh], textures={"chain": chain}, lights=lights), path)
    words = "'chain': its stored mips", "'odd': vertex colours", "'odd': its tangents", "light 0"
    assert all(word in str(one.message) for word, one in zip(words, caught, strict=True))
    assert back.lights.outer_angle.tolist() == [90]


def test_the_sky_lies_beside_the_file_and_moves_with_it(path, tmp_path_factory):
    scene = staged(environment_rotation=70, exposure=3)
    save_scene(scene, path)
    assert {one.name for one in path.parent.iterdir()} == {path.name, f"{path.stem}.sky.exr"}
    moved = path.parent.rename(tmp_path_factory.mktemp("moved") / "there") / path.name
    back = load_scene(moved, environment_rotation=5)
    assert torch.equal(back.environment, scene.environment)
    assert (back.environment_rotation, back.exposure) == (75, 3)


def test_a_given_environment_replaces_the_saved_one_unread(path):
    save_scene(staged(environment_rotation=70, exposure=3), path)
    sky = path.with_suffix(".sky.exr")
    sky.write_text("damaged")
    back = load_scene(path, environment=torch.ones(3, 1, 2))
    assert (back.environment.shape, back.environment_rotation, back.exposure) == ((3, 1, 2), 0, 1)
    with pytest.raises(FileError, match=r"sky\.exr"):
        load_scene(path)


def test_a_missing_sky_is_named(path):
    save_scene(staged(lights=[SunLight()]), path)
    path.with_suffix(".sky.exr").unlink()
    with pytest.warns(StillrayWarning, match=r"the sky .*sky\.exr' is no file"):
        assert load_scene(path).environment is None


def test_a_dark_scene_stays_dark(path):
    assert reloaded(staged(environment=None), path).environment is None
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("extras", ["text", [1], {"exposure": 5}])
def test_other_programs_extras_are_passed_over(gltf, extras):
    gltf["scenes"][0]["extras"] = extras
    with pytest.warns(StillrayWarning, match="default sky"):
        assert load_scene(gltf.save()).exposure == 1


@pytest.mark.parametrize(
    "ours", [{"exposure": 0}, {"exposure": "1"}, {"environment": {"uri": "data:;base64,AAAA"}}]
)
def test_damaged_extras_of_ours_are_named(gltf, ours):
    gltf["scenes"][0]["extras"] = {"stillray": ours}
    with pytest.raises(FileError, match=rf"scenes\[0\]\.extras\.stillray\.{next(iter(ours))}"):
        load_scene(gltf.save())


@pytest.mark.parametrize("suffix", [".glb", ".sky.exr"])
def test_a_file_is_replaced_only_on_request(path, suffix):
    mine = path.with_suffix(suffix)
    mine.write_text("mine")
    with pytest.raises(FileError, match=f"{re.escape(suffix)} exists; pass overwrite=True"):
        save_scene(staged(), path)
    assert (list(path.parent.iterdir()), mine.read_text()) == ([mine], "mine")
    save_scene(staged(), path, overwrite=True)
    assert load_scene(path).environment.shape == (3, 4, 8)


def test_a_failure_while_writing_leaves_the_old_files(path, monkeypatch):
    save_scene(staged(), path)
    before = {one: one.read_bytes() for one in path.parent.iterdir()}

    def fail(*_):
        raise OSError("the disk is full")

    monkeypatch.setattr("stillray.render.io.save.write_exr", fail)
    with pytest.raises(FileError, match="the disk is full"):
        save_scene(staged(exposure=2), path, overwrite=True)
    assert {one: one.read_bytes() for one in path.parent.iterdir()} == before


@pytest.mark.parametrize(
    "name",
    ["normals", "environment", "materials.roughness", "lights.intensity", "textures['rgb']"],
)
def test_a_nan_is_refused_by_name(name, path):
    scene = staged(Material(textures={"base_color": "rgb"}), lights=[SunLight()])
    eval(f"scene.{name}", {"scene": scene}).view(-1)[0] = math.nan
    with pytest.raises(ArgumentError, match=re.findall(r"\w+", name)[-1] + ".* holds a NaN"):
        save_scene(scene, path)
    assert not list(path.parent.iterdir())


def test_bad_arguments_are_named(path):
    empty = Scene.build([Mesh(torch.zeros(0, 3), torch.zeros(0, 3, dtype=torch.int32))])
    for scene, target, words in [
        (staged(), path.with_suffix(".gltf"), r"end in \.glb"),
        (staged(), path.parent / "a\\b.glb", "backslash"),
        (staged(), None, "path must be a path"),
        (path, staged(), "scene must be a Scene"),
        (empty, path, "no triangles"),
    ]:
        with pytest.raises(ArgumentError, match=words):
            save_scene(scene, target)
    path.mkdir()
    with pytest.raises(FileError, match="is a folder"):
        save_scene(staged(), path, overwrite=True)


def test_a_moving_scene_is_saved_still(path):
    scene = Scene.build([wall(motion=lambda seconds: translation(x=seconds))]).at(2)
    back = reloaded(scene, path)
    assert back.duration == 0
    assert back.vertices[:, 0].mean() == 2


@pytest.mark.parametrize(
    "name", ["TextureTransformTest", "MultiUVTest", "Fox", "NegativeScaleTest", "BoxVertexColors"]
)
def test_a_sample_renders_as_before(data, name, path):
    with warnings.catch_warnings(action="ignore", category=StillrayWarning):
        scene = load_scene(min((data / "gltf" / name).glob("*.gl*"))).at(0.4)
    assert_same_picture(scene, reloaded(scene, path), bounces=1)
