import struct
import sys

import DracoPy
import numpy as np
import pytest
from PIL import Image

from stillray import FileError
from stillray.render.io.gltf import draco

DRACO = "KHR_draco_mesh_compression"
QUAD = np.array([[-1, -1, 0], [1, -1, 0], [1, 1, 0], [-1, 1, 0]], "f4")
FACES = np.array([[0, 1, 2], [0, 2, 3]])


def compress(gltf, change=bytes, ids=(), **attributes):
    """Put the quad and these attributes in a Draco stream, under ids in no natural order."""
    own = {name: 20 - index for index, name in enumerate(attributes)}
    generic = {own[name]: values for name, values in attributes.items()}
    stream = DracoPy.encode(QUAD, FACES, generic_attributes=generic, quantization_bits=20)
    accessors = gltf.primitive["attributes"] = {"POSITION": 0}
    for name, values in attributes.items():
        normalized = values.dtype.kind == "u" and "JOINTS" not in name
        accessors[name] = gltf.accessor(values, values.dtype.str[1:], normalized=normalized)
    for accessor in gltf["accessors"]:
        del accessor["bufferView"]
    own = (
        own | {"POSITION": DracoPy.decode(stream).get_attribute_by_type(0)["unique_id"]} | dict(ids)
    )
    view = gltf.view(change(stream))
    gltf.primitive["extensions"] = {DRACO: {"bufferView": view, "attributes": own}}
    gltf["extensionsRequired"] = [DRACO]


def test_every_attribute_is_found_by_its_id(gltf):
    right = QUAD[:, :1] > 0
    use = gltf.texture(Image.new("L", (1, 1))) | {"texCoord": 1}
    gltf.material["emissiveTexture"] = use
    joints = [gltf.add("nodes"), gltf.add("nodes", translation=[0, 0, 3])]
    gltf["nodes"][0]["skin"] = gltf.add("skins", joints=joints)
    compress(
        gltf,
        TEXCOORD_1=QUAD[:, :2] * 2,
        TEXCOORD_0=QUAD[:, :2] * 5,
        COLOR_0=(right * [255, 51, 0]).astype("u1"),
        WEIGHTS_0=np.tile([65535, 0, 0, 0], (4, 1)).astype("u2"),
        JOINTS_0=(right * [1, 0, 0, 0]).astype("u1"),
    )
    scene = gltf.load()
    points = scene.vertices.numpy()  # in the decoder's order
    right = points[:, :1] > 0
    assert sorted(points[:, :2].round(4).tolist()) == sorted(QUAD[:, :2].tolist())
    found = np.hstack([points[:, 2:], scene.uvs, scene.second_uvs, scene.colors[:, :3]])
    expected = np.hstack([3 * right, 5 * points[:, :2], 2 * points[:, :2], right * [1, 0.2, 0]])
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_signed_normalised_attributes(gltf):
    unsigned, signed = bytes([4, 4, 2, 0, 20]), bytes([4, 3, 2, 0, 20])  # the attribute's header
    uvs = np.full((4, 2), 16384, "u2")
    compress(gltf, lambda stream: stream.replace(unsigned, signed), TEXCOORD_0=uvs)
    gltf["accessors"][-1]["componentType"] = 5122
    np.testing.assert_allclose(gltf.load().uvs, 16384 / 32767)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux limits a process's memory")
def test_the_decoder_gets_only_the_memory_that_it_is_allowed(gltf, monkeypatch):
    points = np.random.default_rng(0).random((150_000, 3), "f4")
    compress(gltf, lambda _: DracoPy.encode(points, np.arange(150_000).reshape(-1, 3)))
    gltf["accessors"][gltf.primitive["indices"]]["count"] = 150_000
    assert len(gltf.load().faces) == 50_000
    monkeypatch.setattr(draco, "_SPARE_BYTES", 0)
    monkeypatch.setattr(draco, "_BYTES_AN_ELEMENT", 1)
    with pytest.raises(FileError, match="more than its accessors declare"):
        gltf.load()


def test_the_box_equals_its_uncompressed_twin(data, load):
    def corners(name):
        scene = load(data / "gltf" / name)
        return sorted(np.hstack([scene.vertices, scene.normals]).round(1).tolist())

    assert corners("Box-Draco/Box.gltf") == corners("BoxInterleaved/BoxInterleaved.glb")


def declare_two_gigabytes(_):
    """The header of a sequential mesh of no faces and 170 million points, with one attribute."""
    points = bytes([0x80, 0xFD, 0x87, 0x51])
    header = b"DRACO" + struct.pack("<4BH", 2, 2, 1, 0, 0)
    return header + b"\0" + points + bytes([1, 1, 1, 0, 9, 3, 0, 0, 0])


def declare_one_triangle(gltf):
    compress(gltf)
    gltf["accessors"][gltf.primitive["indices"]]["count"] = 3


FAULTS = {
    "cut short": (lambda g: compress(g, lambda stream: stream[:30]), "is damaged"),
    "no Draco": (lambda g: compress(g, lambda _: b"PK\3\4"), "is damaged"),
    "huge": (lambda g: compress(g, declare_two_gigabytes), "is damaged"),
    "more than declared": (declare_one_triangle, "more than its accessors declare"),
    "wrong id": (lambda g: compress(g, ids={"POSITION": 7}), "no VEC3 of the id"),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_bad_stream_is_named(gltf, name):
    damage, cause = FAULTS[name]
    damage(gltf)
    with pytest.raises(FileError, match=rf"scene.glb: meshes\[0\].primitives\[0\]: .*{cause}"):
        gltf.load()


def test_damaged_streams_load_or_raise_file_error(data, load, fuzz, tmp_path):
    for name in ("Box.gltf", "Box.bin"):
        (tmp_path / name).write_bytes((data / "gltf/Box-Draco" / name).read_bytes())
    fuzz(tmp_path / "Box.bin", lambda _: load(tmp_path / "Box.gltf"), rounds=12)
