"""Scene and image files."""

from stillray.render.io.atomic import atomic_path
from stillray.render.io.environment import load_environment
from stillray.render.io.images import encode_png, read_image, write_exr, write_png
from stillray.render.io.load import load_scene
from stillray.render.io.save import save_scene

__all__ = [
    "atomic_path",
    "encode_png",
    "load_environment",
    "load_scene",
    "read_image",
    "save_scene",
    "write_exr",
    "write_png",
]
