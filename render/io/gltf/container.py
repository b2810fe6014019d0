"""A .gltf or .glb file: its JSON, and the bytes that it holds or refers to."""

import base64
import re
import struct
from pathlib import Path
from urllib.parse import unquote

from stillray.errors import FileError
from stillray.render.io.files import find_file
from stillray.render.io.gltf.entry import Entry

GLB_HEADER = struct.Struct("<4sII")  # magic, version, the file's length
CHUNK_HEADER = struct.Struct("<I4s")  # the chunk's length, its kind


class Container:
    """An open glTF file. A buffer is read when it is first needed."""

    def __init__(self, path: Path) -> None:
        content = path.read_bytes()
        is_binary = content.startswith(b"glTF")
        chunks = _split_glb(memoryview(content)) if is_binary else {b"JSON": memoryview(content)}
        self.root = Entry.parse(bytes(chunks[b"JSON"]))
        self._folder = path.parent
        self._binary_chunk = chunks.get(b"BIN\0")
        self._buffers: dict[Entry, memoryview] = {}

    def follow(self, entry: Entry, key: str, table: str) -> Entry:
        """The item of the top-level list `table` that `entry` points to under `key`."""
        return entry.target(key, self.root.children(table))

    def view_bytes(self, entry: Entry) -> memoryview:
        """The bytes of the buffer view that `entry` points to."""
        view = self.follow(entry, "bufferView", "bufferViews")
        buffer = self.follow(view, "buffer", "buffers")
        if buffer not in self._buffers:
            self._buffers[buffer] = self._read_buffer(buffer)
        start, length = view.count("byteOffset", 0), view.count("byteLength")
        if start + length > len(self._buffers[buffer]):
            raise FileError(f"{view.where} reaches past the end of {buffer.where}")
        return self._buffers[buffer][start : start + length]

    def resolve(self, entry: Entry) -> Path | bytes | None:
        """The bytes in `entry`'s URI, or the file that it names; None if that is not on disk."""
        uri = entry.text("uri")
        if uri[:5].lower() == "data:":
            try:
                return base64.b64decode(unquote(uri.partition(",")[2]))
            except ValueError as error:
                raise FileError(f"{entry.where}.uri is not valid base64: {error}") from error
        if re.match(r"(?!file:)[a-z][a-z0-9+.-]+:", uri, re.IGNORECASE):
            return None
        # Some exporters leave a name's own percent signs unescaped.
        return find_file(self._folder, unquote(uri)) or find_file(self._folder, uri)

    def _read_buffer(self, buffer: Entry) -> memoryview:
        length = buffer.count("byteLength")
        if "uri" not in buffer and self._binary_chunk is not None:
            content = self._binary_chunk
        else:
            source = self.resolve(buffer)
            if source is None:
                raise FileError(f"{buffer.where}, {buffer.text('uri')!r}, is no file on this disk")
            content = memoryview(source.read_bytes() if isinstance(source, Path) else source)
        if len(content) < length:
            raise FileError(f"{buffer.where} is truncated: {len(content):,} of {length:,} bytes")
        return content[:length]


def _split_glb(content: memoryview) -> dict[bytes, memoryview]:
    """The JSON chunk and the chunk after it, if any, by kind."""
    if len(content) < GLB_HEADER.size:
        raise FileError("it is truncated within its header")
    _, version, length = GLB_HEADER.unpack_from(content)
    if version != 2:
        raise FileError(f"it is GLB version {version}; only 2 is supported")
    if len(content) < length:
        raise FileError(f"it is truncated: {len(content):,} of {length:,} bytes")
    chunks: dict[bytes, memoryview] = {}
    rest = content[GLB_HEADER.size : length]
    for _ in range(2):
        if len(rest) >= CHUNK_HEADER.size:
            size, kind = CHUNK_HEADER.unpack_from(rest)
            rest = rest[CHUNK_HEADER.size :]
            if size > len(rest):
                raise FileError("a chunk reaches past the end of the file")
            chunks[kind], rest = rest[:size], rest[size:]
    if b"JSON" not in chunks:
        raise FileError("it has no JSON chunk")
    return chunks
