"""What renderers call their passes."""

import re
from collections.abc import Iterable, Mapping, Sequence

from stillray.render.frame import CHANNELS

Names = Mapping[str, Sequence[str]]
"""Each pass's names, the preferred first. Letter case, spaces and punctuation do not count."""

_OTHER_NAMES = {
    # Blender's Combined has been denoised if there is a Noisy Image.
    "color": [
        "Noisy Image",
        "Combined",
        "colour",
        "hdr",
        "beauty",
        "noisy",
        "image",
        "rgba",
        "rgb",
    ],
    "emission": ["Emit"],
    "albedo": ["Denoising Albedo", "alb"],
    "normal": ["sh_normal", "nn", "nrm", "normals", "geo_normal"],
    "depth": ["Z", "dd.y", "dd", "Denoising Depth"],
    "position": ["pp"],
    "motion": ["Vector", "motion vectors"],
    "object_id": ["IndexOB", "Object Index", "shape_index"],
    "material_id": ["IndexMA", "Material Index"],
}
BLENDER_LOBES = {"Diff": "Diffuse", "Gloss": "Glossy", "Trans": "Transmission"}
BLENDER_PARTS = {"Dir": "Direct", "Ind": "Indirect", "Col": "Color"}

KNOWN: Names = {
    **{name: [name, *_OTHER_NAMES.get(name, [])] for name in CHANNELS},
    "alpha": ["alpha"],
    "Env": ["Env", "Environment"],
    "Denoising Normal": ["Denoising Normal"],
    **{
        lobe + part: [lobe + part, f"{long_lobe} {long_part}"]
        for lobe, long_lobe in BLENDER_LOBES.items()
        for part, long_part in BLENDER_PARTS.items()
    },
}
"""Our buffers, and the passes of Blender's that are not buffers as they stand."""


def folded(name: str) -> str:
    """A name's letters and digits, in lower case."""
    return "".join(filter(str.isalnum, name.casefold()))


def find_name(text: str, names: Iterable[str]) -> tuple[str, str] | None:
    """The name that stands as whole words in a file's name, and the text without it.

    Of several, the one that ends last wins, and then the longest: "depth_test_albedo" is an
    albedo, and "specular_albedo" is not.
    """
    found = []
    for name in names:
        letters = r"[\W_]?".join(map(re.escape, folded(name)))
        for match in re.finditer(rf"(?<![^\W\d_]){letters}(?![^\W\d_])", text, re.IGNORECASE):
            found.append((match.end(), -match.start(), name))
    if not found:
        return None
    end, start, name = max(found)
    return name, f"{text[:-start]}/{text[end:]}"
