"""Textures that pan, wave and change frames on the scene's clock."""

import math

import pytest
import torch

from stillray import ArgumentError
from stillray.render import Scene, SunLight, TextureMapping
from stillray.render.scene.dressing import dressed
from stillray.render.scene.materials import TEXTURE_SLOTS
from stillray.render.shading import mip_chains
from stillray.render.shading.placement import placement_table
from support import floor, front_camera, lambert, lamp, render, uniforms, wall, white_sky

IMAGES = {name: uniforms(4, 64, seed).view(4, 8, 8) for seed, name in enumerate("abc")}
LAYERED = {"roughness": 0.5, "metallic": 0.5, "transmission": 0.5, "anisotropy": 0.5}
LAYERED |= {"clearcoat": 0.5, "clearcoat_roughness": 0.5, "sheen_color": (0.5,) * 3}


def sign(mapping, slots=("emission",), texture="a", material=None, **parts):
    material = material or lamp()
    material.textures = dict.fromkeys(slots, texture)
    material.mappings = dict.fromkeys(slots, mapping)
    return Scene.build([wall(0, material, 1)], **{"textures": IMAGES} | parts)


def filled(scene, bounces=0):
    """The picture that the wall just fills, a texel a pixel."""
    exact = {"jitter": (0, 0), "tracer": {"mips": False}}
    return render(scene, front_camera(1, 90), bounces, **exact).color[0]


def rolled(right, down, name="a"):
    return IMAGES[name][:3].roll((down, right), (1, 2))


@pytest.mark.parametrize("hours", [0, 1000])
def test_a_texture_pans_by_its_speed_times_the_time(hours):
    scene = sign(TextureMapping(pan=(0.25, -0.5))).at(1.5 + 3600 * hours)
    torch.testing.assert_close(filled(scene), rolled(-3, 6), atol=1e-4, rtol=0)


def test_a_clamped_texture_pans_away_for_good():
    scene = sign(TextureMapping(pan=(1, 0), wrap="clamp")).at(4.0)
    last_column = IMAGES["a"][:3, :, -1:].expand(3, 8, 8)
    torch.testing.assert_close(filled(scene), last_column, atol=1e-4, rtol=0)


@pytest.mark.parametrize(("seconds", "texels"), [(0, (0, 0)), (0.5, (1, 3)), (1.5, (2, 0))])
def test_a_texture_sways_by_the_sines_of_one_turn_and_of_two(seconds, texels):
    """At a twelfth of a turn the sines are 1/2 and sqrt(3)/2; at a quarter, 1 and 0."""
    mapping = TextureMapping(wave=(2 / 8, 2 * math.sqrt(3) / 8), wave_period=6)
    expected = rolled(-texels[0], -texels[1])
    torch.testing.assert_close(filled(sign(mapping).at(seconds)), expected, atol=1e-4, rtol=0)


def test_frames_show_in_turn_and_over_again():
    scene = sign(TextureMapping(frames=["b", "c", "a"], frame_rate=49))
    for index, name in enumerate("bcab"):  # 1 / 49 * 49 is below 1
        shown = filled(scene.at(index / 49))
        torch.testing.assert_close(shown, IMAGES[name][:3], atol=1e-4, rtol=0)
    assert scene.materials.textures == [{"emission": "a"}]


@pytest.mark.parametrize("slot", TEXTURE_SLOTS)
def test_every_slot_moves(slot):
    def picture(mapping, texture, seconds):
        material = lambert(emission=(0.3,) * 3, thin=True, bump_scale=0.1, **LAYERED)
        material.specular = 1.0
        lit = {"lights": [SunLight(direction=(0.3, -0.2, -1))], "environment": white_sky()}
        return filled(sign(mapping, [slot], texture, material, **lit).at(seconds), bounces=1)

    moving = TextureMapping(pan=(0.25, 0), frames=["a", "b"], frame_rate=1)
    still = picture(TextureMapping(matrix=((1, 0, 0.25), (0, 1, 0))), "b", 0)
    assert torch.equal(picture(moving, "a", 1), still)
    assert not torch.allclose(picture(moving, "a", 0), still, atol=1e-4)


def test_the_frame_that_shows_lights_the_room():
    textures = {"off": torch.zeros(3, 2, 2), "on": torch.ones(3, 2, 2)}
    screen = sign(TextureMapping(frames=["off", "on"]), texture="off", textures=textures)
    scene = screen.merged(Scene.build([floor(-1)]))
    lit = [render(scene.at(t), front_camera(), spp=4).diffuse.sum() for t in (0, 0.1)]
    assert lit[0] == 0
    assert lit[1] > 1


def test_no_mips_are_built_again_as_time_passes(monkeypatch):
    built, chain = [], mip_chains.color_chain
    monkeypatch.setattr(mip_chains, "color_chain", lambda *a: built.append(1) or chain(*a))
    mapping = TextureMapping(pan=(0.3, 0), wave=(0.1, 0.1), frames=list("abc"))
    scene = sign(mapping, ("base_color", "alpha"), material=lambert(), environment=white_sky())
    pictures = [filled(scene.at(index / 10), bounces=1) for index in range(4)]
    assert len(built) == 3
    assert not torch.equal(pictures[0], pictures[1])


def test_a_moving_mapping_has_one_layout_at_every_moment():
    assert placement_table([TextureMapping(pan=(1, 0))], 1, "cpu") is not None


def test_only_the_frame_that_shows_gets_a_gradient():
    textures = {name: image.clone().requires_grad_() for name, image in IMAGES.items()}
    filled(sign(TextureMapping(frames=list("abc")), textures=textures).at(0.1)).sum().backward()
    torch.testing.assert_close(textures["b"].grad[:3], torch.ones(3, 8, 8), atol=1e-3, rtol=0)
    assert not textures["a"].grad.any()


def test_frames_follow_their_textures_into_a_merged_scene():
    first = Scene.build([floor(-5)], textures={"b": torch.zeros(3, 2, 2)})
    scene = first.merged(sign(TextureMapping(frames=["a", "b"])))
    torch.testing.assert_close(filled(scene.at(0.1)), IMAGES["b"][:3], atol=1e-4, rtol=0)


def test_a_still_scene_is_its_own_dressing():
    scene = sign(TextureMapping())
    assert dressed(scene) is scene
    assert scene.duration == 0


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"pan": 1.0}, r"pan must be \(u, v\)"),
        ({"wave": (0, math.nan)}, "wave must be a finite number"),
        ({"wave_period": 0}, "wave_period must be above 0"),
        ({"frame_rate": -1}, "frame_rate must be above 0"),
        ({"frames": "abc"}, "frames must be a list"),
        ({"frames": [IMAGES["a"]]}, "frames cannot hold a Tensor"),
        ({"frames": ["a", "z"]}, "its emission frame 'z' is not in scene.textures"),
    ],
)
def test_bad_motion_is_named(fields, cause):
    with pytest.raises(ArgumentError, match=cause):
        sign(TextureMapping(**fields))


def test_frames_need_a_texture_in_their_slot():
    material = lamp(mappings={"emission": TextureMapping(frames=["a"])})
    with pytest.raises(ArgumentError, match="its emission has frames but no texture"):
        Scene.build([wall(0, material)], textures=IMAGES)
