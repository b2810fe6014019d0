import base64
import io
import json
import os
import random
import re
import struct
import warnings

import numpy as np
import pytest
import torch

from stillray import FileError, StillrayWarning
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


ODD_WORDS = [b"", b"0", b"-1", b"1", b"3", b"0.5", b"255", b"65536", b"2147483648", b"9" * 25]
ODD_WORDS += [b"1e38", b"-1e999", b"1e-45", b"nan", b"null", b"true", b"[]", b"{}", b'""', b"\xe9"]
ODD_BYTES = [b"\0", b"\xff", b"\0" * 4, b"\xff" * 4, b"\xff\xff\xff\x7f", b"\0\0\xc0\x7f", b"\n"]


def mutate(content, rng):
    """`content` with one fault: in a byte, a word or a line, or cut short."""
    place = rng.randrange(len(content) + 1)
    words = list(re.finditer(rb"[-+.\w]+", content))
    lines = content.splitlines(keepends=True)
    kind = rng.choice(["word"] * 4 + ["line"] * 2 + ["bytes"] * 2 + ["bit", "gap", "cut"])
    if kind == "word" and words:
        word, other = rng.choice(words), rng.choice([rng.choice(ODD_WORDS), rng.choice(words)[0]])
        return content[: word.start()] + other + content[word.end() :]
    if kind == "line" and lines:
        line = lines.pop(rng.randrange(len(lines)))
        for _ in range(rng.randrange(3)):  # dropped, moved or doubled
            lines.insert(rng.randrange(len(lines) + 1), line)
        return b"".join(lines)
    if kind == "gap":
        return content[:place] + content[place + rng.randint(1, 16) :]
    if kind == "cut":
        return content[:place]
    flipped = bytes(byte ^ 1 << rng.randrange(8) for byte in content[place : place + 1])
    patch = flipped if kind == "bit" else rng.choice(ODD_BYTES)
    return content[:place] + patch + content[place + len(patch) :]


@pytest.fixture
def fuzz():
    """`fuzz(path, read, rounds)` damages a file again and again, and calls `read(path)` each time.

    `read` loads the file as a scene by default. It must return, or raise a `FileError` that names
    a file in the folder, and both must happen. A failure leaves the damaged file in place. For a
    long run, STILLRAY_FUZZ multiplies the rounds.
    """

    def run(path, read=load_in_the_dark, rounds=100):
        original, refusals = path.read_bytes(), []
        rounds *= int(os.environ.get("STILLRAY_FUZZ", 1))
        for seed in range(rounds):
            rng, content = random.Random(seed), original
            for _ in range(rng.choice([1, 1, 2, 4])):
                content = mutate(content, rng)
            path.write_bytes(content)
            try:
                with warnings.catch_warnings(action="ignore", category=StillrayWarning):
                    read(path)
            except FileError as error:
                refusals.append(str(error))
            except Exception as error:
                error.add_note(f"mutation {seed}, left in {path}")
                raise
        path.write_bytes(original)
        assert [message for message in refusals if str(path.parent) not in message] == []
        assert 0 < len(refusals) < rounds

    return run
