"""Running descents, and keeping what they did."""

import math
import statistics
from collections.abc import Callable
from dataclasses import dataclass

from torch.utils.tensorboard import SummaryWriter

from stillray.experiments.clock import clock
from stillray.experiments.fitting.descent import Descent, DivergenceError, Score
from stillray.experiments.fitting.plan import Method
from stillray.experiments.fitting.problem import Problem

Errors = dict[tuple[str, str], float]
Watch = Callable[[], None]

_CHECKPOINTS = 20


@dataclass(frozen=True)
class Checkpoint:
    """A descent after some steps.

    Attributes:
        seconds: spent in those steps, and not on measuring.
        loss: the mean since the last checkpoint; None at the start.
    """

    step: int
    seconds: float
    loss: float | None
    errors: Errors


@dataclass(frozen=True)
class Trial:
    """One descent's course, and its scores at the "start" and the "end"."""

    descent: Descent
    checkpoints: list[Checkpoint]
    scores: dict[str, dict[str, Score]]


def run_trial(
    descent: Descent, advance: Watch, writer: SummaryWriter | None = None
) -> list[Checkpoint]:
    """Take all of the steps. `advance` is called after each."""
    plan = descent.problem.plan
    device, every = plan.settings.device, math.ceil(plan.steps / _CHECKPOINTS)
    checkpoints, losses = [Checkpoint(0, 0.0, None, descent.errors())], []
    _log(writer, checkpoints[0])
    began = clock(device)
    for step, loss in enumerate(descent.steps(), 1):
        losses.append(loss)
        if step % every == 0 or step == plan.steps:
            seconds = checkpoints[-1].seconds + clock(device) - began
            checkpoints.append(Checkpoint(step, seconds, statistics.mean(losses), descent.errors()))
            _log(writer, checkpoints[-1])
            losses, began = [], clock(device)
        if writer is not None:
            writer.add_scalar("loss", loss, step)
        advance()
    return checkpoints


def try_rates(problem: Problem, method: Method, advance: Watch) -> dict[float, float]:
    """For each rate factor, the share of the error that is left; infinite if it diverges.

    That is the geometric mean over the errors or, with no truth, the share of the loss. The draw
    is none of the repeats', so that choosing the best does not flatter them.
    """
    shares, kind = {}, problem.plan.loss
    for factor in problem.plan.rate_factors:
        descent = Descent(problem, method, factor, "rates")

        def measures(descent: Descent = descent) -> list[float]:
            return list(descent.errors().values()) or [descent.scores()["fitted views"].loss(kind)]

        before = measures()
        try:
            for _ in descent.steps():
                advance()
        except DivergenceError:
            shares[factor] = math.inf
            continue
        ratios = [end / (start or 1) for start, end in zip(before, measures())]
        shares[factor] = math.prod(ratios) ** (1 / len(ratios))
    return shares


def _log(writer: SummaryWriter | None, checkpoint: Checkpoint) -> None:
    if writer is not None:
        for (name, label), error in checkpoint.errors.items():
            writer.add_scalar(f"{name}/{label}", error, checkpoint.step)
        writer.flush()
