"""What a fit recovers."""

import torch
from torch import Tensor, nn

from stillray.errors import ArgumentError
from stillray.render import Camera, Scene
from stillray.render.checks import check_choice

BETAS = (0.8, 0.95)
"""Adam's. Fits are short, so their momentum must be too."""

EPSILON = 1e-12
"""Adam's. One texel's share of a mean over many pixels has a tiny gradient."""


class Unknown(nn.Module):
    """Parameters that apply themselves to a scene and its cameras.

    A subclass is made as `cls(scene, cameras, **keys)`, and starts at the scene's own values.
    It needs only `forward`. `cameras` is one batch, of the views that are fitted to.
    """

    def forward(self, scene: Scene, cameras: Camera) -> tuple[Scene, Camera]:
        """Both with the present values in them. Those given stay as they were."""
        raise NotImplementedError(f"{type(self).__name__} needs a forward(scene, cameras)")

    def perturb(self, generator: torch.Generator) -> None:
        """Go from the scene's own values, the truth, to a start. The generator is on the CPU."""

    def errors(self) -> dict[str, float]:
        """How far it is from the scene's own values, by labels such as "place (m)"."""
        return {}

    def note_influence(self) -> None:
        """Called once, at the start, when each `.grad` is that of the sum of all fitted pixels."""

    def optimizer(self, learning_rate: float) -> torch.optim.Optimizer:
        """What steps the parameters."""
        return torch.optim.Adam(self.parameters(), learning_rate, BETAS, EPSILON)

    def constrain(self) -> None:
        """Put the parameters back in their range, after each step."""


def as_names(names: str | list[str]) -> list[str]:
    """One name or several, as text: a config reads a name such as 7 as a number."""
    return [str(name) for name in (names if isinstance(names, list | tuple) else [names])]


def object_faces(scene: Scene, names: str | list[str]) -> Tensor:
    """`[F]`, true for the faces of every object that has this name, or one of these."""
    names = as_names(names)
    if not names:
        raise ArgumentError("object must be a name, or a list of one or more")
    for name in names:
        check_choice("an object's name", name, dict.fromkeys(scene.object_names))
    is_named = torch.tensor([one in names for one in scene.object_names], device=scene.device)
    return is_named[scene.object_ids]


def centre_and_radius(points: Tensor) -> tuple[Tensor, float]:
    """The middle `[3]` of the box about `[N, 3]`, and the farthest point's distance from it."""
    centre = torch.stack(points.detach().aminmax(dim=0)).mean(dim=0)
    return centre, float((points.detach() - centre).norm(dim=1).max())
