"""What a saved scene keeps of the games' features, and its warnings for the rest."""

import math
import warnings

import pytest
import torch

from stillray import StillrayWarning
from stillray.render import (
    Camera,
    Flashlight,
    HeightFog,
    Material,
    PointLight,
    Scene,
    Skybox,
    SpotLight,
    SunLight,
    TextureMapping,
    Zone,
    load_scene,
    save_scene,
)
from support import front_camera, lamp, render, uniforms, wall

IMAGES = {name: uniforms(3, 16, seed).view(3, 4, 4) for seed, name in enumerate("ab")}


def staged(material=None, **parts):
    return Scene.build([wall(0, material, 1, name="wall")], textures=IMAGES, **parts)


def warned(scene, folder):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        save_scene(scene, folder / "scene.glb")
    return [str(one.message).split(".glb: ")[1] for one in caught]


OF_MATERIALS = {"brightness_bump": 0.02, "glow_gain": 10.0}
OF_MATERIALS |= dict.fromkeys(["passes_light", "additive", "modulated", "decal"], True)
OF_LIGHTS = {"signal": "pulse", "shape": "disco", "baked": True, "fog": 1.0, "haze": 0.1}


@pytest.mark.parametrize("key", OF_MATERIALS)
def test_a_value_of_a_material_is_named(key, tmp_path):
    scene = staged(Material(name="sign", **{key: OF_MATERIALS[key]}))
    assert warned(scene, tmp_path) == [f"{key} is dropped from material 'sign'"]


def test_a_name_that_materials_share_is_given_once(tmp_path):
    scene = Scene.build([wall(-z, Material(name="sign", glow_gain=2)) for z in range(3)])
    assert warned(scene, tmp_path) == ["glow_gain is dropped from material 'sign'"]


def test_a_detail_texture_is_named(tmp_path):
    scene = staged(Material(name="sign", textures={"detail": "a"}))
    assert warned(scene, tmp_path) == ["the detail texture is dropped from material 'sign'"]


@pytest.mark.parametrize(("key", "value"), {**OF_LIGHTS, "reach": math.inf}.items())
def test_a_value_of_many_lights_is_named_once(key, value, tmp_path):
    lights = [SunLight(), *[PointLight(position=(0, 0, 1), **{key: value})] * 10]
    (message,) = warned(staged(lights=lights), tmp_path)
    assert message.endswith(f"{key} is dropped from lights 1, 2, 3, 4, 5, 6, 7, 8 and 2 more")


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("zones", [Zone((0, 0, 0), (1, 1, 1))]),
        ("height_fog", HeightFog(0.1)),
        ("flashlight", Flashlight()),
        ("skybox", Skybox(staged())),
        ("wetness", torch.tensor(0.5)),
        *((key, ["wall"]) for key in ("hidden", "shadowless", "characters")),
    ],
)
def test_a_setting_of_the_scene_is_named(key, value, tmp_path):
    scene = staged()
    setattr(scene, key, value)
    assert warned(scene, tmp_path) == [f"scene.{key} is dropped"]


def test_a_lens_is_named(tmp_path):
    cameras = [front_camera(), Camera.look_at((0, 0, 3), (0, 0, 0), aperture=0.05)]
    (message,) = warned(staged(cameras=cameras), tmp_path)
    assert message == "the lens (aperture and focus_distance) is dropped from camera 1"


def test_moving_textures_are_saved_as_they_are_at_the_moment(tmp_path):
    mapping = TextureMapping(pan=(0.3, 0.1), wave=(0.1, 0.2), frames=["a", "b"], frame_rate=1)
    scene = staged(lamp(textures={"emission": "a"}, mappings={"emission": mapping})).at(1.3)
    named = [message.split()[0] for message in warned(scene, tmp_path)]
    assert named == ["TextureMapping.pan", "TextureMapping.wave", "TextureMapping.frames"]
    scenes = scene, load_scene(tmp_path / "scene.glb")
    pictures = [render(one, front_camera(1, 90), 0, jitter=(0, 0)).color for one in scenes]
    torch.testing.assert_close(*pictures, atol=1e-3, rtol=0)


def test_a_reach_is_kept_as_a_range(tmp_path):
    lamps = [kind(position=(0, 0, 1), reach=4.5) for kind in (PointLight, SpotLight)]
    scene = staged(lights=[*lamps, PointLight(position=(0, 1, 1)), SunLight()])
    assert warned(scene, tmp_path) == []
    with pytest.warns(StillrayWarning, match="the range of lights is their reach"):
        assert load_scene(tmp_path / "scene.glb").lights.reach.tolist() == [4.5, 4.5, 0, math.inf]
