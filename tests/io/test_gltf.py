import copy
import math
import os
import random
import socket
import struct

import numpy as np
import pytest
import torch
from PIL import Image

from stillray import FileError, StillrayWarning
from stillray.render.io.gltf.accessors import read_floats
from stillray.render.io.gltf.container import Container
from stillray.render.scene.scene import check_scene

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


def test_an_orthographic_camera(gltf):
    lens = {"xmag": 9, "ymag": 1.5, "znear": 0, "zfar": 9}
    gltf["nodes"][0].update(camera=gltf.add("cameras", type="orthographic", orthographic=lens))
    gltf["nodes"][0].update(translation=[0, 0, 5], scale=[2, 2, 2])
    camera = gltf.load().cameras[0]
    close(camera.ortho_height, [3])
    close(camera.eye, [[0, 0, 5]])


def instance(gltf, **attributes):
    accessors = {key: gltf.accessor(values) for key, values in attributes.items()}
    gltf["nodes"][0]["extensions"] = {"EXT_mesh_gpu_instancing": {"attributes": accessors}}


@pytest.mark.parametrize("morphed", [False, True])
def test_gpu_instances_equal_child_nodes(gltf, morphed):
    rng = np.random.default_rng(0)
    parts = {"translation": (9, 3), "rotation": (9, 4), "scale": (9, 3)}
    parts = {key: rng.normal(size=shape).astype("f4") for key, shape in parts.items()}
    assert {-1, 1} == set(np.sign(parts["scale"].prod(axis=1))), "some are mirrored"
    for key, width in {"NORMAL": 3, "TANGENT": 4, "COLOR_0": 3}.items():
        gltf.primitive["attributes"][key] = gltf.accessor(rng.random((4, width)))
    gltf.material["extensions"] = {"KHR_materials_anisotropy": {"anisotropyStrength": 1}}
    gltf.primitive["targets"] = [{"POSITION": gltf.accessor(rng.random((4, 3)))}]
    gltf["meshes"][0]["weights"] = [0.5 * morphed]
    top = {"translation": [1, 2, 3], "rotation": QUARTER_TURN_ABOUT_Y, "scale": [1, -2, 1]}
    children = [{"mesh": 0} | {k: v[i].tolist() for k, v in parts.items()} for i in range(9)]
    gltf["nodes"] = [top | {"children": list(range(1, 10))}, *children]
    expected = gltf.load()
    gltf["nodes"] = [top | {"mesh": 0}]
    instance(gltf, **{key.upper(): values for key, values in parts.items()})
    scene = gltf.load()
    for key in ("vertices", "normals", "tangents", "colors", "uvs", "faces"):
        close(getattr(scene, key).float(), getattr(expected, key).tolist())


def test_many_instances_are_one_object(gltf):
    instance(gltf, TRANSLATION=np.arange(300_000).reshape(-1, 3))
    scene = gltf.load()
    assert (len(scene.faces), len(scene.object_names)) == (200_000, 1)
    close(scene.vertices[scene.faces[-1, -1]], [299_996, 299_999, 299_999])


@pytest.mark.parametrize(("size", "dtype"), [(2, "u1"), (3, "u1"), (3, "i2"), (2, "i2"), (3, "f4")])
def test_each_column_of_a_matrix_starts_on_four_bytes(gltf, size, dtype):
    numbers = np.arange(2 * size * size).astype(dtype)
    columns = [column.tobytes() for column in numbers.reshape(-1, size)]
    view = gltf.view(b"".join(column + b"\x77" * (-len(column) % 4) for column in columns))
    index = gltf.accessor(numbers, dtype)
    gltf["accessors"][index].update(bufferView=view, count=2, type=f"MAT{size}")
    file = Container(gltf.save())
    values = read_floats(file, file.root.children("accessors")[index], f"MAT{size}")
    assert values.tolist() == numbers.reshape(2, -1).tolist()


def test_a_primitive_keeps_only_its_part_of_a_shared_sparse_accessor(gltf):
    make_sparse(gltf, 2)
    gltf.primitive["indices"] = gltf.accessor([3, 2, 1], "u1")
    add_primitive(gltf, indices=gltf.accessor([0, 1, 3], "u1"))
    scene = gltf.load()
    assert len(scene.vertices) == 6
    close(scene.vertices[scene.faces], [[QUAD[3], [7, 8, 9], QUAD[1]], [*QUAD[:2], QUAD[3]]])


def emit(gltf, use=(), sampler=()):
    gltf.material["emissiveTexture"] = gltf.texture(Image.new("L", (1, 1))) | dict(use)
    gltf["textures"][0]["sampler"] = gltf.add("samplers", **dict(sampler))


def add_primitive(gltf, **fields):
    gltf["meshes"][0]["primitives"].append(gltf.primitive | fields)


def use_three_uv_sets(gltf):
    emit(gltf, use={"texCoord": 2})
    use = gltf.material["emissiveTexture"]
    gltf.material["normalTexture"] = use | {"texCoord": 1}
    gltf.material["pbrMetallicRoughness"] = {"baseColorTexture": use | {"texCoord": 0}}
    gltf.primitive["attributes"].update(TEXCOORD_1=1, TEXCOORD_2=1)


def use_iridescence(gltf):
    gltf["extensionsUsed"] = ["KHR_materials_iridescence"]
    gltf.material["extensions"] = {"KHR_materials_iridescence": {}}


def morph_uvs(gltf):
    gltf.primitive["targets"], gltf["nodes"][0]["weights"] = [{"TEXCOORD_0": 1}], [1]


def add_channel(gltf, **target):
    gltf.add("animations", channels=[{"sampler": 0, "target": target}], samplers=[{}])


def lose_image(gltf, uri="absent.png"):
    emit(gltf)
    gltf["images"] = [{"uri": uri}]


APPROXIMATIONS = {
    "TEXCOORD_2 would be a third": use_three_uv_sets,
    "lacks TEXCOORD_1": lambda g: emit(g, use={"texCoord": 1}),
    "KHR_materials_iridescence": use_iridescence,
    "KHR_materials_dispersion": lambda g: g.material.update(
        extensions={"KHR_materials_dispersion": {}}
    ),
    "occlusionTexture": lambda g: g.material.update(occlusionTexture={"index": 0}),
    "morph targets of TEXCOORD_0": morph_uvs,
    "KHR_animation_pointer": lambda g: add_channel(g, path="pointer"),
    "without morph targets": lambda g: add_channel(g, path="weights", node=0),
    "without JOINTS_0": lambda g: g["nodes"][0].update(skin=g.add("skins", joints=[0])),
    "attribute _ID": lambda g: instance(g, _ID=[7]),
    "lines": lambda g: [add_primitive(g, mode=mode) for mode in range(4)],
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


def declare_gpu_instances(gltf):
    instance(gltf, SCALE=[[1, 1, 1]])
    gltf["accessors"][-1]["count"] = 10**9


def share_morph_targets(gltf):
    gltf.primitive.update(indices=None, targets=[{"POSITION": 0}] * 1000)
    gltf["accessors"][0].update(bufferView=None, count=10**6)
    gltf["nodes"][0]["weights"] = [1] * 1000


FAULTS = {
    "2,000,000,000 triangles": declare_gpu_instances,
    "1,001,000,000 vertices": share_morph_targets,
    "one count": lambda g: instance(g, SCALE=[[1, 1, 1]], TRANSLATION=[[0, 0, 0]] * 2),
    "ROTATION is zero": lambda g: instance(g, ROTATION=[[0, 0, 0, 0]]),
    "SCALE holds a NaN": lambda g: instance(g, SCALE=[[1, math.nan, 1]]),
    "wrapS must be": lambda g: emit(g, sampler={"wrapS": 1}),
    "requires glTF 2.1": lambda g: g["asset"].update(minVersion="2.1"),
    "index 4294967295 is out": lambda g: g.primitive.update(
        indices=g.accessor([0, 1, 2**32 - 1], "u4")
    ),
    "requires EXT_new": lambda g: g.update(extensionsRequired=["EXT_new"]),
    "glTF 1.0": lambda g: g.update(asset={"version": "1.0"}),
    "asset.version is missing": lambda g: g.pop("asset"),
    "nodes must be a list": lambda g: g.update(nodes={}),
    r"nodes\[0\].mesh must be a whole number": lambda g: g["nodes"][0].update(mesh=-1),
    r"nodes\[0\].mesh holds index 1": lambda g: g["nodes"][0].update(mesh=1),
    "scale must be 3 finite": lambda g: g["nodes"][0].update(scale=[1, 1, math.nan]),
    r"nodes\[1\] has two parents": lambda g: g["nodes"][0].update(children=[g.add("nodes")] * 2),
    "form a cycle": lambda g: g["nodes"][0].update(children=[0]),
    r"cycle, at or above nodes\[1\]": lambda g: g.add("nodes", children=[1]),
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


def use_everything(gltf):
    use = gltf.texture(Image.new("RGBA", (2, 2), (9, 9, 9, 200))) | {"texCoord": 1}
    use["extensions"] = {"KHR_texture_transform": {"rotation": 1, "scale": [2, 2]}}
    gltf["textures"][0]["sampler"] = gltf.add("samplers", wrapS=33648, magFilter=9728)
    layers = {
        "volume": {"thicknessFactor": 1, "attenuationDistance": 1, "attenuationColor": [1, 1, 0]},
        "transmission": {"transmissionFactor": 0.5},
        "ior": {"ior": 1.4},
        "emissive_strength": {"emissiveStrength": 2},
        "specular": {"specularTexture": {"index": 0}, "specularColorFactor": [1, 1, 2]},
        "anisotropy": {"anisotropyStrength": 0.5, "anisotropyRotation": 1},
    }
    gltf.material.update(alphaMode="MASK", alphaCutoff=0.5, emissiveFactor=[1, 1, 1])
    gltf.material["extensions"] = {f"KHR_materials_{key}": one for key, one in layers.items()}
    gltf.material["pbrMetallicRoughness"] = {"baseColorFactor": [1] * 4, "baseColorTexture": use}
    fours, normals = gltf.accessor([[1, 0, 0, 1]] * 4), gltf.accessor([[0, 0, 1]] * 4)
    gltf.primitive["attributes"].update(NORMAL=normals, TEXCOORD_1=1, TANGENT=fours, COLOR_0=fours)
    gltf.primitive["attributes"].update(JOINTS_0=gltf.accessor([[1, 0, 0, 0]] * 4, "u1"))
    gltf.primitive["attributes"].update(WEIGHTS_0=fours)
    gltf.primitive.update(targets=[{"POSITION": 0, "NORMAL": normals}], mode=4)
    make_sparse(gltf, 1)
    instance(gltf, SCALE=[[1, 2, 1]] * 2)
    gltf.add("cameras", type="perspective", perspective={"yfov": 1})
    gltf.add("cameras", type="orthographic", orthographic={"ymag": 1})
    gltf["extensions"] = {"KHR_lights_punctual": {"lights": [{"type": "spot", "intensity": 1}]}}
    gltf["nodes"][0].update(children=[1, 2], scale=[1, 1, 1], rotation=[0, 0, 0, 1])
    gltf.add("nodes", camera=0, extensions={"KHR_lights_punctual": {"light": 0}})
    gltf.add("nodes", camera=1, mesh=0, skin=0, weights=[0.5], matrix=np.tri(4).ravel().tolist())
    gltf.add("skins", joints=[0, 1], inverseBindMatrices=gltf.accessor([np.eye(4).ravel()] * 2))
    gltf["accessors"][-1]["type"] = "MAT4"
    keys = {"scale": [[1, 1, 1], [2, 2, 2]], "rotation": np.eye(4)[:2], "weights": range(6)}
    times = gltf.accessor([0, 1])
    samplers = [{"input": times, "output": gltf.accessor(values)} for values in keys.values()]
    samplers[2]["interpolation"] = "CUBICSPLINE"
    channels = [{"sampler": i, "target": {"node": i, "path": path}} for i, path in enumerate(keys)]
    gltf.add("animations", samplers=samplers, channels=channels)


def plays(path, load):
    """What loads must be sound at any moment, since a fault belongs at load."""
    scene = load(path)
    for share in (0.3, 1):
        check_scene(scene.at(scene.duration * share))


@pytest.mark.filterwarnings("ignore::stillray.StillrayWarning")
def test_any_value_in_the_json_plays_or_raises_file_error(gltf, load):
    use_everything(gltf)
    plays(gltf.save(), load)
    rng, refused, rounds = random.Random(0), 0, 300 * int(os.environ.get("STILLRAY_FUZZ", 1))
    oddities = [None, True, -1, 0, 1, 3, 2.0, 0.5, 2**40, 3e38, math.inf, "", "\0", [], [0], {}]
    for _ in range(rounds):
        damaged = copy.deepcopy(gltf)
        parent, key = rng.choice(list(places(damaged)))
        parent[key] = rng.choice(oddities)
        try:
            plays(damaged.save(), load)
        except FileError:
            refused += 1
    assert 0.5 < refused / rounds < 0.95


def test_damaged_bytes_play_or_raise_file_error(gltf, load, fuzz, tmp_path):
    use_everything(gltf)
    fuzz(gltf.save(), lambda path: plays(path, load))
    (tmp_path / "a.bin").write_bytes(gltf.binary)
    text = gltf.save_as_text("a.bin")
    fuzz(text, lambda path: plays(path, load))
    fuzz(tmp_path / "a.bin", lambda _: plays(text, load))
