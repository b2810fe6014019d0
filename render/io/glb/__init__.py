"""Writing glTF binaries."""
