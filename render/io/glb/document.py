"""A GLB in the making: its JSON, its binary chunk, and notes on what it could not hold."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from stillray.errors import ArgumentError
from stillray.render.io.gltf.container import CHUNK_HEADER, GLB_HEADER

Json = dict[str, Any]

_COMPONENTS = {"float32": 5126, "uint32": 5125}
_VERTICES, _INDICES = 34962, 34963
_MOST_BYTES = 2**32 - 1  # what the header can state


class Document:
    """`root` is the JSON's top object, and `notes` are the messages to warn of, each once."""

    def __init__(self) -> None:
        self.root: Json = {"asset": {"version": "2.0", "generator": "Stillray"}}
        self.notes: dict[str, None] = {}
        self._parts: list[bytes] = []
        self._length = 0
        self._shared: dict[tuple[str, str], int] = {}

    def note(self, message: str) -> None:
        self.notes[message] = None

    def add(self, table: str, item: Json) -> int:
        """The index of a new item in a top-level list."""
        self.root.setdefault(table, []).append(item)
        return len(self.root[table]) - 1

    def share(self, table: str, item: Json) -> int:
        """As `add`, but equal items are one."""
        if (key := (table, json.dumps(item))) not in self._shared:
            self._shared[key] = self.add(table, item)
        return self._shared[key]

    def extended(self, extensions: Json) -> Json:
        """The fields that give an object these extensions, which the file then declares."""
        for name in extensions:
            if name not in self.root.setdefault("extensionsUsed", []):
                self.root["extensionsUsed"].append(name)
        return {"extensions": extensions} if extensions else {}

    def view(self, content: bytes, **fields: int) -> int:
        """The index of a new buffer view of these bytes."""
        place = {"buffer": 0, "byteOffset": self._length, "byteLength": len(content)}
        self._parts += [content, bytes(-len(content) % 4)]
        self._length += len(content) + len(self._parts[-1])
        return self.add("bufferViews", place | fields)

    def accessor(self, values: np.ndarray, bounded: bool = False) -> int:
        """The index of a new accessor, of float32 attributes `[V, C]` or uint32 indices `[N]`."""
        is_indices = values.ndim == 1
        item = {
            "bufferView": self.view(values.tobytes(), target=_INDICES if is_indices else _VERTICES),
            "componentType": _COMPONENTS[values.dtype.name],
            "count": len(values),
            "type": "SCALAR" if is_indices else f"VEC{values.shape[1]}",
        }
        if bounded:
            item |= {"min": values.min(axis=0).tolist(), "max": values.max(axis=0).tolist()}
        return self.add("accessors", item)

    def write(self, path: Path) -> None:
        root = self.root | {"buffers": [{"byteLength": self._length}]}
        text = json.dumps(root, separators=(",", ":"), allow_nan=False).encode()
        text += b" " * (-len(text) % 4)
        length = GLB_HEADER.size + 2 * CHUNK_HEADER.size + len(text) + self._length
        if length > _MOST_BYTES:
            raise ArgumentError(f"scene takes {length:,} bytes; a GLB holds {_MOST_BYTES:,}")
        with path.open("wb") as stream:
            stream.write(GLB_HEADER.pack(b"glTF", 2, length))
            stream.write(CHUNK_HEADER.pack(len(text), b"JSON") + text)
            stream.write(CHUNK_HEADER.pack(self._length, b"BIN\0"))
            stream.writelines(self._parts)
