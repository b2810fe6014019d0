import io
import math
from functools import partial

import numpy as np
import pytest
import torch
from PIL import Image

from stillray import StillrayWarning

close = partial(np.testing.assert_allclose, atol=1e-5)


def extend(gltf, **extensions):
    gltf.material["extensions"] = {f"KHR_materials_{k}": one for k, one in extensions.items()}


def texel(scene, slot):
    return scene.textures[scene.materials.textures[0][slot]][:, 0, 0]


def test_the_default_material_is_rough_white_metal(gltf):
    del gltf.primitive["material"]
    materials = gltf.load().materials
    assert (materials.metallic.item(), materials.roughness.item()) == (1, 1)
    close(materials.base_color, [[1, 1, 1]])


def test_material_extensions(gltf):
    gltf.material.update(
        name="glass",
        doubleSided=True,
        emissiveFactor=[1, 0.5, 0],
        pbrMetallicRoughness={"metallicFactor": 0, "roughnessFactor": 0},
        extensions={
            "KHR_materials_emissive_strength": {"emissiveStrength": 8},
            "KHR_materials_specular": {"specularFactor": 0.25},
            "KHR_materials_ior": {"ior": 1.25},
            "KHR_materials_transmission": {"transmissionFactor": 0.75},
        },
    )
    materials = gltf.load().materials
    close(materials.emission, [[8, 4, 0]])
    close(
        torch.cat([materials.specular, materials.ior, materials.transmission]), [0.25, 1.25, 0.75]
    )
    assert (materials.names, materials.thin, materials.double_sided) == (["glass"], True, True)
    gltf.material["extensions"]["KHR_materials_volume"] = {"thicknessFactor": 0.1}
    assert not gltf.load().materials.thin


def test_one_image_as_colour_and_as_data(gltf):
    use = gltf.texture(Image.new("RGB", (3, 1), (188, 188, 188)), name="grain")
    pbr = {"baseColorTexture": use, "metallicRoughnessTexture": use}
    gltf.material.update(
        pbrMetallicRoughness=pbr, emissiveTexture=use, normalTexture=use | {"scale": 2}
    )
    scene = gltf.load()
    colour = dict.fromkeys(["base_color", "emission"], "grain")
    data = dict.fromkeys(["roughness", "metallic", "normal"], "grain.2")
    assert (scene.materials.textures, scene.materials.normal_scale) == ([colour | data], 2)
    assert scene.textures.stored("grain").texels.dtype == torch.uint8
    assert scene.textures["grain"].mean().item() == pytest.approx(0.503, abs=1e-3)
    assert scene.textures["grain.2"].mean().item() == pytest.approx(0.737, abs=1e-3)


def test_layers(gltf):
    extend(
        gltf,
        specular={"specularColorFactor": [2, 1, 0]},
        anisotropy={"anisotropyStrength": 0.5, "anisotropyRotation": math.pi / 6},
        clearcoat={"clearcoatFactor": 0.75, "clearcoatRoughnessFactor": 0.25},
        sheen={"sheenColorFactor": [0.1, 0.2, 0.3], "sheenRoughnessFactor": 0.4},
    )
    materials = gltf.load().materials
    expected = {"specular_color": [2, 1, 0], "anisotropy": 0.5, "anisotropy_angle": 30}
    expected |= {"clearcoat": 0.75, "clearcoat_roughness": 0.25, "absorption": [0, 0, 0]}
    for key, value in (expected | {"sheen_color": [0.1, 0.2, 0.3], "sheen_roughness": 0.4}).items():
        close(getattr(materials, key), [value], err_msg=key)


def test_a_glow_under_a_clearcoat_is_warned_of(gltf):
    extend(gltf, clearcoat={"clearcoatFactor": 1})
    gltf.material["emissiveFactor"] = [1, 0, 0]
    with pytest.warns(StillrayWarning, match="does not dim the emission"):
        gltf.load()


def test_white_light_has_the_attenuation_colour_after_its_distance(gltf):
    volume = {"thicknessFactor": 1, "attenuationDistance": 0.2, "attenuationColor": [1, 0.3, 0]}
    extend(gltf, volume=volume)
    close(torch.exp(-0.2 * gltf.load().materials.absorption), [[1, 0.3, 0]])


@pytest.mark.parametrize("distance", [3.40282347e38, 1.7976931348623157e308, float("inf")])
def test_an_endless_attenuation_distance_absorbs_nothing(gltf, distance):
    volume = {"attenuationDistance": distance, "attenuationColor": [1, 0.3, 0]}
    extend(gltf, volume=volume | {"thicknessFactor": 1})
    assert gltf.load().materials.absorption.tolist() == [[0, 0, 0]]


def test_each_layer_reads_its_image_as_colour_data_or_alpha(gltf):
    use = gltf.texture(Image.new("RGBA", (1, 1), (188, 188, 188, 51)))
    keys = {
        "specular": ["specular", "specularColor"],
        "transmission": ["transmission"],
        "anisotropy": ["anisotropy"],
        "clearcoat": ["clearcoat", "clearcoatRoughness", "clearcoatNormal"],
        "sheen": ["sheenColor", "sheenRoughness"],
    }
    extend(gltf, **{name: {f"{key}Texture": use for key in own} for name, own in keys.items()})
    scene = gltf.load()
    expected = dict.fromkeys(["specular", "sheen_roughness"], 0.2)
    expected |= dict.fromkeys(["specular_color", "sheen_color"], 0.503)
    data = ["transmission", "anisotropy", "clearcoat", "clearcoat_roughness", "clearcoat_normal"]
    found = {slot: texel(scene, slot)[0].item() for slot in scene.materials.textures[0]}
    assert found == pytest.approx(expected | dict.fromkeys(data, 0.737), abs=1e-3)


def test_a_specular_image_without_alpha_is_full_strength(gltf):
    extend(gltf, specular={"specularTexture": gltf.texture(Image.new("RGB", (1, 1)))})
    scene = gltf.load()
    assert (scene.materials.textures, len(scene.textures)) == ([{}], 0)


@pytest.mark.parametrize("mode", ["OPAQUE", "MASK", "BLEND"])
def test_alpha_counts_unless_opaque(gltf, mode):
    use = gltf.texture(Image.new("RGBA", (1, 1), (9, 9, 9, 51)))
    pbr = {"baseColorTexture": use, "baseColorFactor": [1, 1, 1, 0.5]}
    gltf.material.update(pbrMetallicRoughness=pbr, alphaMode=mode, alphaCutoff=0.375)
    colors = gltf.accessor([[65535, 0, 13107, 26214]] * 4, "u2", normalized=True)
    gltf.primitive["attributes"]["COLOR_0"] = colors
    scene = gltf.load()
    materials, counts = scene.materials, mode != "OPAQUE"
    assert ("alpha" in materials.textures[0], materials.blend) == (counts, mode == "BLEND")
    assert materials.alpha_cutoff == (0.375 if mode == "MASK" else 0.5)
    close(materials.alpha, [0.5 if counts else 1])
    close(scene.colors, [[1, 0, 0.2, 0.4 if counts else 1]] * 4)
    if counts:
        close(texel(scene, "alpha"), [0.2])


def test_unlit_keeps_only_the_base_colour(gltf):
    extend(gltf, unlit={}, transmission={"transmissionFactor": 1})
    gltf.material.update(
        emissiveFactor=[1, 1, 1], normalTexture=gltf.texture(Image.new("L", (1, 1)))
    )
    gltf.material["pbrMetallicRoughness"] = {"baseColorFactor": [1, 0.5, 0, 1]}
    materials = gltf.load().materials
    assert (materials.unlit, materials.transmission, materials.textures) == (True, 0, [{}])
    close(torch.cat([materials.base_color, materials.emission]), [[1, 0.5, 0], [0, 0, 0]])


def test_specular_glossiness(gltf):
    use = gltf.texture(Image.new("RGBA", (1, 1), (188, 188, 188, 102)))
    glossy = {"diffuseFactor": [1, 0.5, 0, 1], "specularFactor": [0.08] * 3}
    glossy |= {"glossinessFactor": 0.5, "specularGlossinessTexture": use}
    extend(gltf, pbrSpecularGlossiness=glossy)
    with pytest.warns(StillrayWarning, match="pbrSpecularGlossiness is approximated"):
        scene = gltf.load()
    materials = scene.materials
    close(materials.roughness * texel(scene, "roughness"), [1 - 0.5 * 0.4])
    close(torch.cat([materials.base_color, materials.specular_color]), [[1, 0.5, 0], [2, 2, 2]])
    assert materials.metallic == 0


def test_samplers_and_transforms(gltf):
    change = {"offset": [0.5, 0.25], "rotation": math.pi / 2, "scale": [2, 3]}
    use = gltf.texture(Image.new("L", (1, 1))) | {"extensions": {"KHR_texture_transform": change}}
    gltf["textures"][0]["sampler"] = gltf.add("samplers", wrapS=33071, wrapT=33648, magFilter=9728)
    gltf.material["emissiveTexture"] = use
    mapping = gltf.load().materials.mappings[0]["emission"]
    assert (mapping.wrap, mapping.nearest, mapping.uv_set) == (("clamp", "mirror"), True, 0)
    # A quarter turn counter-clockwise takes right (+u) to up (-v), and down (+v) to right.
    close(np.dot(mapping.matrix, [1, 0, 1]), [0.5, 0.25 - 2])
    close(np.dot(mapping.matrix, [0, 1, 1]), [0.5 + 3, 0.25])


@pytest.mark.parametrize("sets", [(0, 1), (1, 0), (1, 1), (3, 2), (0, 3)])
def test_each_texture_reads_its_own_uv_set(gltf, sets):
    for index in range(4):
        gltf.primitive["attributes"][f"TEXCOORD_{index}"] = gltf.accessor([[index, index]] * 4)
    use = gltf.texture(Image.new("L", (1, 1)))
    overridden = {"texCoord": 9, "extensions": {"KHR_texture_transform": {"texCoord": sets[1]}}}
    gltf.material.update(
        emissiveTexture=use | {"texCoord": sets[0]}, normalTexture=use | overridden
    )
    scene = gltf.load()
    for slot, index in zip(["emission", "normal"], sets):
        mapping = scene.materials.mappings[0].get(slot)
        assert ((scene.second_uvs if mapping and mapping.uv_set else scene.uvs) == index).all()


def test_attributes_that_change_no_picture_are_not_kept(gltf):
    ones = gltf.accessor([[1, 1, 1, 1]] * 4)
    gltf.primitive["attributes"].update(COLOR_0=ones, TANGENT=ones, TEXCOORD_1=1, NORMAL=0)
    scene = gltf.load()
    assert (scene.colors, scene.tangents, scene.second_uvs) == (None, None, None)


def test_a_mirrored_node_keeps_its_normal_map_the_right_way_up(gltf):
    gltf.material["normalTexture"] = gltf.texture(Image.new("L", (1, 1)))
    normals, tangents = gltf.accessor([[0, 0, 1]] * 4), gltf.accessor([[1, 0, 0, 1]] * 4)
    gltf.primitive["attributes"].update(NORMAL=normals, TANGENT=tangents)
    gltf["nodes"][0]["scale"] = [-2, 1, 1]
    scene = gltf.load()
    along, sign = scene.tangents.split(3, dim=1)
    close(along, [[-1, 0, 0]] * 4)
    close(torch.linalg.cross(scene.normals, along) * sign, [[0, 1, 0]] * 4)


@pytest.mark.parametrize(
    ("extension", "kind"), [("EXT_texture_webp", "WEBP"), ("MSFT_texture_dds", "DDS")]
)
def test_an_extensions_image_is_preferred_to_its_fallback(gltf, extension, kind):
    gltf.material["emissiveTexture"] = gltf.texture(Image.new("RGB", (4, 4), "red"))
    stream = io.BytesIO()
    Image.new("RGB", (4, 4), "blue").save(stream, kind, lossless=True)
    source = gltf.add("images", bufferView=gltf.view(stream.getvalue()))
    gltf["textures"][0]["extensions"] = {extension: {"source": source}}
    gltf["extensionsRequired"] = [extension]
    close(texel(gltf.load(), "emission"), [0, 0, 1])
    gltf["images"][source] = {"uri": "absent"}
    close(texel(gltf.load(), "emission"), [1, 0, 0])
