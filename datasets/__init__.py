"""Built-in scenes, camera paths and noisy/clean pairs."""

from stillray.datasets.augmentation import augmented
from stillray.datasets.camera_paths import camera_path
from stillray.datasets.captures.capture import Capture, load_capture
from stillray.datasets.clips import Pair, render_clip
from stillray.datasets.compact import Clip
from stillray.datasets.cornell import cornell_box
from stillray.datasets.night_market.assembly import market
from stillray.datasets.pool import ClipPool
from stillray.datasets.random_clips import Recipe, random_clip
from stillray.datasets.random_scenes.generator import random_scene
from stillray.datasets.sitting_room import interior
from stillray.datasets.stored.dataset import ClipDataset

__all__ = [
    "Capture",
    "Clip",
    "ClipDataset",
    "ClipPool",
    "Pair",
    "Recipe",
    "augmented",
    "camera_path",
    "cornell_box",
    "interior",
    "load_capture",
    "market",
    "random_clip",
    "random_scene",
    "render_clip",
]
