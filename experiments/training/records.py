"""What a run leaves in `out`: its checkpoint, weights, config, curves and pictures."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import filelock
from omegaconf import OmegaConf
from torch.utils.tensorboard import SummaryWriter

from stillray.datasets import Clip
from stillray.denoise.weights import save_weights
from stillray.errors import FileError
from stillray.experiments.output import RECORDS
from stillray.experiments.training.checkpoint import CHECKPOINT, Progress, write_checkpoint
from stillray.experiments.training.learner import Learner
from stillray.experiments.training.plan import CONFIG, PICTURE, WEIGHTS, Plan
from stillray.experiments.training.validation import validate
from stillray.render.io import atomic_path, write_png
from stillray.render.io.files import blaming

_LOAD = "stillray.denoise.load_weights"
_LOADERS = (_LOAD, "stillray.denoise.NeuralDenoiser.pretrained")


@contextmanager
def sole_use(plan: Plan) -> Iterator[None]:
    """Keep other runs out of the folder."""
    with blaming(f"{plan.out} cannot be written"):
        (plan.out / RECORDS).mkdir(parents=True, exist_ok=True)
        try:
            held = filelock.FileLock(plan.out / RECORDS / "train.lock").acquire(timeout=0)
        except filelock.Timeout as error:
            raise FileError("another stillray train is using it") from error
    with held:
        yield


class Records:
    """Only the first process keeps them."""

    def __init__(self, plan: Plan, progress: Progress, clips: Sequence[Clip]) -> None:
        self.plan, self.progress, self.clips = plan, progress, clips
        # Curves that a killed run drew past its checkpoint are drawn again.
        first_new = progress.step + 1 if progress.step else 0
        self.writer = SummaryWriter(str(plan.out / "tensorboard"), purge_step=first_new)

    def plot(self, group: str, values: Mapping[str, float]) -> None:
        """Add a point to each of these curves."""
        for name, value in values.items():
            self.writer.add_scalar(f"{group}/{name}", value, self.progress.step)

    def save(self, learner: Learner) -> None:
        """Validate and write everything. The checkpoint comes first, since it claims the rest."""
        out, progress, picture = self.plan.out, self.progress, None
        if self.clips and progress.step not in [one["step"] for one in progress.scores]:
            scores, picture = validate(learner.average, self.clips)
            progress.scores.append({"step": progress.step, **scores})
            self.plot("validation", scores)
            self.writer.add_image("noisy, denoised, reference", picture, progress.step)
        write_checkpoint(out / CHECKPOINT, progress, learner.state())
        save_weights(learner.average.state_dict(), out / WEIGHTS, self.plan.config.half_weights)
        if picture is not None:
            write_png(out / PICTURE, picture)
        if progress.step == 0 or not (out / CONFIG).exists():
            self._write_config()
        self.writer.flush()

    def _write_config(self) -> None:
        keys: Any = OmegaConf.to_container(self.plan.config.denoiser, resolve=True)
        config = {key: value for key, value in keys.items() if key != "name"}
        if config["_target_"] not in _LOADERS:  # or it would still need the weights it began with
            config = {"_target_": _LOAD, "denoiser": config}
        config["checkpoint"] = f"${{config_dir:}}/{WEIGHTS}"
        with atomic_path(self.plan.out / CONFIG) as temporary:
            OmegaConf.save(config, temporary)
