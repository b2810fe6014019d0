"""`stillray import`: a dataset of another renderer's noisy and clean pictures."""

from collections.abc import Sequence

import torch
from omegaconf import DictConfig
from torch.utils.data import default_collate

from stillray.datasets.compact import Clip, compacted
from stillray.datasets.stored.clip_files import encode_clip
from stillray.datasets.stored.manifest import CLIPS, MANIFEST, Entry, Manifest, Shares, clip_file
from stillray.errors import FileError
from stillray.experiments.console import progress_bars
from stillray.experiments.generate import summary
from stillray.experiments.generate_plan import read_shares
from stillray.experiments.import_plan import Source, color_file, find_sources
from stillray.experiments.lab.digests import digest
from stillray.experiments.output import as_folder, output_folder
from stillray.render import Frame
from stillray.render.checks import check_choice, check_finite
from stillray.render.foreign.intake import following
from stillray.render.foreign.motion import AXES, Convention, check_stored_motion
from stillray.render.io.files import blaming
from stillray.render.io.passes import Passes


def run(config: DictConfig) -> None:
    """Read every pair, and write them to `out` as a dataset."""
    out, shares = as_folder(config.out), read_shares(config)
    check_choice("motion_axes", config.motion_axes, ("auto", *AXES))
    Convention(motion_units=config.motion_units).check()
    sources = find_sources(config, out)
    splits = _splits(sources, shares)
    entries = [Entry(x.name, x.split or splits[x.scene], len(x.references)) for x in sources]
    keys = {"command": "import", "input": config.input, "reference": config.reference}
    names = [clip_file(index) for index in range(len(sources))]
    with output_folder(out, "import", [MANIFEST, *names]) as folder, progress_bars() as bars:
        (folder / CLIPS).mkdir()
        for name, source in bars.track(list(zip(names, sources)), description="Importing"):
            (folder / name).write_bytes(encode_clip(_read(source, config), source.name))
        (folder / MANIFEST).write_bytes(Manifest(keys, entries).encode())
    print(f"Found {', '.join(sources[0].versions[0][0].sources)}. {summary(out)}")


def _splits(sources: Sequence[Source], shares: Shares) -> dict[str, str]:
    """Each scene's. They are all known, so the shares can be met as nearly as possible."""
    scenes = sorted({source.scene for source in sources if source.split is None}, key=digest)
    return {scene: shares.split_at((i + 0.5) / len(scenes)) for i, scene in enumerate(scenes)}


def _read(source: Source, config: DictConfig) -> Clip:
    first = source.versions[0][0]
    axes = first.motion_axes if config.motion_axes == "auto" else config.motion_axes
    convention, sizes = Convention(axes, config.motion_units), dict[str, Passes]()

    def sequence(files: list[Passes]) -> Frame:
        frames: list[Frame] = []
        for passes in files:
            frame, stored = _frame(passes, convention)
            sizes.setdefault(f"{frame.color.shape[3]}x{frame.color.shape[2]}", passes)
            if len(sizes) > 1:
                raise FileError(", but ".join(f"{color_file(x)} is {s}" for s, x in sizes.items()))
            if len(frames) == 1 and stored is not None:
                check_stored_motion(frames[0], frame, stored[None], convention)
            frames.append(following(frames[-1] if frames else frame, frame))
        return default_collate(frames)

    versions = [sequence(version) for version in source.versions]
    references = sequence(source.references).color
    with blaming(color_file(first)):
        return compacted(versions, references[:, None])


def _frame(passes: Passes, convention: Convention) -> tuple[Frame, torch.Tensor | None]:
    """A frame, and its motion as it was stored."""
    buffers = passes.read()
    buffers.pop("alpha", None)
    with blaming(color_file(passes)):
        check_finite("the colour", buffers["color"])  # one would spoil every weight of a network
    axes, units = convention
    frame = Frame.from_buffers(motion_axes=axes, motion_units=units, check=False, **buffers)  # type: ignore[arg-type]
    return frame, buffers.get("motion")
