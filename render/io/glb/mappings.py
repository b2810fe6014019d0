"""A `TextureMapping` as glTF's sampler and transform."""

import math

import numpy as np

from stillray.render.io.glb.document import Document, Json
from stillray.render.io.gltf.textures import NEAREST, TRANSFORM, WRAPS
from stillray.render.scene.mapping import PLAIN, TextureMapping, current_matrix

_WRAP_CODES = {name: code for code, name in WRAPS.items()}


def write_use(document: Document, image: int, mapping: TextureMapping, label: str) -> Json:
    """A material's reference to an image that is laid on by this mapping."""
    sampler = {key: _WRAP_CODES[mode] for key, mode in zip(("wrapS", "wrapT"), mapping.wrap)}
    sampler |= {"magFilter": NEAREST} if mapping.nearest else {}
    texture = {"source": image, "sampler": document.share("samplers", sampler)}
    use = {"index": document.share("textures", texture), "texCoord": int(mapping.uv_set)}
    if current_matrix(mapping) == PLAIN.matrix:
        return use
    return use | document.extended({TRANSFORM: _transform(mapping, document, label)})


def _transform(mapping: TextureMapping, document: Document, label: str) -> Json:
    """A scale, then a turn, then an offset, which cannot shear."""
    (a, b, u), (c, d, v) = current_matrix(mapping)
    angle = math.atan2(-c, a) if a or c else math.atan2(b, d)
    cos, sin = math.cos(angle), math.sin(angle)
    (across, shear), (_, down) = np.array([[cos, -sin], [sin, cos]]) @ [[a, b], [c, d]]
    if abs(shear) > 1e-5 * math.hypot(b, d):
        document.note(f"{label}: the shear of its mapping is dropped")
    return {"offset": [u, v], "rotation": angle, "scale": [float(across), float(down)]}
