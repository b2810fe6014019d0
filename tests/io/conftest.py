import base64
import io
import json
import struct

import numpy as np
import pytest
import torch

from stillray.render import load_scene

COMPONENTS = {"i1": 5120, "u1": 5121, "i2": 5122, "u2": 5123, "u4": 5125, "f4": 5126}


class Gltf(dict):
    """A glTF file to edit and load. It starts as a 2 m quad that faces +Z."""

    def __init__(self, folder):
        super().__init__(asset={"version": "2.0"}, scenes=[{"nodes": [0]}], nodes=[{"mesh": 0}])
        self.folder, self.binary, self.material = folder, b"", {}
        self.primitive = {
            "attributes": {
                "POSITION": self.accessor([[-1, -1, 0], [1, -1, 0], [1, 1, 0], [-1, 1, 0]]),
                "TEXCOORD_0": self.accessor([[0, 1], [1, 1], [1, 0], [0, 0]]),
            },
            "indices": self.accessor([0, 1, 2, 0, 2, 3], "u2"),
            "material": 0,
        }
        self.update(meshes=[{"primitives": [self.primitive]}], materials=[self.material])

    def add(self, table, **fields):
        self.setdefault(table, []).append(fields)
        return len(self[table]) - 1

    def view(self, content, **fields):
        start = len(self.binary)
        self.binary += content + bytes(-len(content) % 4)
        self["buffers"] = [{"byteLength": len(self.binary)}]
        fields |= {"buffer": 0, "byteOffset": start, "byteLength": len(content)}
        return self.add("bufferViews", **fields)

    def accessor(self, values, dtype="f4", **fields):
        values = np.array(values, dtype)
        fields |= {"componentType": COMPONENTS[dtype], "count": len(values)}
        kind = f"VEC{values.shape[1]}" if values.ndim == 2 else "SCALAR"
        return self.add("accessors", bufferView=self.view(values.tobytes()), type=kind, **fields)

    def texture(self, image, **fields):
        stream = io.BytesIO()
        image.save(stream, "PNG")
        source = self.add("images", bufferView=self.view(stream.getvalue()), **fields)
        return {"index": self.add("textures", source=source)}

    def save(self):
        text = json.dumps(self).encode()
        text += b" " * (-len(text) % 4)
        chunks = struct.pack("<I4s", len(text), b"JSON") + text
        chunks += struct.pack("<I4s", len(self.binary), b"BIN\0") + self.binary
        path = self.folder / "scene.glb"
        path.write_bytes(struct.pack("<4sII", b"glTF", 2, 12 + len(chunks)) + chunks)
        return path

    def save_as_text(self, uri=None):
        embedded = "data:application/octet-stream;base64," + base64.b64encode(self.binary).decode()
        self["buffers"][0]["uri"] = uri or embedded
        path = self.folder / "scene.gltf"
        path.write_text(json.dumps(self))
        return path

    def load(self):
        return load_in_the_dark(self.save())


def load_in_the_dark(path):
    return load_scene(path, environment=torch.zeros(3, 1, 2))


@pytest.fixture
def load():
    """`load_scene` under a black sky, so that a file without lights raises no warning."""
    return load_in_the_dark


@pytest.fixture
def gltf(tmp_path):
    return Gltf(tmp_path)


@pytest.fixture
def obj_quad(tmp_path):
    """Loads the glTF fixture's quad from OBJ, with the given statements as its material."""

    def load_quad(statements):
        (tmp_path / "quad.mtl").write_text(f"newmtl paint\n{statements}\n")
        (tmp_path / "quad.obj").write_text(
            "mtllib quad.mtl\nv -1 -1 0\nv 1 -1 0\nv 1 1 0\nv -1 1 0\n"
            "vt 0 0\nvt 1 0\nvt 1 1\nvt 0 1\nusemtl paint\nf 1/1 2/2 3/3 4/4\n"
        )
        return load_in_the_dark(tmp_path / "quad.obj")

    return load_quad
