"""`report.html`: one page with everything inside it."""

import base64
from collections.abc import Sequence
from importlib import resources
from typing import Any

import jinja2
import torch
from matplotlib.markers import MarkerStyle

from stillray.experiments.reporting.names import FLOOR
from stillray.experiments.reporting.pictures import heat_map, png_size
from stillray.experiments.reporting.sections import Section
from stillray.experiments.reporting.tables import NEAR_FLOOR
from stillray.experiments.results import Gallery
from stillray.render.io import encode_png


def page(sections: Sequence[Section]) -> str:
    """A section for each study."""
    folder = resources.files("stillray.experiments") / "templates"
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(lambda name: (folder / name).read_text(encoding="utf-8")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    numbers: dict[bytes, int] = {}

    def embed(png: bytes) -> tuple[int, str | None]:
        """A picture's number and, the first time only, its data. The script copies the rest."""
        is_new = png not in numbers
        return numbers.setdefault(png, len(numbers)), _data("png", png) if is_new else None

    environment.globals |= {
        "embed": embed,
        "data": _data,
        "png_size": png_size,
        "outline": _outline,
        "first_pair": _first_pair,
        "ramp": _data("png", encode_png(heat_map(torch.linspace(0, 1, 64)[None]))),
        "floor": FLOOR,
        "near_floor": NEAR_FLOOR,
    }
    return environment.get_template("report.html").render(sections=sections)


def _data(image_type: str, content: bytes) -> str:
    return f"data:image/{image_type};base64,{base64.b64encode(content).decode()}"


def _outline(marker: str) -> str:
    """A marker as an SVG polygon's points, about the origin."""
    style: Any = MarkerStyle(marker)
    # Enlarged, since curves are flattened to about a unit.
    corners = style.get_path().to_polygons(style.get_transform().frozen().scale(80, -80))[0]
    return " ".join(f"{x / 10:.1f},{y / 10:.1f}" for x, y in corners)


def _first_pair(gallery: Gallery) -> tuple[int, int]:
    """What a wipe starts with: the first picture, and the next that is no variant of it."""
    pictures = gallery.pictures
    order = sorted(
        range(len(pictures)),
        key=lambda index: (pictures[index].kind != "picture", pictures[index].name == "reference"),
    )
    first, *rest = order
    name = pictures[first].name.partition(" (")[0]
    return first, min(rest, key=lambda index: pictures[index].name.startswith(f"{name} ("))
