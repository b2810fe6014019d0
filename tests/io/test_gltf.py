import copy
import math
import random
import socket
import struct
from contextlib import suppress

import numpy as np
import pytest
import torch
from PIL import Image

from stillray import FileError, StillrayWarning

QUAD = [[-1, -1, 0], [1, -1, 0], [1, 1, 0], [-1, 1, 0]]
QUARTER_TURN_ABOUT_Y = [0, math.sqrt(0.5), 0, math.sqrt(0.5)]


def close(tensor, expected):
    torch.testing.assert_close(tensor, torch.tensor(expected).float(), atol=1e-5, rtol=1e-5)


def fronts(scene):
    a, b, c = scene.vertices[scene.faces].unbind(1)
    return torch.linalg.cross(b - a, c - a)


def test_three_containers_agree(gltf, load, tmp_path):
    (tmp_path / "a b,é=.bin").write_bytes(gltf.binary)
    for save in (gltf.save, gltf.save_as_text, lambda: gltf.save_as_text("a%20b,%C3%A9=.bin")):
        scene = load(save())
        assert scene.vertices.tolist() == QUAD
        assert scene.faces.tolist() == [[0, 1, 2], [0, 2, 3]]
        assert not scene.normals.any()


@pytest.mark.parametrize(
    ("mode", "indices", "dtype"),
    [(4, [0, 1, 2, 2, 3, 0], "u1"), (5, [0, 1, 3, 2], "u4"), (6, [1, 2, 3, 0], "u2"), (6, [], "")],
)
def test_lists_strips_and_fans_cover_the_quad(gltf, mode, indices, dtype):
    gltf.primitive.update(mode=mode, indices=gltf.accessor(indices, dtype) if indices else None)
    scene = gltf.load()
    close(fronts(scene), [[0, 0, 4]] * 2)
    close(scene.vertices[scene.faces].mean((0, 1)), [0, 0, 0])


def test_strided_and_normalised_accessors(gltf):
    rows = [struct.pack("<3f2B2x3h2x", *corner, 255, 51, 0, 0, -32768) for corner in QUAD]
    view = gltf.view(b"".join(rows), byteStride=24)
    layout = {"POSITION": (0, 5126, 3), "TEXCOORD_0": (12, 5121, 2), "NORMAL": (16, 5122, 3)}
    for key, (offset, component, width) in layout.items():
        fields = {"byteOffset": offset, "componentType": component, "type": f"VEC{width}"}
        gltf.primitive["attributes"][key] = gltf.add(
            "accessors", bufferView=view, count=4, normalized=component != 5126, **fields
        )
    scene = gltf.load()
    close(scene.vertices, QUAD)
    close(scene.uvs, [[1, 0.2]] * 4)
    close(scene.normals, [[0, 0, -1]] * 4)


def make_sparse(gltf, row):
    gltf["accessors"][0]["sparse"] = {
        "count": 1,
        "indices": {"bufferView": gltf.view(bytes([row])), "componentType": 5121},
        "values": {"bufferView": gltf.view(struct.pack("<3f", 7, 8, 9))},
    }


def test_sparse_accessors(gltf):
    make_sparse(gltf, 2)
    close(gltf.load().vertices, [*QUAD[:2], [7, 8, 9], QUAD[3]])
    del gltf["accessors"][0]["bufferView"]
    close(gltf.load().vertices, [[0, 0, 0], [0, 0, 0], [7, 8, 9], [0, 0, 0]])


def test_hierarchy_instances_and_the_default_scene(gltf):
    lift = [1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0, 0, 10, 0, 1]
    turned = {"rotation": QUARTER_TURN_ABOUT_Y, "scale": [2, 1, 1], "translation": [5, 0, 0]}
    gltf["nodes"] += [
        {"matrix": lift, "children": [2, 3]},
        {"mesh": 0, "name": "turned", **turned},
        {"mesh": 0, "name": "mirrored", "scale": [-1, 1, 1]},
    ]
    gltf["scene"] = gltf.add("scenes", nodes=[1])
    scene = gltf.load()
    assert (scene.object_names, len(scene.materials)) == (["turned", "mirrored"], 1)
    close(scene.vertices[[2, 6]], [[5, 11, -2], [-1, 11, 0]])
    close(fronts(scene), [[8, 0, 0]] * 2 + [[0, 0, 4]] * 2)


def test_a_long_chain_of_nodes(gltf):
    gltf["nodes"] = [{"children": [i + 1], "translation": [1, 0, 0]} for i in range(3000)]
    gltf.add("nodes", mesh=0)
    close(gltf.load().vertices[0], [2999, -1, 0])


def test_cameras_and_lights_follow_their_nodes(gltf):
    lights = [
        {"type": "point", "intensity": 10, "color": [1, 0.5, 0]},
        {"type": "spot", "spot": {"innerConeAngle": math.pi / 6}},
        {"type": "directional", "intensity": 3},
    ]
    gltf["extensions"] = {"KHR_lights_punctual": {"lights": lights}}
    gltf.add("cameras", type="perspective", perspective={"yfov": math.pi / 3})
    place = {"translation": [1, 2, 3], "rotation": QUARTER_TURN_ABOUT_Y, "scale": [-2, 3, 4]}
    holders = [{"extensions": {"KHR_lights_punctual": {"light": i}}} for i in range(3)]
    gltf["nodes"] += [fields | place for fields in [{"camera": 0}, *holders]]
    del gltf["scenes"]
    scene = gltf.load()
    close(scene.cameras[0].to_world[0, :3], [[0, 0, 1, 1], [0, 1, 0, 2], [-1, 0, 0, 3]])
    close(scene.cameras[0].fov_y, [60])
    close(scene.lights.intensity, [[10, 5, 0], [1, 1, 1], [3, 3, 3]])
    close(scene.lights.position[:2], [[1, 2, 3]] * 2)
    close(scene.lights.direction[1:], [[-1, 0, 0]] * 2)
    close(torch.stack([scene.lights.inner_angle[1], scene.lights.outer_angle[1]]), [30, 45])
    assert scene.lights.is_sun.tolist() == [False, False, True]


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


@pytest.mark.parametrize(
    ("mode", "alpha", "cuts"), [("MASK", 9, True), ("MASK", 255, False), ("OPAQUE", 9, False)]
)
def test_only_a_mask_with_alpha_cuts_holes(gltf, mode, alpha, cuts):
    use = gltf.texture(Image.new("RGBA", (1, 1), (9, 9, 9, alpha)))
    pbr = {"baseColorTexture": use, "baseColorFactor": [1, 1, 1, 0.5]}
    gltf.material.update(pbrMetallicRoughness=pbr, alphaMode=mode, alphaCutoff=0.375)
    materials = gltf.load().materials
    assert ("alpha" in materials.textures[0]) == cuts
    assert materials.alpha_cutoff.item() == (0.75 if cuts else 0.5)


def emit(gltf, use=(), sampler=()):
    gltf.material["emissiveTexture"] = gltf.texture(Image.new("L", (1, 1))) | dict(use)
    gltf["textures"][0]["sampler"] = gltf.add("samplers", **dict(sampler))


def add_primitive(gltf, **fields):
    gltf["meshes"][0]["primitives"].append(gltf.primitive | fields)


def add_invisible(gltf):
    clear = {"baseColorFactor": [1, 1, 1, 0]}
    add_primitive(
        gltf, material=gltf.add("materials", alphaMode="MASK", pbrMetallicRoughness=clear)
    )


def add_orthographic(gltf):
    gltf["nodes"][0]["camera"] = gltf.add("cameras", type="orthographic")


def lose_image(gltf, uri="absent.png"):
    emit(gltf)
    gltf["images"] = [{"uri": uri}]


APPROXIMATIONS = {
    "animations": lambda g: g.add("animations"),
    "skins": lambda g: g.add("skins"),
    "morph": lambda g: g.primitive.update(targets=[{"POSITION": 0}]),
    "vertex colours": lambda g: g.primitive["attributes"].update(COLOR_0=0),
    "second UV": lambda g: emit(g, use={"texCoord": 1}),
    "clamp": lambda g: emit(g, sampler={"wrapT": 33071}),
    "KHR_texture_transform": lambda g: g.update(extensionsUsed=["KHR_texture_transform"]),
    "BLEND": lambda g: g.material.update(alphaMode="BLEND"),
    "rough transmission": lambda g: g.material.update(
        extensions={"KHR_materials_transmission": {"transmissionFactor": 1}}
    ),
    "lines": lambda g: [add_primitive(g, mode=mode) for mode in range(4)],
    "transparent all over": add_invisible,
    "orthographic": add_orthographic,
    "absent.png": lose_image,
}


@pytest.mark.parametrize("name", APPROXIMATIONS)
def test_an_approximation_warns_once_by_name(gltf, name):
    APPROXIMATIONS[name](gltf)
    with pytest.warns(StillrayWarning, match=f"scene.glb: .*{name}") as caught:
        scene = gltf.load()
    assert (len(caught), len(scene.faces)) == (1, 2)


def test_a_web_address_is_never_fetched(gltf, load):
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"http://127.0.0.1:{server.getsockname()[1]}/a"
        lose_image(gltf, address)
        with pytest.warns(StillrayWarning, match=address):
            gltf.load()
        with pytest.raises(FileError, match=address):
            load(gltf.save_as_text(address))
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def instance_too_often(gltf):
    gltf.primitive["indices"] = gltf.accessor(np.zeros(300_000), "u1")
    gltf.update(nodes=[{"mesh": 0}] * 1001, scenes=[])


FAULTS = {
    "requires EXT_new": lambda g: g.update(extensionsRequired=["EXT_new"]),
    "glTF 1.0": lambda g: g.update(asset={"version": "1.0"}),
    "asset.version is missing": lambda g: g.pop("asset"),
    "nodes must be a list": lambda g: g.update(nodes={}),
    r"nodes\[0\].mesh must be a whole number": lambda g: g["nodes"][0].update(mesh=-1),
    r"nodes\[0\].mesh holds index 1": lambda g: g["nodes"][0].update(mesh=1),
    "scale must be 3 finite": lambda g: g["nodes"][0].update(scale=[1, 1, math.nan]),
    "cycle or has two parents": lambda g: g["nodes"][0].update(children=[0]),
    "form a cycle": lambda g: g.update(nodes=[{"children": [0]}], scenes=[]),
    "index 4 is out of range": lambda g: g.primitive.update(indices=g.accessor([0, 1, 4], "u1")),
    "componentType must be": lambda g: g.primitive.update(indices=g.accessor([0, 1, 2])),
    "vertices holds a NaN": lambda g: g.primitive["attributes"].update(
        POSITION=g.accessor([[math.nan] * 3] * 4)
    ),
    r"accessors\[0\] reaches past": lambda g: g["accessors"][0].update(count=5),
    r"bufferViews\[0\] reaches past": lambda g: g["bufferViews"][0].update(byteOffset=999),
    "byteStride": lambda g: g["bufferViews"][0].update(byteStride=4),
    "is truncated": lambda g: g["buffers"][0].update(byteLength=10**12),
    "absent.bin": lambda g: g["buffers"][0].update(uri="absent.bin"),
    "sparse.indices holds index 4": lambda g: make_sparse(g, 4),
    "100,100,000 triangles": instance_too_often,
    "without a buffer view": lambda g: g["accessors"][0].update(bufferView=None, count=10**11),
    "no triangles; points": lambda g: g.primitive.update(mode=0),
    r"images\[0\].*no PNG": lambda g: lose_image(g, "data:image/png;base64,AAAA"),
}


@pytest.mark.parametrize("cause", FAULTS)
def test_a_fault_is_named(gltf, cause):
    FAULTS[cause](gltf)
    with pytest.raises(FileError, match=f"scene.glb: .*{cause}"):
        gltf.load()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"{", "not valid JSON"),
        (b"\xff\x00\x80", "not valid JSON"),
        (b"[]", "not an object"),
        (b"[" * 100_000, "nested too deeply"),
        (b"glTF\2", "truncated"),
        (struct.pack("<4sII", b"glTF", 2, 99), "truncated"),
        (struct.pack("<4sII", b"glTF", 2, 12), "no JSON chunk"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_broken_container_is_named(tmp_path, load, content, cause):
    (tmp_path / "a.glb").write_bytes(content)
    with pytest.raises(FileError, match=f"a.glb: .*{cause}"):
        load(tmp_path / "a.glb")


def places(value):
    """Every (parent, key) in a JSON value."""
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


@pytest.mark.filterwarnings("ignore::stillray.StillrayWarning")
def test_damaged_files_load_or_raise_file_error(gltf, load):
    emit(gltf, sampler={"wrapS": 10497})
    make_sparse(gltf, 1)
    gltf.material.update(alphaMode="MASK", alphaCutoff=0.5, emissiveFactor=[1, 1, 1])
    gltf.material["pbrMetallicRoughness"] = {"baseColorFactor": [1, 1, 1, 1]}
    gltf.add("cameras", type="perspective", perspective={"yfov": 1})
    gltf["extensions"] = {"KHR_lights_punctual": {"lights": [{"type": "spot", "intensity": 1}]}}
    gltf["nodes"][0].update(children=[1], scale=[1, 1, 1], rotation=[0, 0, 0, 1])
    gltf.add("nodes", camera=0, extensions={"KHR_lights_punctual": {"light": 0}})
    whole, rng, refused = gltf.save().read_bytes(), random.Random(0), 0
    oddities = [None, True, -1, 0, 1, 3, 2.0, 0.5, 2**40, 3e38, math.inf, "", "\0", [], [0], {}]
    for _ in range(1000):
        damaged = copy.deepcopy(gltf)
        parent, key = rng.choice(list(places(damaged)))
        parent[key] = rng.choice(oddities)
        try:
            assert damaged.load().vertices.isfinite().all()
        except FileError:
            refused += 1
    assert 500 < refused < 950
    for _ in range(300):
        content = bytearray(whole)
        content[rng.randrange(-len(gltf.binary) - 8, 20)] = rng.randrange(256)
        (gltf.folder / "flipped.glb").write_bytes(content)
        with suppress(FileError):
            assert load(gltf.folder / "flipped.glb").vertices.isfinite().all()
