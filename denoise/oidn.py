"""Intel's Open Image Denoise, through `pyoidn`, which keeps its devices and filters itself."""

from dataclasses import dataclass
from types import ModuleType

import torch
from torch import Tensor, nn

from stillray.denoise.history import History, as_history
from stillray.denoise.inputs import admitted, read
from stillray.denoise.lobes import albedos_of, lighting_of, shaded
from stillray.denoise.reprojection import Lookup, Surfaces
from stillray.errors import BackendError
from stillray.render.checks import as_count, check_choice
from stillray.render.frame import Frame


@dataclass(eq=False, kw_only=True)
class OidnHistory(History):
    """What `Oidn` carries from frame to frame: the noisy mean, never the network's output.

    Attributes:
        frames: `[B, 1, H, W]`, the length of each pixel's mean.
        lighting: `[B, 2 lobes, 3, H, W]`. It and `surfaces` are None without accumulation.
    """

    frames: Tensor
    lighting: Tensor | None = None
    surfaces: Surfaces | None = None


class Oidn(nn.Module):
    """Open Image Denoise's HDR filter with albedo and normal. It needs the `oidn` extra.

    It runs on the frame's CPU or CUDA device, waits for its result, and carries no gradient.

    Args:
        frames: above 1, it is given the lighting's mean over so many reprojected frames.
        quality: "high", "balanced" or "fast".
        clean_aux: promise that the albedo and the normal are free of noise.
    """

    def __init__(self, *, frames: int = 1, quality: str = "high", clean_aux: bool = False) -> None:
        super().__init__()
        check_choice("quality", quality, ("high", "balanced", "fast"))
        check_choice("clean_aux", clean_aux, (True, False))
        self.frames = as_count("frames", frames, 1, 1 << 16)
        self.quality, self.clean_aux = quality, bool(clean_aux)
        _pyoidn()

    @torch.no_grad()
    def forward(
        self, frame: Frame, history: OidnHistory | None = None
    ) -> tuple[Tensor, OidnHistory]:
        """The linear float32 image `[B, 3, H, W]`, and the history to pass with the next frame."""
        frame, history = admitted(frame), as_history(history, OidnHistory)
        if self.frames > 1:
            lighting, frames = _accumulate(frame, history, self.frames)
            color = shaded(lighting, frame)
            history = OidnHistory(frames=frames, lighting=lighting, surfaces=Surfaces.of(frame))
        else:
            color = read(frame, "color").relu()
            history = OidnHistory(frames=torch.ones_like(color[:, :1]))
        albedo, normal = albedos_of(frame).sum(dim=1).clamp(max=1), read(frame, "normal")
        views = zip(*(image.permute(0, 2, 3, 1) for image in (color, albedo, normal)))
        image = color.new_empty(color.shape)
        for index, view in enumerate(views):
            image[index] = self._filter(*view).permute(2, 0, 1)
        return image, history

    def _filter(self, color: Tensor, albedo: Tensor, normal: Tensor) -> Tensor:
        """All are `[H, W, 3]`."""
        try:
            return _pyoidn().denoise(
                color, albedo, normal, hdr=True, quality=self.quality, clean_aux=self.clean_aux
            )
        except (OSError, RuntimeError, ValueError) as error:
            raise BackendError(f"OIDN did not run on {color.device}: {error}") from error


def _pyoidn() -> ModuleType:
    try:
        import pyoidn
    except ImportError as error:
        raise BackendError(f'OIDN needs the oidn extra, pip install ".[oidn]": {error}') from error
    return pyoidn


def _accumulate(frame: Frame, history: OidnHistory | None, most: int) -> tuple[Tensor, Tensor]:
    """The lighting's running mean along the motion, and its length. Textures stay this frame's."""
    samples = lighting_of(frame)
    if history is None or history.lighting is None or history.surfaces is None:
        return samples, torch.ones_like(samples[:, 0, :1])
    history.surfaces.check_fits("history", frame)
    lookup = Lookup(history.surfaces, frame, read(frame, "motion"))
    frames = (lookup.bilinear(history.frames) + 1).clamp(max=most)
    past = lookup.bilinear(history.lighting.flatten(1, 2)).view_as(samples)
    return past.lerp(samples, 1 / frames[:, None]), frames
