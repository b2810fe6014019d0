"""Whether Stillray and Mitsuba make the same picture of a Mitsuba XML file.

| | Mitsuba | Stillray |
|---|---|---|
| matched | a box filter, and GGX for Beckmann | no energy compensation, no mips |
| unchanged | the file's filter and distributions | its defaults |

Both use the same size and depth, and Mitsuba uses the file's integrator.
"""

import math
import tempfile
import warnings
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from xml.etree import ElementTree

import numpy as np
import torch

from stillray.errors import FileError, StillrayWarning
from stillray.experiments.bench.mitsuba_scene import start_mitsuba
from stillray.render import PathTracer, load_scene
from stillray.render.checks import as_count, as_device
from stillray.render.io.files import PathLike, existing_file


@dataclass(eq=False)
class Agreement:
    """Each renderer's independent pictures `[n, 3, H, W]`."""

    ours: np.ndarray
    theirs: np.ndarray

    def figures(self) -> dict[str, float]:
        """Both means, the share by which ours is off, and the standard error of each."""
        (ours, our_error), (theirs, their_error) = _mean(self.ours), _mean(self.theirs)
        return {
            "stillray": ours,
            "stillray error": our_error,
            "mitsuba": theirs,
            "mitsuba error": their_error,
            "difference": ours / theirs - 1,
            "difference error": math.hypot(our_error, their_error * ours / theirs) / theirs,
        }


def compare_with_mitsuba(
    path: PathLike,
    size: tuple[int, int],
    spp: int,
    bounces: int,
    device: str | torch.device = "cpu",
    *,
    repeats: int = 8,
    variant: str | None = None,
    compile: bool = False,
) -> dict[str, Agreement]:
    """The "matched" and the "unchanged" comparison, each of `repeats` pictures at `spp`.

    Args:
        size: the width and the height.
        variant: Mitsuba's; by default `cuda_ad_rgb` on a CUDA device and `llvm_ad_rgb` elsewhere.
    """
    file, device = existing_file("path", path), as_device(device)
    seeds, (width, height) = range(as_count("repeats", repeats, 2)), size
    mi = start_mitsuba(variant or ("cuda_ad_rgb" if device.type == "cuda" else "llvm_ad_rgb"))
    load_scene(file)  # for its errors and warnings, which name the user's file
    results = {}
    for name, matched in (("matched", True), ("unchanged", False)):
        tracer = PathTracer(
            bounces, compile=compile, energy_compensation=not matched, mips=not matched
        )
        with tempfile.TemporaryDirectory() as folder:
            copy = Path(folder) / "scene.xml"
            _edited(file, size, bounces, matched).write(copy, encoding="utf-8")
            theirs = _mitsuba_pictures(mi, copy, spp, seeds)
            with warnings.catch_warnings(action="ignore", category=StillrayWarning):
                scene = load_scene(copy, device=device)
        frames = (
            tracer(scene, scene.cameras[0], width=width, height=height, spp=spp, seed=seed)
            for seed in seeds
        )
        results[name] = Agreement(np.stack([f.color[0].cpu().numpy() for f in frames]), theirs)
    return results


def _mean(pictures: np.ndarray) -> tuple[float, float]:
    """The mean and its standard error, from whole pictures: a wide filter ties pixels together."""
    means = pictures.mean(axis=(1, 2, 3), dtype=np.float64)
    return float(means.mean()), float(means.std(ddof=1) / math.sqrt(len(means)))


def _mitsuba_pictures(mi: ModuleType, path: Path, spp: int, seeds: range) -> np.ndarray:
    try:
        scene = mi.load_file(str(path))
    except RuntimeError as error:
        raise FileError(f"Mitsuba cannot load the scene: {error}") from error
    pictures = [np.array(mi.render(scene, spp=spp, seed=seed))[..., :3] for seed in seeds]
    return np.stack(pictures).transpose(0, 3, 1, 2)


def _edited(
    file: Path, size: tuple[int, int], bounces: int, matched: bool
) -> "ElementTree.ElementTree[ElementTree.Element]":
    """The file at this size and depth, in a form that can be saved in any folder."""
    tree = ElementTree.parse(file)
    root = tree.getroot()
    integrator, film = root.find("integrator"), root.find("sensor/film")
    if integrator is None or film is None or root.find(".//include") is not None:
        raise FileError(f"{file}: a comparison needs an integrator, a film and no <include>")
    root.insert(0, ElementTree.Element("path", value=str(file.resolve().parent)))
    _set(integrator, "integer", "max_depth", bounces + 1)
    _set(film, "integer", "width", size[0])
    _set(film, "integer", "height", size[1])
    if matched:
        film[:] = [child for child in film if child.tag != "rfilter"]
        ElementTree.SubElement(film, "rfilter", type="box")
        for bsdf in root.iter("bsdf"):
            if bsdf.get("type", "").startswith("rough"):
                _set(bsdf, "string", "distribution", "ggx")
    return tree


def _set(plugin: ElementTree.Element, tag: str, name: str, value: object) -> None:
    plugin[:] = [child for child in plugin if child.get("name") != name]
    ElementTree.SubElement(plugin, tag, name=name, value=str(value))
