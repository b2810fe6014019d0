"""`stillray export`: a dataset as EXR files, laid out for Open Image Denoise's training."""

from omegaconf import DictConfig

from stillray.datasets.stored.dataset import ClipDataset
from stillray.datasets.stored.manifest import SPLITS
from stillray.datasets.stored.oidn_layout import FOLDERS, export_clip
from stillray.errors import FileError
from stillray.experiments.console import progress_bars
from stillray.experiments.output import as_folder, output_folder
from stillray.render.checks import check_choice
from stillray.render.io.files import as_path


def run(config: DictConfig) -> None:
    """Write a folder for each clip, in one for its split."""
    check_choice("split", config.split, ("all", *SPLITS))
    source, out = as_path("input", config.input), as_folder(config.out)
    datasets = {one: ClipDataset(source, one) for one in SPLITS if config.split in ("all", one)}
    clips = {
        f"{FOLDERS[split]}/{number:06}": (dataset, index)
        for split, dataset in datasets.items()
        for index, number in enumerate(dataset.indices)
    }
    if not clips:
        raise FileError(f"{source} has no clips for split={config.split}")
    known = [f"{name}/frame.json" for name in clips]
    with output_folder(out, "export", known) as folder, progress_bars() as bars:
        for name, (dataset, index) in bars.track(list(clips.items()), description="Exporting"):
            export_clip(dataset.clip(index), folder / name)
    print(f"Wrote {len(clips)} clip{'s' * (len(clips) > 1)} to {out}")
