"""Materials guessed from names, and overrides."""

import pytest
import torch

from stillray import ArgumentError, StillrayWarning
from stillray.render import Material, Scene, TextureMapping, guess_materials, load_scene
from stillray.render.scene.kinds import KINDS, kind_of
from support import front_camera, lambert, render, wall, white_sky

TEXTURES = dict.fromkeys(["maps/OldBrick02.png", "other"], torch.full((3, 2, 2), 0.5))


def level(*materials, names=None):
    names = names or [""] * len(materials)
    meshes = [wall(-z, m, name=name) for z, (m, name) in enumerate(zip(materials, names))]
    return Scene.build(meshes, textures=TEXTURES, environment=white_sky())


def of_objects(scene, key):
    return getattr(scene.materials, key)[scene.material_ids[::2]].tolist()


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        *(
            (name, "brick")
            for name in ("brick", "RED_BRICKS", "oldBrickWall2", "UTBrick", "a-brick")
        ),
        ("textures/wood/rough.Concrete.001.png", "concrete"),
        ("StoneTile_02", "tile"),
        ("steel plate", "metal"),
        ("wooden_crate", "wood"),
        *((name, None) for name in ("textile", "Hollywood", "environment", "office", "plain", "")),
    ],
)
def test_a_kind_is_the_last_whole_word_that_tells_one(name, kind):
    assert kind_of(name) == kind


def test_each_kind_has_its_bump_in_game_units():
    units = {"brick": 3, "stone": 3, "concrete": 1.5, "tile": 1.5, "metal": 1, "wood": 1, "x": 0}
    scene = guess_materials(level(*(lambert(name=name) for name in units)))
    assert (scene.materials.brightness_bump * 52.5).tolist() == pytest.approx(list(units.values()))
    assert scene.materials.metallic.tolist() == [0, 0, 0, 0, 1, 0, 0]
    assert scene.materials.specular.tolist() == [1, 1, 1, 1, 1, 1, 0]


def test_every_kind_renders():
    scene = level(*(lambert(name=kind, textures={"base_color": "other"}) for kind in KINDS))
    color = render(guess_materials(scene), front_camera(), size=4).color
    assert color.isfinite().all()
    assert color.any()


def test_the_texture_counts_first_and_the_object_last():
    textured = lambert(name="metal", textures={"base_color": "maps/OldBrick02.png"})
    scene = level(textured, lambert(name="metal"), lambert(), names=["wood", "wood", "oak"])
    assert of_objects(guess_materials(scene), "roughness") == pytest.approx([0.9, 0.4, 0.6])
    assert scene.materials.roughness.tolist() == [1, 1, 1]


def test_the_name_of_a_whole_level_tells_no_kind():
    scene = level(lambert(), lambert(), names=["water_temple"] * 2)
    assert not guess_materials(scene).materials.transmission.any()


def test_a_shared_material_is_copied_for_objects_that_differ():
    shared = lambert(name="default")
    scene = guess_materials(level(*[shared] * 4, names=["tile1", "door", "steel", "tile2"]))
    assert of_objects(scene, "roughness") == pytest.approx([0.25, 1, 0.4, 0.25])
    assert scene.materials.names == ["default"] * 3


def test_the_groups_of_an_obj_file_tell_kinds(tmp_path):
    text = "v 0 0 0\nv 1 0 0\nv 0 1 0\ng MetalDoor\nf 1 2 3\ng floor_tiles\nf 1 3 2\n"
    (tmp_path / "level.obj").write_text(text)
    with pytest.warns(StillrayWarning, match="sky"):
        scene = guess_materials(load_scene(tmp_path / "level.obj"))
    assert scene.materials.roughness[scene.material_ids].tolist() == pytest.approx([0.4, 0.25])


def test_a_guess_spoils_no_map_glass_or_lamp():
    maps = dict.fromkeys(["roughness", "metallic", "normal"], "other")
    scene = level(
        Material(name="brick", roughness=0.7, metallic=0.9, textures=maps),
        Material(name="brick", roughness=0.1, transmission=1.0),
        Material(name="brick", roughness=0.2, emission=(1, 1, 1)),
        Material(name="neon", emission=(0, 2, 0)),
    )
    guessed = guess_materials(scene).materials
    for key in ("roughness", "metallic", "brightness_bump", "emission", "transmission"):
        assert torch.equal(getattr(guessed, key), getattr(scene.materials, key))
    assert guessed.glow_gain.tolist() == [1, 1, 1, 10]


def test_neon_glows_with_its_picture():
    scene = guess_materials(level(lambert(0.8, name="NeonSign", textures={"base_color": "other"})))
    emission = render(scene, front_camera(), bounces=0, size=2).emission
    torch.testing.assert_close(emission, torch.full_like(emission, 0.8 * 0.5 * 4))


def test_overrides_match_any_name_in_any_case_and_later_ones_win():
    textured = lambert(textures={"base_color": "maps/OldBrick02.png"})
    scene = level(textured, lambert(name="Sign[1]"), lambert(name="wood"), names=["", "", "Door"])
    overrides = {
        "*oldbrick*": "plain",
        "sign[1]": {"kind": "neon", "glow_gain": 5, "additive": True},
        "door": {"roughness": 0.1, "passes_light": True},
        "D*": {"roughness": 0.2},
    }
    given = guess_materials(scene, overrides).materials
    assert given.roughness.tolist() == pytest.approx([1, 1, 0.2])
    assert (given.brightness_bump * 52.5).tolist() == pytest.approx([0, 0, 1])
    assert (given.glow_gain.tolist(), given.additive.tolist()) == ([1, 5, 1], [False, True, False])
    assert given.passes_light.tolist() == [False, False, True]


def test_overrides_work_without_guessing_and_reach_textures_and_mappings():
    mappings = {"base_color": TextureMapping(nearest=True)}
    belt = lambert(name="belt", textures={"base_color": "other"}, mappings=mappings)
    rule = {"textures": {"detail": "other"}, "mappings": {"base_color": {"pan": [1, 0]}}}
    scene = guess_materials(level(belt, lambert(name="metal")), {"belt": rule}, guess=False)
    assert not scene.materials.metallic.any()
    assert scene.materials.textures[0] == {"base_color": "other", "detail": "other"}
    assert scene.materials.mappings[0] == {"base_color": TextureMapping(nearest=True, pan=(1, 0))}
    assert scene.at(2).time == 2


def test_values_without_a_ceiling_or_a_sign_are_taken():
    rule = {"emission": [50, 0, 0], "ior": 2.5, "bump_scale": -1, "glow_gain": 20}
    rule |= {"unlit": True, "base_color": [3, 3, 3]}
    given = guess_materials(level(lambert(name="floor")), {"floor": rule}).materials
    assert {key: getattr(given, key)[0].tolist() for key in rule} == rule


def test_gradients_flow_back_to_the_scene():
    scene = level(lambert(name="neon"))
    scene.materials.base_color.requires_grad_()
    guess_materials(scene).materials.emission.sum().backward()
    assert scene.materials.base_color.grad.tolist() == [[4, 4, 4]]


def test_a_scene_without_triangles_is_guessed_too():
    assert len(guess_materials(Scene.build([])).materials) == 1


def test_an_override_that_matches_nothing_is_named():
    with pytest.warns(StillrayWarning, match=r"'flor\*' matches no material, texture or object"):
        guess_materials(level(lambert(name="floor")), {"flor*": "tile", "floor": "tile"})


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        (["floor"], "overrides must be a dict"),
        ({"floor": 3}, "'floor' must be a kind or a dict"),
        ({"floor": "cheese"}, "its kind must be one of brick"),
        ({"floor": {"shine": 1}}, "a key must be one of .* not 'shine'"),
        ({"floor": {"base_color": [1, 1]}}, "'floor': its base_color must be three numbers"),
        ({"floor": {"base_color": [255, 0, 0]}}, "base_color must be three numbers from 0 to 1"),
        ({"floor": {"additive": "yes"}}, "its additive must be true or false, not 'yes'"),
        ({"floor": {"additive": 0.5}}, "its additive must be true or false"),
        ({"floor": {"roughness": "high"}}, "roughness must be a number from 0 to 1, not 'high'"),
        ({"floor": {"roughness": -1}}, "its roughness must be a number from 0 to 1, not -1"),
        ({"floor": {"metallic": 5}}, "its metallic must be a number from 0 to 1, not 5"),
        ({"floor": {"glow_gain": -3}}, "its glow_gain must be a number of 0 or more, not -3"),
        ({"floor": {"textures": "a"}}, "its textures must be a dict"),
        ({"floor": {"textures": {"detail": "z"}}}, "'z', is no name in scene.textures; .*'other'"),
        ({"floor": {"mappings": {"alpha": {"speed": 1}}}}, "a mapping's key must be one of"),
        ({"floor": {"mappings": {"alpha": 1}}}, "is no TextureMapping"),
    ],
)
def test_a_bad_override_is_named(overrides, cause):
    with pytest.raises(ArgumentError, match=cause):
        guess_materials(level(lambert(name="floor")), overrides)
