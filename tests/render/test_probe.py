"""The probe, against closed forms. Unless told, it looks at the origin of a floor of albedo 0.5."""

import math
from functools import partial

import pytest
import torch

from stillray.errors import ArgumentError
from stillray.render import (
    Camera,
    Flashlight,
    HeightFog,
    Material,
    PathTracer,
    PointLight,
    Scene,
    SunLight,
    Zone,
)
from stillray.render.integrators.inspection import direct_light, mip_level
from stillray.render.integrators.probe import probe
from support import floor, front_camera, lambert, lamp, quad, wall, white_sky

CAMERA = Camera.look_at((0, 3, 4), (0, 0, 0))
near = partial(pytest.approx, rel=1e-4, abs=1e-6)  # float32 places the hit


def look(scene, camera=CAMERA, samples=256, pixel=(1, 1), **tracer):
    tracer = PathTracer(1, **tracer)
    return probe(scene, camera, pixel, width=3, height=3, tracer=tracer, samples=samples)


def lights_of(found):
    return {one.name: one for one in found.lights}


def ceiling(y, material=None, x=0.0, size=0.2, **more):
    """A square that faces down."""
    return quad((x, y, 0), (size, 0, 0), (0, 0, size), material, **more)


def bulb(x=0.0, y=2.0, level=1.0, **more):
    return PointLight(position=(x, y, 0), intensity=(level,) * 3, **more)


def test_the_surface_its_material_and_its_mip_level():
    texture = torch.tensor([0.2, 0.4, 0.8]).view(3, 1, 1).expand(3, 256, 256)
    paint = lambert(0.5, name="paint", roughness=0.25, textures={"base_color": "blue"})
    scene = Scene.build([wall(-9), wall(0, paint, 4, name="wall")], textures={"blue": texture})
    found = look(scene, front_camera(3, 90), pixel=(2, 0))
    hit = found.surface
    assert (hit.object, hit.material) == ("object 1 'wall'", "material 1 'paint'")
    assert hit.position == near((2, 2, 0))
    assert (hit.depth, *hit.normal) == near((3, 0, 0, 1))
    assert hit.values.pop("base_color") == near((0.1, 0.2, 0.4))
    assert hit.values == {"roughness": 0.25, "metallic": 0, "specular": 0}
    assert hit.textures == {"base_color": "blue"}
    # The middle pixel spans 2 m of the wall's 8, so 64 texels.
    assert look(scene, front_camera(3, 90)).surface.mip_level == near(6, abs=1e-3)
    assert [look(scene, front_camera(3, 90), pixel=(x, 1)).surface.triangle for x in (0, 2)] == [
        3,
        2,
    ]


def test_the_sky_has_no_surface():
    found = look(Scene.build([wall(9)], environment=white_sky()), front_camera())
    assert (found.surface, found.lights, found.on_the_way) == (None, [], [])
    assert found.color == near((1, 1, 1))


@pytest.mark.parametrize("choice", ["power", "grid"])
def test_each_lights_share_and_what_blocks_it(choice):
    lights = [bulb(level=4), bulb(2, 2, 8), bulb(-2, 2, 8), bulb(y=-1), SunLight()]
    meshes = [floor(), ceiling(1, x=-1, name="shelf"), ceiling(3, name="roof")]
    found = look(Scene.build(meshes, lights=lights), light_choice=choice)
    above, aside, sun, shelved, below = found.lights
    slant = math.sqrt(0.5)
    assert (above.name, aside.name) == ("light 0 (point)", "light 1 (point)")
    assert above.light == near((0.5 / math.pi,) * 3)
    assert aside.light == near((0.5 / math.pi * slant,) * 3)
    assert [above.share, aside.share] == near([1 / (1 + slant), slant / (1 + slant)])
    assert (above.state, above.passed, above.obstacle) == ("clear", 1, None)
    assert (shelved.state, shelved.share, shelved.obstacle) == ("blocked", 0, "object 1 'shelf'")
    assert shelved.unshadowed == near(aside.light)
    assert (sun.name, sun.obstacle) == ("light 4 (sun)", "object 2 'roof'")
    assert (below.name, below.state) == ("light 3 (point)", "none")


def test_half_of_a_light_is_hidden():
    meshes = [floor(), ceiling(1, x=0.5, size=0.5, name="awning")]
    (one,) = look(Scene.build(meshes, lights=[bulb(radius=0.3)])).lights
    assert (one.state, one.obstacle) == ("partly blocked", "object 1 'awning'")
    assert one.passed == near(0.5, abs=2 / 256)


def test_the_pane_that_tints_a_light_is_named_and_fittings_are_not():
    grey, red = (lambert(color, passes_light=True) for color in (0.3, (0.8, 0.2, 0.0)))
    meshes = [
        floor(),
        ceiling(0.5, name="fitting"),
        ceiling(1, grey),
        ceiling(1.5, red, name="red"),
    ]
    scene = Scene.build(meshes, lights=[bulb(level=8 * math.pi)])
    scene.shadowless = ["fitting"]
    (one,) = look(scene).lights
    assert (one.state, one.obstacle) == ("tinted", "object 3 'red'")
    assert one.light == near((1, 0.25, 0))


def corner_factor(side, height):
    """The view factor of a square, from a parallel point under its corner."""
    slope = side / math.hypot(side, height)
    return slope * math.atan(slope) / math.pi


def test_glowing_objects_and_the_sky():
    neon = lamp(3.0, glow_gain=2.0)
    meshes = [floor(), ceiling(1, neon, size=0.5, name="neon"), ceiling(2, neon, name="behind")]
    found = look(Scene.build(meshes, environment=white_sky()), samples=4096)
    lights, covered = lights_of(found), 4 * corner_factor(0.5, 1)
    sign, behind = lights["glow of object 1 'neon'"], lights["glow of object 2 'behind'"]
    assert sign.light == near((0.5 * 3 * 2 * covered,) * 3, rel=2e-3)
    assert behind.unshadowed == near((3 * 4 * corner_factor(0.2, 2),) * 3, rel=2e-3)
    assert (sign.state, behind.state, behind.obstacle) == ("clear", "blocked", "object 1 'neon'")
    assert lights["sky"].unshadowed == near((0.5,) * 3, rel=5e-3)
    assert lights["sky"].passed == near(1 - covered, rel=0.01)
    assert sum(one.light[0] for one in found.lights) == near(found.color[0], rel=0.01)


@pytest.mark.parametrize(
    ("lighting", "expected"),
    [
        ("physical", 0.5 / math.pi * 2),
        ("linear", 0.5 / math.pi * 0.75),
        ("engine", (1 - 3 / 16 + 2 / 64) / math.pi),
    ],
)
def test_each_lighting_has_its_own_law(lighting, expected):
    """A quarter of the way to the reach, at which 8 I / reach² is 1."""
    lights = [bulb(y=1, level=2, reach=4), bulb(2, 2, reach=4)]
    scene = Scene.build([floor(), ceiling(1, x=1, name="shelf")], lights=lights)
    close, far = look(scene, lighting=lighting).lights
    assert close.light == near((expected,) * 3)
    assert (far.state, far.obstacle) == ("blocked", "object 1 'shelf'")


def test_the_engine_has_an_ambient_and_no_sky():
    scene = Scene.build([floor()], environment=white_sky())
    scene.zones = [Zone((-1, -1, -1), (1, 1, 1), ambient=(0.2, 0.4, 0.6))]
    (one,) = look(scene, lighting="engine").lights
    assert (one.name, one.share) == ("ambient", 1)
    assert one.light == near((0.1, 0.2, 0.3))


def game_room():
    """A wall behind the camera, seen through a sprite, in a mirror, and through glass."""
    mirror = Material(base_color=(0.5,) * 3, metallic=1, roughness=0)
    glass = Material(base_color=(1, 1, 1), transmission=1, roughness=0, thin=True, ior=1.0)
    smoke, hole = (lamp(0.25, additive=True, alpha=alpha) for alpha in (1.0, 0.0))
    parts = {
        "mirror": wall(0, mirror),
        "smoke": wall(1, smoke),
        "hole": wall(2, hole),
        "window": wall(4, glass),
        "poster": wall(5, lambert(0.5, decal=True)),
        "wall": wall(5),
    }
    for name, mesh in parts.items():
        mesh.name = name
    return Scene.build(parts.values(), lights=[PointLight(position=(0, 0, 4.5))])


def test_what_lies_on_the_way():
    found = look(game_room(), front_camera(3))
    assert [(one.kind, one.object, round(one.distance, 3)) for one in found.on_the_way] == [
        ("additive", "object 1 'smoke'", 2),
        ("mirror", "object 0 'mirror'", 3),
        ("additive", "object 1 'smoke'", 4),
        ("glass", "object 3 'window'", 7),
        ("decal", "object 4 'poster'", 8),
    ]
    assert (found.surface.object, round(found.surface.depth, 3)) == ("object 5 'wall'", 8)
    assert found.surface.position == near((0, 0, 5), abs=1e-4)
    # The mirror's tint, the poster's and the wall's.
    assert found.lights[0].light == near((0.5**3 * 4 / math.pi,) * 3, rel=1e-3)


def flashlit():
    scene = Scene.build([wall(0)])
    scene.flashlight = Flashlight(intensity=(9, 9, 9), offset=(0, 0, 0))
    scene.height_fog = HeightFog(0.1, color=(1, 1, 1))
    return scene


def test_a_flashlight_in_fog():
    found, left = look(flashlit(), front_camera(3)), math.exp(-0.3)
    assert found.lights[0].name == "flashlight"
    assert found.lights[0].light == near((0.5 / math.pi * left,) * 3, rel=1e-3)
    assert found.inscatter == near((1 - left,) * 3)


def test_the_studies_see_the_flashlight_and_tinted_light():
    lit = direct_light(PathTracer(1), flashlit(), front_camera(3), 1, 1, 4)
    assert torch.allclose(lit, torch.tensor(0.5 / math.pi * math.exp(-0.3)), rtol=1e-3)
    pane = ceiling(1, lambert((0.8, 0.2, 0.0), passes_light=True))
    scene = Scene.build([floor(), pane], lights=[bulb(reach=4)], environment=white_sky())
    arrives, whole = direct_light(PathTracer(1, lighting="engine"), scene, CAMERA, 1, 1, 4)
    assert (arrives / whole).flatten().tolist() == near([1, 0.25, 0])
    assert mip_level(PathTracer(1), scene, CAMERA, 1, 1).isnan().all()


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"pixel": (3, 0)}, "pixel x must be between 0 and 2"),
        ({"pixel": (1.5, 0)}, "whole number"),
        ({"pixel": 4}, "a pixel's"),
        ({"samples": 0}, "samples"),
        ({"camera": Camera.cat([CAMERA] * 2)}, "one view"),
    ],
)
def test_bad_input_is_named(changes, cause):
    with pytest.raises(ArgumentError, match=cause):
        look(Scene.build([floor()]), **changes)
