"""A denoiser's weights as a safetensors file, which holds numbers and never code."""

from collections.abc import Mapping
from typing import TypeVar

import safetensors.torch
from torch import Tensor, nn

from stillray.errors import ArgumentError, FileError
from stillray.render.io import atomic_path
from stillray.render.io.files import PathLike, blaming, existing_file

FORMAT = 1

_KEY = "stillray_weights"

Module = TypeVar("Module", bound=nn.Module)


def load_weights(denoiser: Module, checkpoint: PathLike) -> Module:
    """The denoiser, frozen and in evaluation mode, with the weights that `stillray train` wrote."""
    if not isinstance(denoiser, nn.Module):
        raise ArgumentError(f"denoiser must be a torch.nn.Module, not {type(denoiser).__name__}")
    weights, own = read_weights(checkpoint), denoiser.state_dict()
    for name in (*own, *weights):
        found, wanted = (_describe(tensors.get(name)) for tensors in (weights, own))
        if found != wanted:
            kind = type(denoiser).__name__
            raise FileError(f"{checkpoint}: its {name} is {found}, but this {kind}'s is {wanted}")
    denoiser.load_state_dict(weights)
    return denoiser.eval().requires_grad_(False)


def read_weights(checkpoint: PathLike) -> dict[str, Tensor]:
    """The tensors of a weights file, by name."""
    with blaming(path := existing_file("checkpoint", checkpoint)):
        try:
            with safetensors.safe_open(path, "pt") as file:
                version = (file.metadata() or {}).get(_KEY)
                weights = {key: file.get_tensor(key).clone() for key in file.keys()}  # noqa: SIM118
        except safetensors.SafetensorError as error:
            raise FileError(f"it is damaged, or is no weights.safetensors: {error}") from error
        if version is None:
            raise FileError("it is not a weights file of stillray train")
        if version != str(FORMAT):
            raise FileError(f"its format is {version}, and this Stillray reads {FORMAT}; upgrade")
    return weights


def save_weights(weights: Mapping[str, Tensor], path: PathLike, half: bool = False) -> None:
    """Write a `state_dict`. With `half`, each tensor of floats that fits is stored as float16."""

    def stored(tensor: Tensor) -> Tensor:
        tensor = tensor.detach().cpu().contiguous()
        fits = half and tensor.is_floating_point() and tensor.half().isfinite().all()
        return tensor.half() if fits else tensor.clone()

    tensors = {name: stored(tensor) for name, tensor in weights.items()}
    with atomic_path(path) as temporary:
        temporary.write_bytes(safetensors.torch.save(tensors, {_KEY: str(FORMAT)}))


def _describe(tensor: Tensor | None) -> str:
    return "missing" if tensor is None else str(list(tensor.shape))
