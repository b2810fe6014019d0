"""The steps of a run."""

import random
import time
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from stillray.datasets import ClipPool, Pair
from stillray.errors import StillrayError, warn
from stillray.experiments.training.checkpoint import Progress
from stillray.experiments.training.gradients import Gradient, ReplayedGradient, cut_off
from stillray.experiments.training.learner import Learner
from stillray.experiments.training.plan import Plan
from stillray.experiments.training.records import Records
from stillray.experiments.training.window import Window

_POINTS = 400  # on a curve of the loss; each waits for the device


class Loop:
    """Each batch of clips gives a step for each of its windows, with the history carried on."""

    def __init__(self, plan: Plan, progress: Progress, learner: Learner, pool: ClipPool) -> None:
        self.plan, self.progress, self.learner, self.pool = plan, progress, learner, pool
        self._window = Window(learner.denoiser, plan.loss, plan.precision, plan.config.compile)
        shared: nn.Module = self._window
        if plan.processes.count > 1:
            shared = DistributedDataParallel(shared, find_unused_parameters=True)
        self._gradient = (ReplayedGradient if plan.config.cuda_graph else Gradient)(shared)
        self._blank: Any = None
        self._clear_air = True

    def run(self, records: Records | None, began: float) -> Iterator[float]:
        """Train until the steps or the time are spent, and yield each new mean of the loss."""
        plan, progress = self.plan, self.progress
        losses: list[Tensor] = []
        is_over = progress.step >= plan.steps
        while not is_over:
            before = progress.step
            losses += self._learn_from_a_batch()
            is_late = plan.processes.any(time.monotonic() - began > plan.seconds)
            is_over = is_late or progress.step >= plan.steps
            is_due = is_over or before // plan.validate_every < progress.step // plan.validate_every
            if is_due or len(losses) * _POINTS >= plan.steps:
                means = self._means(losses)
                losses.clear()
                if records is not None:
                    rate = self.learner.rate_at(progress.step - 1, plan.steps)
                    records.plot("training", means | {"learning_rate": rate})
                    if is_due:
                        self._warn_of_lost_steps()
                        records.save(self.learner)
                yield means["loss"]

    def _learn_from_a_batch(self) -> list[Tensor]:
        plan, progress = self.plan, self.progress
        pairs = self.pool.batch(progress.batches, plan.batch, plan.crop)
        draw = random.Random(f"steps {self.pool.seed} {progress.batches}")
        torch.manual_seed(draw.getrandbits(63))  # for a denoiser's own chances
        size = min(plan.window, len(pairs))
        windows = plan.processes.least(len(pairs) // size)  # all must take as many steps
        start = draw.randint(0, len(pairs) - windows * size)
        history, losses = self._no_history(pairs), []
        for first in range(start, start + windows * size, size)[: plan.steps - progress.step]:
            values, history = self._gradient(pairs[first : first + size], history)
            losses.append(values.clone())
            self.learner.update(progress.step, plan.steps)
            progress.step += 1
        progress.batches += 1
        return losses

    def _no_history(self, pairs: Sequence[Pair]) -> Any:
        """None; or, so that every frame runs the same compiled program, a history that is reset."""
        config, frame = self.plan.config, pairs[0].noisy
        if frame.clear_air != self._clear_air:  # fog adds to a history
            self._blank, self._clear_air = None, frame.clear_air
        if self._blank is None and (config.compile or config.cuda_graph):
            denoiser = self.learner.denoiser
            with self._window.autocast(self.plan.device):
                history = denoiser(frame, denoiser(frame, None)[1])[1]
            if hasattr(history, "reset"):
                self._blank = frame.color.shape, cut_off(history.reset([*range(self.plan.batch)]))
            else:
                self._blank = None, None
        return self._blank[1] if self._blank and self._blank[0] == frame.color.shape else None

    def _warn_of_lost_steps(self) -> None:
        if lost := int(self.learner.lost_steps):
            warn(
                f"{lost} steps before step {self.progress.step} taught nothing: their gradient "
                "was a NaN or an infinity"
            )
            self.learner.lost_steps = 0

    def _means(self, losses: Sequence[Tensor]) -> dict[str, float]:
        values = torch.stack(list(losses)).cpu()
        values = values[values.isfinite().all(dim=1)]
        if self.plan.processes.any(not len(values)):
            raise StillrayError(
                f"the loss was a NaN or an infinity up to step {self.progress.step}; the last "
                "checkpoint is kept. Try a lower learning_rate in another out"
            )
        return dict(zip(["loss", *self.plan.loss], values.mean(dim=0).tolist()))
