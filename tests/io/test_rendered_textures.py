"""Textures from files, as the tracer shows them."""

import math

import pytest
import torch
from PIL import Image

from stillray.render import Camera, PathTracer

RED, GREEN, BLUE, YELLOW = [1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 1, 0]


def look(scene, width=16):
    """A frame whose height the 2 m quad fills exactly."""
    camera = Camera.look_at((0, 0, 5), (0, 0, 0), fov_y=2 * math.degrees(math.atan(1 / 5)))
    return PathTracer(bounces=0)(scene, camera, width=width, height=16, spp=1, jitter=(0.0, 0.0))


def close(tensor, expected, atol=4e-3):
    torch.testing.assert_close(tensor, torch.tensor(expected).float(), atol=atol, rtol=0)


def corners(buffer):
    """The middles of the top left, top right, bottom left and bottom right quarters."""
    return buffer[0, :, 4::8, 4::8].flatten(1).T


def four_squares(mode, values):
    texels = bytes(round(255 * value) for color in values for value in color)
    return Image.frombytes(mode, (2, 2), texels).resize((32, 32), Image.Resampling.NEAREST)


def test_the_same_corner_is_on_top_from_obj_and_gltf(gltf, obj_quad, tmp_path):
    image = four_squares("RGB", [RED, GREEN, BLUE, YELLOW])
    image.save(tmp_path / "four.png")
    gltf.material.update(emissiveTexture=gltf.texture(image), emissiveFactor=[1, 1, 1])
    for scene in (gltf.load(), obj_quad("map_Ke four.png")):
        close(corners(look(scene).color), [RED, GREEN, BLUE, YELLOW])


def test_byte_188_as_colour_as_data_and_as_a_constant(gltf, obj_quad, tmp_path):
    image = Image.new("RGB", (2, 2), (188, 188, 188))
    image.save(tmp_path / "grey.png")
    for statement in ("map_Kd grey.png", "Kd 0.503"):
        close(corners(look(obj_quad(statement)).albedo), [[0.503] * 3] * 4)
    gltf.material["pbrMetallicRoughness"] = {"metallicRoughnessTexture": gltf.texture(image)}
    close(corners(look(gltf.load()).roughness), [[0.737]] * 4)


def test_all_kinds_of_image_mix_in_one_scene(gltf):
    images = [
        Image.new("L", (1, 1), 188),
        Image.new("LA", (7, 2), (188, 9)),
        Image.new("RGB", (3, 5), (255, 0, 0)).quantize(),
        Image.new("RGBA", (17, 31), (0, 188, 255, 9)),
        Image.new("I;16", (5, 3), 188 * 257),
    ]
    gltf.update(nodes=[], scenes=[])
    for place, image in enumerate(images):
        glow = gltf.add("materials", emissiveTexture=gltf.texture(image), emissiveFactor=[1, 1, 1])
        mesh = gltf.add("meshes", primitives=[gltf.primitive | {"material": glow}])
        gltf.add("nodes", mesh=mesh, translation=[2 * place - 4, 0, 0])
    grey = [0.503] * 3
    row = look(gltf.load(), width=80).color[0, :, 8, 8::16].T
    close(row, [grey, grey, RED, [0, 0.503, 1], grey])


def test_roughness_is_green_and_metal_is_blue(gltf):
    use = gltf.texture(four_squares("RGB", [[1, 0.4, 0], [0, 0.8, 0], [0, 0.4, 1], [1, 0.8, 1]]))
    gltf.material["pbrMetallicRoughness"] = {"metallicRoughnessTexture": use}
    frame = look(gltf.load())
    close(corners(frame.roughness), [[0.4], [0.8], [0.4], [0.8]])
    is_metal = corners(frame.albedo)[:, 0] < 0.1
    assert is_metal.tolist() == [False, False, True, True]


def test_green_in_a_normal_map_tilts_up_the_image(gltf, obj_quad, tmp_path):
    image = Image.new("RGB", (2, 2), (166, 204, 222))
    image.save(tmp_path / "tilt.png")
    gltf.material["normalTexture"] = gltf.texture(image)
    for scene in (gltf.load(), obj_quad("norm tilt.png")):
        close(corners(look(scene).normal), [[0.302, 0.6, 0.741]] * 4, atol=0.02)


@pytest.mark.parametrize("statement", ["map_Kd holes.png", "map_d holes.png"])
def test_alpha_cuts_holes(obj_quad, tmp_path, statement):
    four_squares("LA", [[1, 0], [1, 1], [1, 1], [0, 1]]).save(tmp_path / "holes.png")
    close(corners(look(obj_quad(statement)).depth), [[0], [5], [5], [5]])
