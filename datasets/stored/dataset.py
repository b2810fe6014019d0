"""Stored clips as a torch Dataset."""

import random
from collections.abc import Sequence
from operator import itemgetter

import torch
from torch.utils.data import Dataset

from stillray.datasets.augmentation import augmented
from stillray.datasets.clips import MOST_SEED, Pair
from stillray.datasets.compact import Clip
from stillray.datasets.stored.clip_files import read_clip
from stillray.datasets.stored.manifest import CLIPS, SPLITS, Manifest, clip_file
from stillray.errors import ArgumentError, warn
from stillray.render.checks import as_count, check_choice
from stillray.render.io.files import PathLike, as_path, blaming
from stillray.render.records import map_tensors


class ClipDataset(Dataset[list[Pair]]):
    """The clips that `stillray generate` or `stillray import` wrote.

    An item is a list of `Pair`s, one a frame, with a batch of 1. A `DataLoader` makes of B items
    one such list with a batch of B. An item's noisy version, frames, window and augmentation are
    random, and fixed by `seed`, the epoch and the clip.

    Args:
        split: "train", "validation", "test", or None for all.
        frames: how many consecutive frames an item has; all by default. Shorter clips are left out.
        crop: the side of an item's window, or its `(width, height)`; the whole picture by default.
        augment: vary each item, as `augmented` does.

    Attributes:
        config: the keys that the dataset was made with.
        indices: each item's number in the whole dataset.
        missing: how many of the split's clips were not yet written when it was opened.
    """

    def __init__(
        self,
        folder: PathLike,
        split: str | None = "train",
        frames: int | None = None,
        crop: int | tuple[int, int] | None = None,
        augment: bool = False,
        *,
        seed: int = 0,
    ) -> None:
        check_choice("split", split, (*SPLITS, None))
        check_choice("augment", augment, (True, False))
        self.folder, self.augment = as_path("folder", folder).absolute(), augment
        self.frames = None if frames is None else as_count("frames", frames, 1)
        self.crop = None if crop is None else _as_size(crop)
        self.seed = as_count("seed", seed, 0, MOST_SEED)
        manifest = Manifest.read(self.folder)
        self.config, self._entries = manifest.config, manifest.clips
        wanted = self._long_enough(
            [i for i, x in enumerate(manifest.clips) if split in (None, x.split)]
        )
        with blaming(self.folder):
            written = {f"{CLIPS}/{file.name}" for file in (self.folder / CLIPS).glob("*")}
        self.indices = [index for index in wanted if clip_file(index) in written]
        self.missing = len(wanted) - len(self.indices)
        if self.missing:
            kind = f"{split} clips" if split else "clips"
            warn(f"{folder} is unfinished: {self.missing} of its {len(wanted)} {kind} are missing")
        self._epoch = torch.zeros((), dtype=torch.int64).share_memory_()  # for persistent workers

    def _long_enough(self, indices: list[int]) -> list[int]:
        lengths = {index: self._entries[index].frames for index in indices}
        if lengths and (self.frames or 1) > max(lengths.values()):
            longest = f"the longest clip of {self.folder} has {max(lengths.values())}"
            raise ArgumentError(f"frames is {self.frames}, but {longest}")
        return [index for index, length in lengths.items() if length >= (self.frames or 1)]

    def set_epoch(self, epoch: int) -> None:
        """Make other random choices from now on. Call it before each pass over a loader."""
        self._epoch.fill_(as_count("epoch", epoch, 0))

    def __len__(self) -> int:
        return len(self.indices)

    def clip(self, index: int) -> Clip:
        """A whole clip as it is stored, on the CPU. Any thread may call it."""
        number = self.indices[index]
        return read_clip(self.folder / clip_file(number), self._entries[number].name)

    def __getitem__(self, index: int) -> list[Pair]:
        clip, number = self.clip(index), self.indices[index]
        draw = random.Random(f"{self.seed} {int(self._epoch)} {number}")
        frames, (width, height) = self.frames or clip.frames, self.crop or (clip.width, clip.height)
        if frames > clip.frames or width > clip.width or height > clip.height:
            raise ArgumentError(
                f"crop and frames ask for {frames} frames of {width}x{height}, but "
                f"{self.folder / clip_file(number)} has {clip.frames} of {clip.width}x{clip.height}"
            )
        version, first = draw.randrange(len(clip.noisy)), draw.randint(0, clip.frames - frames)
        x, y = draw.randint(0, clip.width - width), draw.randint(0, clip.height - height)
        pair = clip.take(version, self.crop and (x, y, width, height), slice(first, first + frames))
        if self.augment:
            pair = augmented(pair, torch.Generator().manual_seed(draw.getrandbits(63)))
        return [map_tensors(itemgetter(slice(i, i + 1)), pair) for i in range(frames)]


def _as_size(crop: int | Sequence[int]) -> tuple[int, int]:
    sides = crop if isinstance(crop, Sequence) else (crop, crop)
    if len(sides) != 2:
        raise ArgumentError(f"crop must be a side or (width, height), not {crop!r}")
    return as_count("crop", sides[0], 1), as_count("crop", sides[1], 1)
