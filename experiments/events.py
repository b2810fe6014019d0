"""TensorBoard events."""

from collections.abc import Mapping
from pathlib import Path

from torch import Tensor
from torch.utils.tensorboard import SummaryWriter

from stillray.experiments.metrics import METRICS
from stillray.experiments.scores import Scores


def write_events(
    folder: Path, methods: Mapping[str, Scores], pictures: Mapping[str, Tensor], frame: int
) -> None:
    """Scalars named `metric/method` by frame, and one frame's sRGB pictures `[3, H, W]`."""
    with SummaryWriter(str(folder)) as writer:
        for name, scores in methods.items():
            for index in scores.by_frame:
                for metric in METRICS:
                    value = scores.estimate(metric, index).value
                    writer.add_scalar(f"{metric}/{name}", value, index)
        for name, picture in pictures.items():
            writer.add_image(f"pictures/{name}", picture.nan_to_num(), frame)
