"""Which of glTF's versions and extensions are read, and what becomes of the others."""

from collections.abc import Iterable

from stillray.errors import FileError
from stillray.render.io.contents import Contents
from stillray.render.io.gltf.entry import Entry

EXTENSIONS = (
    "EXT_mesh_gpu_instancing",
    "EXT_texture_webp",
    "KHR_draco_mesh_compression",
    "KHR_lights_punctual",
    "KHR_materials_anisotropy",
    "KHR_materials_clearcoat",
    "KHR_materials_emissive_strength",
    "KHR_materials_ior",
    "KHR_materials_pbrSpecularGlossiness",
    "KHR_materials_sheen",
    "KHR_materials_specular",
    "KHR_materials_transmission",
    "KHR_materials_unlit",
    "KHR_materials_volume",
    "KHR_mesh_quantization",
    "KHR_texture_transform",
    "KHR_xmp_json_ld",  # credits and the like, which change no picture
    "MSFT_texture_dds",
)


def check_version(root: Entry) -> None:
    """Require a file that a reader of glTF 2.0 can read."""
    asset = root.child("asset")
    version, least = asset.text("version"), asset.text("minVersion", "2.0")
    if version.partition(".")[0] != "2":
        raise FileError(f"it is glTF {version}; only 2.0 is supported")
    if least != "2.0":
        raise FileError(f"it requires glTF {least}; only 2.0 is supported")


def check_extensions(root: Entry, contents: Contents) -> None:
    """Refuse a file that cannot be drawn without something we lack, and note what else we lack."""
    if lacking := [name for name in root.texts("extensionsRequired") if name not in EXTENSIONS]:
        raise FileError(f"it requires {', '.join(lacking)}, which Stillray does not support")
    note_ignored(root.texts("extensionsUsed"), contents)


def note_ignored(names: Iterable[str], contents: Contents) -> None:
    """Note those of these extensions that are not read."""
    for name in names:
        if name not in EXTENSIONS:
            contents.note(f"the extension {name} is ignored")
