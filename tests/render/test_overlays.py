"""Sprites, decals and panes, against sums and products worked out by hand."""

import math

import pytest
import torch

from stillray.render import Camera, Material, PointLight, Scene, SunLight, TextureMapping
from stillray.render.display.srgb import srgb_to_linear
from support import (
    assert_mean,
    ceiling_lamp,
    floor,
    front_camera,
    lambert,
    lamp,
    quad,
    render,
    repeats,
    wall,
)

ABOVE = Camera.look_at((0, 0.5, 0), (0, 0, 0), up=(0, 0, -1), ortho_height=1.0)
MIRROR = Material(base_color=(1, 1, 1), metallic=1, roughness=0)
SUN = SunLight(irradiance=(math.pi,) * 3)


def sprite(z, glow=(1.0, 1.0, 1.0), **more):
    return wall(z, Material(additive=True, emission=glow, **more))


def seen(meshes, device="cpu", size=4, tracer=None, **parts):
    scene = Scene.build(meshes, device=device, **parts)
    return render(scene, front_camera(), size=size, jitter=(0, 0), tracer=tracer)


def assert_color(image, color):
    expected = torch.as_tensor(color, dtype=torch.float32).expand(3)[:, None, None]
    torch.testing.assert_close(image[0].cpu(), expected.expand_as(image[0]), rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("backend", ["auto", "tensor"])
@pytest.mark.parametrize("spacing", [0.01, 0.0], ids=["stacked", "in one plane"])
def test_any_number_of_sprites_sum_in_any_order(device, backend, spacing):
    count = 100 if backend == "auto" else 20
    glows = torch.rand(count, 3, generator=torch.Generator().manual_seed(0))
    places = torch.randperm(count, generator=torch.Generator().manual_seed(1))
    sprites = [sprite(0.5 + spacing * float(k), glow) for k, glow in zip(places, glows)]
    behind = sprite(-1, (9, 9, 9))
    frame = seen([wall(0, lamp(0.5)), behind, *sprites], device, tracer={"backend": backend})
    assert_color(frame.color, glows.sum(dim=0) + 0.5)
    torch.testing.assert_close(frame.depth, torch.full_like(frame.depth, 3))


@pytest.mark.parametrize("spacing", [1e-7, 1e-6, 1e-5, 3e-5, 1e-4, 8e-4, 8e-3])
def test_sprites_at_any_spacing_each_count_once_in_a_large_scene(spacing):
    sprites = [sprite(-spacing * k) for k in range(20)]
    assert_color(seen([floor(-20, size=1000), *sprites]).color, 20.0)


def test_abutting_layers_leave_no_seam_and_stay_in_place_among_many():
    glow = Material(additive=True, emission=(1, 1, 1))
    places = torch.cartesian_prod(torch.arange(-10, 10.0), torch.arange(0, 20.0)) + 0.5
    tiles = [quad((x, 0, z), (0.5, 0, 0), (0, 0, -0.5), glow) for x, z in places.tolist()]
    scene = Scene.build([floor(0, lambert(0.0), size=1000), *tiles])
    # Every ray meets a seam or a diagonal, but for the far half, which passes the tiles by.
    camera = Camera.look_at((0, 5, 5), (0, 0, 0), ortho_height=8 / math.sqrt(2))
    camera.pixel_aspect[:] = math.sqrt(0.5)
    image = render(scene, camera, size=8, jitter=(0.5, 0)).color
    assert_color(image[:, :, 4:], 1.0)
    assert_color(image[:, :, :4], 0.0)


@pytest.mark.parametrize("distance", [300.0, 3000.0])
def test_a_decal_stays_on_its_wall_from_afar(distance):
    decal = wall(0, Material(decal=True, base_color=(0.5, 0.5, 0.5)), size=1)
    scene = Scene.build([wall(0, lamp(), size=1), decal])
    eye = 0.3 * distance, 0.2 * distance, distance
    assert_color(render(scene, Camera.look_at(eye, (0, 0, 0), fov_y=50 / distance)).color, 0.5)


def test_a_sprite_shows_from_behind_against_the_sky_and_is_faded_by_its_opacity():
    back = quad((0, 0, 0), (-9, 0, 0), (0, 9, 0), Material(additive=True, emission=(2, 2, 2)))
    faint = sprite(1, (4, 0, 0), alpha=0.5, textures={"alpha": "half"})
    frame = seen([back, faint], textures={"half": torch.full((1, 2, 2), 0.5)})
    assert_color(frame.color, (3, 2, 2))
    assert (frame.object_id == -1).all()


def test_layers_neither_light_nor_shadow():
    glow = floor(1, Material(additive=True, emission=(5, 5, 5)))
    stain = floor(2, Material(decal=True, base_color=(0, 0, 0)))
    scene = Scene.build([floor(), glow, stain], lights=[SUN])
    assert_color(render(scene, ABOVE, spp=4, bounces=2).color, 0.5)


def test_modulated_layers_double_and_decals_multiply_what_is_behind_them():
    grey = srgb_to_linear(torch.tensor(0.5))
    modulated = wall(1, Material(modulated=True, base_color=grey * torch.tensor([1, 2, 0.5])))
    decal = wall(2, Material(decal=True, base_color=(0.2, 1, 1), alpha=0.5))
    frame = seen([wall(0, lamp(1)), sprite(0.5), modulated, sprite(1.5), decal, sprite(2.5)])
    assert_color(frame.color, (1 + 0.6 * (1 + 2), 1 + (1 + 4), 1 + (1 + 1)))


@pytest.mark.parametrize("offset", [0.0, 1000.0])
def test_sixteen_decals_count_even_in_the_plane_of_their_wall(offset):
    def with_decals(count):
        decals = [wall(offset, Material(decal=True, base_color=(0.9,) * 3)) for _ in range(count)]
        sun = SunLight(direction=(0, 0, -1), irradiance=(math.pi,) * 3)
        scene = Scene.build([wall(offset), *decals], lights=[sun])
        return render(scene, front_camera(offset + 3), size=4)

    for count, counted in ((1, 1), (16, 16), (20, 16)):
        frame = with_decals(count)
        assert_color(frame.color, 0.5 * 0.9**counted)
        assert_color(frame.albedo, 0.5 * 0.9**counted)
        assert_color(frame.diffuse, 1.0)


@pytest.mark.parametrize("glass", [MIRROR, Material(base_color=(0, 0, 0), roughness=0)])
def test_a_reflection_shows_a_sprite_once(glass):
    scene = Scene.build([wall(0, glass), sprite(4, (2, 2, 2))])
    colors = repeats(scene, front_camera(fov_y=1), size=2, spp=256)
    assert_mean(colors, 2.0 if glass is MIRROR else 2 * 0.04, slack=1e-3)


def pane(y=1.0, color=(1.0, 1.0, 1.0), **more):
    glass = Material(base_color=color, transmission=1, thin=True, roughness=0, **more)
    glass.passes_light = True
    return floor(y, glass, size=0.5)


def test_light_takes_a_panes_hue_texel_by_texel(device):
    texels = torch.tensor([[[0.8, 0.4, 0.2], [0.3, 0.3, 0.3]], [[0, 0, 0], [0.1, 0.1, 0.5]]])
    window = pane(
        textures={"base_color": "stained"}, mappings={"base_color": TextureMapping(nearest=True)}
    )
    scene = Scene.build(
        [floor(), window],
        textures={"stained": texels.permute(2, 0, 1)},
        lights=[SUN],
        device=device,
    )
    image = render(scene, ABOVE, size=2, jitter=(0, 0)).color[0].permute(1, 2, 0).cpu()
    hues = torch.tensor([[[1, 0.5, 0.25], [1, 1, 1]], [[0, 0, 0], [0.2, 0.2, 1]]])
    torch.testing.assert_close(image, 0.5 * hues)


@pytest.mark.parametrize("strategy", ["mis", "light", "bsdf"])
def test_every_way_of_finding_a_lamp_agrees_behind_two_panes(strategy):
    panes = [pane(0.6, (0.8, 0.4, 0.8)), pane(0.7, (0.5, 0.5, 0.25))]
    wide = [one.transformed(torch.diag(torch.tensor([9.0, 1, 9, 1]))) for one in panes]
    bulb = PointLight(position=(0, 1.5, 1.5), intensity=(3, 3, 3), radius=0.6)
    beyond = pane(3, (1, 0, 0)).transformed(torch.diag(torch.tensor([40.0, 1, 40, 1])))
    parts = [floor(), ceiling_lamp(1.0)]
    options = {"size": 1, "spp": 4096}
    bare = repeats(Scene.build(parts, lights=[bulb]), ABOVE, **options)
    scene = Scene.build([*parts, *wide, beyond], lights=[bulb])
    tinted = repeats(scene, ABOVE, tracer={"strategy": strategy}, seed=1, **options)
    assert_mean(tinted / torch.tensor([1, 0.5, 0.5])[:, None, None], bare, resolves=0.05)


def test_gradients_reach_sprites_decals_and_panes():
    decal = floor(0.1, Material(decal=True, base_color=(0.5, 0.6, 0.7), alpha=0.6))
    glow = floor(0.05, Material(additive=True, emission=(1, 2, 3), alpha=0.7))
    scene = Scene.build([floor(), decal, glow, pane(1, (0.8, 0.4, 0.2))], lights=[SUN])

    def loss():
        return render(scene, ABOVE, size=2, jitter=(0, 0)).color.mean()

    names = "base_color", "emission", "alpha"
    values, gradients = [getattr(scene.materials, name) for name in names], []
    for value in values:  # in turn, since light samples turn to whatever may come to glow
        value.requires_grad_()
        gradients += torch.autograd.grad(loss(), value)
        value.requires_grad_(False)
    for which, place in ((0, (1, 0)), (0, (3, 1)), (0, (3, 2)), (1, (2, 1)), (2, 1), (2, 2)):
        with torch.no_grad():
            sides = []
            for step in (0.01, -0.02, 0.01):
                values[which][place] += step
                sides.append(float(loss()))
        slope = (sides[0] - sides[1]) / 0.02
        assert abs(slope) > 1e-3
        assert float(gradients[which][place]) == pytest.approx(slope, rel=5e-3), (which, place)


def test_a_moved_sprite_is_followed():
    scene = Scene.build([wall(0, lambert(0.0)), sprite(1)])
    assert_color(render(scene, front_camera()).color, 1.0)
    scene.vertices[4:, 2] = -1
    assert_color(render(scene, front_camera()).color, 0.0)
