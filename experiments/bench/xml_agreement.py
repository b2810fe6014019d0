"""Whether Stillray and Mitsuba make the same picture of a Mitsuba XML file.

Both use the same size and depth. Mitsuba keeps the file's integrator, and stratifies its samples
as we do, which changes no mean. Where the renderers differ by design, they can be matched:

| Match | |
|---|---|
| filter | Mitsuba's pixel filter is a box |
| distribution | Mitsuba's facets are GGX's |
| compensation | our energy compensation is off |
| mips | we read textures at full size |
"""

import math
import tempfile
import warnings
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from xml.etree import ElementTree

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d

from stillray.errors import FileError, StillrayWarning
from stillray.experiments.bench.agreement import mean_with_error
from stillray.experiments.bench.mitsuba_scene import start_mitsuba
from stillray.render import PathTracer, load_scene
from stillray.render.checks import as_count, as_device, check_choice
from stillray.render.io.files import PathLike, blaming, existing_file
from stillray.render.io.mitsuba.elements import Budget, Element, read_elements

_MATCHES = ("filter", "distribution", "compensation", "mips")
_REGIONS = 4  # a side
_FULL_RATIO = 1.25


@dataclass(eq=False)
class Agreement:
    """Each renderer's independent pictures `[n, 3, H, W]`."""

    ours: np.ndarray
    theirs: np.ndarray

    def figures(self) -> dict[str, float]:
        """Both means, and the share by which ours is off: in all, and in the worst of 16 regions.

        A lamp in view can make up most of a mean, so the regions say more about the surfaces.
        """
        (ours,), (theirs,) = _regions(self.ours, 1), _regions(self.theirs, 1)
        difference, error = _difference(ours, theirs)
        regions = map(_difference, _regions(self.ours, _REGIONS), _regions(self.theirs, _REGIONS))
        worst, worst_error = max(regions, key=lambda region: abs(region[0]))
        return {
            "stillray": float(ours.mean()),
            "mitsuba": float(theirs.mean()),
            "difference": difference,
            "its standard error": error,
            "worst region": worst,
            "the region's standard error": worst_error,
        }

    def picture(self) -> Tensor:
        """Linear `[3, H, 2W]`: ours on the left, and Mitsuba's on the right."""
        return torch.from_numpy(np.concatenate([self.ours, self.theirs], axis=3).mean(axis=0))

    def ratio_map(self) -> Tensor:
        """`[3, H, W]` to display: white if equal, red if ours is 25% brighter, blue if darker."""
        ours, theirs = self.picture().mean(dim=0).clamp(min=1e-6).log().chunk(2, dim=1)
        off = ((ours - theirs) / math.log(_FULL_RATIO)).clamp(-1, 1)
        return 1 - torch.stack([-off, off.abs(), off]).clamp(min=0)


def compare_with_mitsuba(
    path: PathLike,
    size: tuple[int, int],
    spp: int,
    bounces: int,
    device: str | torch.device = "cpu",
    *,
    matched: bool | Collection[str] = True,
    repeats: int = 8,
    seed: int = 0,
    variant: str | None = None,
    compile: bool = False,
) -> Agreement:
    """Render the file's first sensor `repeats` times with each renderer.

    Args:
        size: the width and the height.
        spp: samples a pixel in each picture. Mitsuba's are rounded up to a square.
        matched: all of this module's matches, none, or those named.
        variant: Mitsuba's; by default `cuda_ad_rgb` on a CUDA device and `llvm_ad_rgb` elsewhere.
    """
    file, device, (width, height) = existing_file("path", path), as_device(device), size
    matches = (_MATCHES if matched else ()) if isinstance(matched, bool) else matched
    for match in matches:
        check_choice("matched", match, _MATCHES)
    seeds = range(seed, seed + as_count("repeats", repeats, 2))
    tracer = PathTracer(
        bounces,
        compile=compile,
        energy_compensation="compensation" not in matches,
        mips="mips" not in matches,
    )
    mi = start_mitsuba(variant or ("cuda_ad_rgb" if device.type == "cuda" else "llvm_ad_rgb"))
    load_scene(file)  # for its errors and warnings, which name the user's file
    with tempfile.TemporaryDirectory() as folder, blaming(file):
        copy = Path(folder) / "scene.xml"
        copy.write_bytes(ElementTree.tostring(_edited(file, size, bounces, matches)))
        with warnings.catch_warnings(action="ignore", category=StillrayWarning):
            scene = load_scene(copy, device=device)
        peer = _load_in_mitsuba(mi, copy)
    frames = (
        tracer(scene, scene.cameras[0], width=width, height=height, spp=spp, seed=one)
        for one in seeds
    )
    ours = np.stack([frame.color[0].cpu().numpy() for frame in frames])
    square = math.ceil(math.sqrt(spp)) ** 2
    theirs = np.stack([np.array(mi.render(peer, spp=square, seed=one)) for one in seeds])
    return Agreement(ours, theirs.transpose(0, 3, 1, 2))


def _regions(pictures: np.ndarray, count: int) -> np.ndarray:
    """The means of `count` by `count` regions, each as pictures of one pixel, `[n, 3, 1, 1]`.

    Errors are taken from these, since a wide filter ties a picture's pixels together.
    """
    means = adaptive_avg_pool2d(torch.from_numpy(pictures).double(), count)
    return means.flatten(2).permute(2, 0, 1)[..., None, None].numpy()


def _difference(ours: np.ndarray, theirs: np.ndarray) -> tuple[float, float]:
    """The share by which our mean is off, and its standard error."""
    (mean, error), (their_mean, their_error) = mean_with_error(ours), mean_with_error(theirs)
    level = max(their_mean, 1e-30)  # a region may be black
    return (mean - their_mean) / level, math.hypot(error, their_error) / level


def _load_in_mitsuba(mi: ModuleType, path: Path) -> object:
    try:
        return mi.load_file(str(path))
    except RuntimeError as error:
        raise FileError(f"Mitsuba cannot load it: {error}") from error


def _edited(
    file: Path, size: tuple[int, int], bounces: int, matches: Collection[str]
) -> ElementTree.Element:
    """The file at this size and depth, in a form that can be saved in any folder."""
    root = _editable(read_elements(file, Budget()))
    sensor = root.find("sensor")
    if sensor is None or root.find(".//include") is not None:
        raise FileError("a comparison needs a <sensor>, and no <include>")
    root.insert(0, ElementTree.Element("path", value=str(file.resolve().parent)))
    _set(_child(root, "integrator", "path"), "integer", "max_depth", bounces + 1)
    _replace(sensor, "sampler", "multijitter")
    film = _child(sensor, "film", "hdrfilm")
    _set(film, "integer", "width", size[0])
    _set(film, "integer", "height", size[1])
    _set(film, "string", "pixel_format", "rgb")
    if "filter" in matches:
        _replace(film, "rfilter", "box")
    for bsdf in root.iter("bsdf"):
        if "distribution" in matches and bsdf.get("type", "").startswith("rough"):
            _set(bsdf, "string", "distribution", "ggx")
    return root


def _editable(element: Element) -> ElementTree.Element:
    copy = ElementTree.Element(element.tag, element.attributes)
    copy.extend([_editable(child) for child in element.children])
    return copy


def _child(parent: ElementTree.Element, tag: str, default: str) -> ElementTree.Element:
    found = parent.find(tag)
    return ElementTree.SubElement(parent, tag, type=default) if found is None else found


def _replace(parent: ElementTree.Element, tag: str, kind: str) -> None:
    plugin = _child(parent, tag, kind)
    plugin.clear()
    plugin.set("type", kind)


def _set(plugin: ElementTree.Element, tag: str, name: str, value: object) -> None:
    plugin[:] = [child for child in plugin if child.get("name") != name]
    ElementTree.SubElement(plugin, tag, name=name, value=str(value))
