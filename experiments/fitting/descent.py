"""One fit, step by step."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from stillray.datasets.patterns import seeded
from stillray.errors import ArgumentError, StillrayError
from stillray.experiments.denoisers import denoise
from stillray.experiments.failures import inside
from stillray.experiments.fitting.loss import Exposures, loss_of, metered_gain
from stillray.experiments.fitting.plan import Method
from stillray.experiments.fitting.problem import Problem, Target
from stillray.render import Camera, Frame, Scene
from stillray.render.sampling.sequences import seed_key

_LAST_RATE = 0.02  # of the first, at the end of the cosine
_DIVERGED, _PATIENCE = 100, 5  # times the worst view's first loss, for so many steps
_UNDER_ENGINE = (
    " Or tracer.lighting=engine is the cause: it has no gloss and no light from the sky, and "
    "neither its shadows' edges nor its clamped light have a gradient; try physical"
)


class DivergenceError(StillrayError):
    """A fit's loss, gradient or parameters ran away."""


@dataclass(frozen=True)
class Score:
    """Views with a converged render, and the gain on the picture, for each."""

    targets: list[Target]
    renders: list[Tensor]
    gains: list[Tensor]

    def loss(self, kind: str) -> float:
        views = zip(self.renders, self.targets, self.gains)
        return sum(float(loss_of(*view, kind)) for view in views) / len(self.targets)


class Descent:
    """Unknowns at their start, with their optimisers.

    Descents of one `draw` have the same start, order of views and noise.
    """

    def __init__(self, problem: Problem, method: Method, rate_factor: float, draw: str) -> None:
        self.problem, self.method, self._draw = problem, method, draw
        self._plan = plan = problem.plan
        self._generator = seeded(seed_key(plan.settings.seed, f"{draw}, seed ") % 2**32)
        self._cameras = problem.cameras
        with torch.no_grad():
            self.unknowns = {r.name: r.make(problem.scene, self._cameras) for r in plan.recipes}
            for name, unknown in self.unknowns.items():
                with inside(f"fit.{name}"):
                    if plan.truth:
                        unknown.perturb(self._generator)
                    unknown.constrain()
        renders = self._survey()
        gains = [metered_gain(*view) for view in zip(renders, problem.fitted)]
        self.exposures = Exposures(plan.exposures, torch.stack(gains))
        views = zip(renders, problem.fitted, self.exposures.gains().detach())
        self._first_loss = max(float(loss_of(*view, plan.loss)) for view in views)
        self._optimizers = [
            self.exposures.optimizer(plan.exposure_rate),
            *(self.unknowns[r.name].optimizer(r.learning_rate * rate_factor) for r in plan.recipes),
        ]

    def posed(self) -> tuple[Scene, list[Target]]:
        """The scene and the fitted views, as the unknowns now have them."""
        scene, cameras = self.problem.scene, self._cameras
        for name, unknown in self.unknowns.items():
            with inside(f"fit.{name}"):
                both = unknown(scene, cameras)
            if not isinstance(both, tuple) or list(map(type, both)) != [Scene, Camera]:
                raise ArgumentError(f"the forward of fit.{name} must return (scene, cameras)")
            scene, cameras = both
        views = self.problem.fitted
        if cameras is not self._cameras:
            views = [replace(view, camera=cameras[index]) for index, view in enumerate(views)]
        return scene, views

    def steps(self) -> Iterator[float]:
        """Take each step, and yield the loss before it, which holds the render's noise too."""
        total, high = self._plan.steps, 0
        schedules = [
            torch.optim.lr_scheduler.LambdaLR(one, lambda step: _cosine(step / total))
            for one in self._optimizers
        ]
        for step, chosen in zip(range(1, total + 1), self._batches()):
            for optimizer in self._optimizers:
                optimizer.zero_grad()
            try:
                loss = self.loss(chosen, f"{self._draw}, step {step}")
            except ArgumentError as error:  # the tracer's checks, which the first step passed
                if step == 1:
                    raise
                raise DivergenceError(
                    f"the fit diverged at step {step}: {error}; lower rate_factor"
                ) from error
            loss.backward()
            for optimizer, schedule in zip(self._optimizers, schedules):
                optimizer.step()
                schedule.step()
            self._settle(step)
            value = float(loss.detach())
            high = 0 if value <= _DIVERGED * self._first_loss else high + 1
            if self._first_loss > 0 and high == _PATIENCE:
                raise DivergenceError(
                    f"the fit diverged: by step {step} the loss rose from {self._first_loss:.3g} "
                    f"to {value:.3g}; lower rate_factor, or an unknown's learning_rate"
                )
            yield value

    def loss(self, chosen: Sequence[int], purpose: str) -> Tensor:
        """`[]`, the mean over these of the fitted views, under this purpose's noise."""
        (scene, views), gains, plan = self.posed(), self.exposures.gains(), self._plan
        views = [views[index] for index in chosen]
        frames = self.problem.frames(scene, views, plan.spp, purpose, plan.gradient_spp)
        losses = [
            loss_of(image, views[place], gains[chosen[place]], plan.loss)
            for places, frame in frames
            for place, image in zip(places, self._image(frame))
        ]
        return torch.stack(losses).mean()

    @torch.no_grad()
    def errors(self) -> dict[tuple[str, str], float]:
        """By unknown and label; none unless the scene is the truth."""
        return {
            (name, label): float(f"{error:.5g}")  # or equal starts differ by rounding
            for name, unknown in self.unknowns.items()
            for label, error in (unknown.errors() if self._plan.truth else {}).items()
        }

    @torch.no_grad()
    def scores(self) -> dict[str, Score]:
        """The fitted views', and any held-out ones', whose exposures are metered on the side."""
        (scene, views), problem, spp = self.posed(), self.problem, self._plan.score_spp
        renders = problem.images(scene, views, spp, "score")
        scores = {"fitted views": Score(views, renders, list(self.exposures.gains()))}
        if problem.held_out:
            renders = problem.images(scene, problem.held_out, spp, "held-out score")
            gains = [metered_gain(*view) for view in zip(renders, problem.held_out)]
            if self._plan.exposures == "fixed":
                gains = list(map(torch.ones_like, gains))
            scores["held-out views"] = Score(problem.held_out, renders, gains)
        return scores

    def _survey(self) -> list[Tensor]:
        """Each fitted view at the start. The unknowns learn how much they sway these."""
        (scene, views), plan = self.posed(), self._plan
        renders: dict[int, Tensor] = {}
        for places, frame in self.problem.frames(
            scene, views, plan.spp, "survey", plan.gradient_spp
        ):
            renders.update(zip(places, frame.color.detach().clone()))
            if frame.color.requires_grad:
                usable = torch.stack([views[place].usable for place in places])
                (frame.color * usable).sum().backward(retain_graph=True)
        for name, unknown in self.unknowns.items():
            if not any(one.grad is not None and one.grad.any() for one in unknown.parameters()):
                hint = _UNDER_ENGINE if plan.settings.tracer.lighting == "engine" else ""
                raise ArgumentError(
                    f"no fitted pixel depends on fit.{name}: is it in view, lit and large enough "
                    f"for this width, with tracer.bounces above 0?{hint}"
                )
            with torch.no_grad():
                unknown.note_influence()
        return [renders[place] for place in range(len(views))]

    def _batches(self) -> Iterator[list[int]]:
        """Views for each step: all of them in a random order, again and again."""
        count, size = len(self.problem.fitted), self._plan.views_per_step
        queue: list[int] = []
        while True:
            if len(queue) < size:
                queue += torch.randperm(count, generator=self._generator).tolist()
            yield queue[:size]
            del queue[:size]

    def _image(self, frame: Frame) -> Tensor:
        name, denoiser = self.method.name, self.method.denoiser
        if denoiser is None:
            return frame.color
        if not self.method.has_gradient:
            color = frame.color.detach().clone()  # a user's denoiser may work in place
            with torch.no_grad():
                image = denoise(name, denoiser, frame.detach(), None)[0]
            return image + (frame.color - color)
        image = denoise(name, denoiser, frame, None)[0]
        if not image.requires_grad:
            raise ArgumentError(f"denoiser {name} passes no gradient; set denoiser_gradient=false")
        return image

    @torch.no_grad()
    def _settle(self, step: int) -> None:
        for name, unknown in self.unknowns.items():
            unknown.constrain()
            for parameter in unknown.parameters():
                if parameter.grad is not None and not parameter.grad.isfinite().all():
                    raise DivergenceError(
                        f"at step {step} the gradient of fit.{name} is not finite"
                    )
                if not parameter.isfinite().all():
                    raise DivergenceError(
                        f"at step {step} fit.{name} is not finite; lower its learning_rate"
                    )


def _cosine(share: float) -> float:
    return _LAST_RATE + (1 - _LAST_RATE) * (1 + math.cos(math.pi * share)) / 2
