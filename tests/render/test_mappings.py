"""Where textures are read: samplers, transforms, UV sets and tangents; and colours and blending."""

import math
from dataclasses import replace

import pytest
import torch
from torch.nn.functional import grid_sample, normalize

from stillray.render import Camera, Material, Scene, SunLight, TextureMapping
from stillray.render.scene.textures import Encoded
from support import (
    assert_mean,
    ceiling_lamp,
    floor,
    front_camera,
    lambert,
    lamp,
    render,
    repeats,
    uniforms,
    wall,
)

SIZE = 24
IMAGE = uniforms(3, 20).view(3, 4, 5) * 0.9 + 0.1
MATRIX = torch.tensor([[2.3, -1.1, -0.43], [0.9, 2.7, -1.21]])
EXACT = {"size": SIZE, "bounces": 0, "jitter": (0, 0)}


def filled(scene, **tracer):
    """The picture that a wall of size 1 just fills."""
    return render(scene, front_camera(1, 90), tracer=tracer, **EXACT).to("cpu")


def looked_up(image, wrap, nearest=False):
    """What torch's own sampler reads at the pixels' UVs under `MATRIX`."""
    steps = (torch.arange(SIZE) + 0.5) / SIZE
    v, u = torch.meshgrid(steps, steps, indexing="ij")
    uv = torch.stack([u, v, torch.ones_like(u)], dim=-1) @ MATRIX.T
    if wrap == "repeat":
        image, uv = image.repeat(1, 3, 3), (uv % 1 + 1) / 3
    mode, padding = (
        "nearest" if nearest else "bilinear",
        "reflection" if wrap == "mirror" else "border",
    )
    return grid_sample(image[None], uv[None] * 2 - 1, mode, padding, align_corners=False)


@pytest.mark.parametrize("nearest", [False, True])
@pytest.mark.parametrize("wrap", ["repeat", "clamp", "mirror"])
def test_a_texture_is_read_as_its_mapping_says(wrap, nearest, device):
    mapping = TextureMapping(matrix=MATRIX, wrap=wrap, nearest=nearest)
    slots = ["base_color", "emission"]
    material = lambert(1.0, emission=(1, 1, 1), textures=dict.fromkeys(slots, "paint"))
    material.mappings = dict.fromkeys(slots, mapping)
    frame = filled(Scene.build([wall(0, material, 1)], textures={"paint": IMAGE}, device=device))
    for picture in (frame.albedo, frame.color):
        torch.testing.assert_close(picture, looked_up(IMAGE, wrap, nearest), atol=1e-4, rtol=0)


@pytest.mark.parametrize("wrap", ["repeat", "clamp", "mirror"])
def test_holes_follow_their_mapping_on_the_second_uvs(wrap, device):
    mapping = TextureMapping(matrix=MATRIX, wrap=wrap, uv_set=1)
    mesh = wall(0, lamp(textures={"alpha": "mask"}, mappings={"alpha": mapping}), 1)
    mesh = replace(mesh, second_uvs=mesh.uvs, uvs=mesh.uvs * 7)
    color = filled(Scene.build([mesh], textures={"mask": IMAGE[:1]}, device=device)).color
    assert torch.equal(color[:, :1] > 0, looked_up(IMAGE[:1], wrap) >= 0.5)


def test_each_slot_reads_its_own_uvs_and_a_transform_scales_the_footprint_too():
    paint = uniforms(3, 64 * 64).view(3, 64, 64)

    def picture(mappings, **uvs):
        slots = dict.fromkeys(["base_color", "emission"], "paint")
        material = lambert(1.0, emission=(1, 1, 1), textures=slots, mappings=mappings)
        return filled(
            Scene.build([replace(wall(0, material, 1), **uvs)], textures={"paint": paint})
        )

    uvs = wall(0).uvs
    moved = uvs @ MATRIX[:, :2].T + MATRIX[:, 2]
    both = picture(
        {"emission": TextureMapping(uv_set=1, matrix=MATRIX)}, uvs=1 - uvs, second_uvs=uvs
    )
    torch.testing.assert_close(both.albedo, picture({}, uvs=1 - uvs).albedo)
    torch.testing.assert_close(both.color, picture({}, uvs=moved).color, atol=1e-4, rtol=0)


TILT = normalize(torch.tensor([0.3, 0.5, 0.8]), dim=0)


@pytest.mark.parametrize(
    ("tangent", "matrix", "expected"),
    [
        ((0, 1, 0, 1), None, (-TILT[1], TILT[0])),
        ((1, 0, 0, -1), None, (TILT[0], -TILT[1])),
        ((0, 0, 0, 0), None, (TILT[0], TILT[1])),
        (None, [[-1, 0, 0], [0, 1, 0]], (-TILT[0], TILT[1])),
        (None, [[0, -1, 0], [1, 0, 0]], (-TILT[1], TILT[0])),
    ],
)
def test_a_normal_map_follows_the_tangents_or_else_its_own_uvs(tangent, matrix, expected):
    mappings = {"normal": TextureMapping(matrix=matrix)} if matrix else {}
    material = Material(textures={"normal": "map"}, mappings=mappings)
    mesh = wall(0, material, tangents=tangent and [tangent] * 4)
    normal = filled(Scene.build([mesh], textures={"map": TILT[:, None, None] / 2 + 0.5})).normal
    torch.testing.assert_close(normal[0, :, 9, 9], torch.stack([*expected, TILT[2]]))


@pytest.mark.parametrize("side", [1, -1])
def test_a_bump_map_tilts_the_normal_as_its_heights_would(side):
    """A ramp that rises by 0.6 m along x and 0.3 m down y, over a wall of 2 m."""
    steps = (torch.arange(16) + 0.5) / 16
    heights = (steps + steps[:, None] / 2)[None]
    material = Material(bump_scale=0.6, textures={"bump": "heights"})
    scene = Scene.build([wall(0, material, 1)], textures={"heights": heights})
    normal = render(scene, Camera.look_at((0, 0, 3 * side), (0, 0, 0), fov_y=5)).normal
    expected = normalize(torch.tensor([-0.3, 0.15, 1.0]), dim=0) * side
    torch.testing.assert_close(normal[0, :, 3, 3], expected)


@pytest.mark.parametrize(("wrap", "slope"), [("repeat", 1), ("mirror", -1), ("clamp", 0)])
def test_a_bumps_slope_follows_the_wrap(wrap, slope):
    mapping = TextureMapping(matrix=[[1, 0, 1], [0, 1, 0]], wrap=wrap)
    material = Material(bump_scale=0.6, textures={"bump": "ramp"}, mappings={"bump": mapping})
    ramp = ((torch.arange(16) + 0.5) / 16).expand(1, 2, 16)
    normal = filled(Scene.build([wall(0, material, 1)], textures={"ramp": ramp})).normal[0, :, 9, 9]
    assert normal[0] / normal[2] == pytest.approx(-0.3 * slope)


def test_vertex_colours_multiply_the_base_colour():
    colors = [[0, 0, 1], [1, 0, 1], [1, 1, 1], [0, 1, 1]]
    albedo = filled(Scene.build([wall(0, lambert(0.5), 1, colors=colors)])).albedo[0]
    steps = ((torch.arange(SIZE) + 0.5) / SIZE).expand(SIZE, -1)
    expected = torch.stack([steps, 1 - steps.T, torch.ones_like(steps)]) / 2
    torch.testing.assert_close(albedo, expected.clamp(min=albedo.min()), atol=1e-4, rtol=0)


@pytest.mark.parametrize("z", [3, -3])
def test_an_unlit_surface_shows_its_colour_from_both_sides_whatever_the_light(z):
    material = Material(base_color=(0.8, 0.4, 0.2), unlit=True, textures={"base_color": "paint"})
    scene = Scene.build(
        [wall(0, material, colors=[[1, 0.5, 1]] * 4)],
        textures={"paint": torch.full((1, 2, 2), 0.5)},
        lights=[SunLight(direction=(0, 0, -z))],
    )
    color = render(scene, Camera.look_at((0, 0, z), (0, 0, 0)), size=1).color
    assert color.flatten().tolist() == pytest.approx([0.4, 0.1, 0.1])


def veils(z):
    """Two sheets, of which the first lets 0.7 through and the second 0.8."""
    tinted = lambert(0.0, alpha=0.5, blend=True, textures={"alpha": "mask"})
    return [
        wall(z, lambert(0.0, alpha=0.3, blend=True)),
        wall(z + 0.1, tinted, colors=[[1, 1, 1, 0.8]] * 4),
    ]


def test_blended_sheets_dim_sight_and_light_independently(device):
    more = {"textures": {"mask": torch.full((1, 2, 2), 0.5)}, "device": device}
    seen = Scene.build([*veils(1), wall(0, lamp())], **more)
    assert_mean(repeats(seen, front_camera(), spp=256).mean(dim=(1, 2, 3)), 0.56)
    sun = SunLight(direction=(0, 0, -1), irradiance=(math.pi,) * 3)
    lit = Scene.build([*veils(1), wall(0, lambert(1.0))], lights=[sun], **more)
    assert_mean(repeats(lit, front_camera(0.5), spp=256).mean(dim=(1, 2, 3)), 0.56)
    assert_mean(repeats(lit, front_camera(), spp=512).mean(dim=(1, 2, 3)), 0.56**2)


@pytest.mark.parametrize("strategy", ["light", "bsdf", "mis"])
def test_a_blended_lamp_gives_its_opacitys_share_of_light(strategy):
    def lit(**blending):
        light = ceiling_lamp(1, size=1)
        light.material = replace(light.material, **blending)
        camera = Camera.look_at((0, 0.5, 0.5), (0, 0, 0), fov_y=1)
        options = {"spp": 256, "tracer": {"strategy": strategy}}
        return repeats(Scene.build([floor(), light]), camera, **options).mean(dim=(1, 2, 3))

    assert_mean(lit(alpha=0.4, blend=True), lit() * 0.4)


def test_without_blending_alpha_is_all_or_nothing():
    for alpha, level in ((0.49, 1), (0.5, 0)):
        scene = Scene.build([wall(1, lambert(0.0, alpha=alpha)), wall(0, lamp())])
        assert (render(scene, front_camera()).color == level).all()


def test_an_8_bit_mask_means_what_its_float_form_does():
    grey = Encoded(torch.full((1, 1, 1), 150, dtype=torch.uint8), srgb=True)  # 0.3 when linear
    meshes = [wall(1, lambert(0.0, textures={"alpha": "grey"})), wall(0, lamp())]
    assert render(Scene.build(meshes, textures={"grey": grey}), front_camera()).color.min() == 1
