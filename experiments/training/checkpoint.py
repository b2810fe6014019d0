"""A run's state as one safetensors file, which is replaced whole."""

import json
import os
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import safetensors.torch
from torch import Tensor

from stillray.errors import FileError
from stillray.render.io import atomic_path
from stillray.render.io.files import blaming, existing_file

FORMAT = 1

CHECKPOINT = "checkpoint.safetensors"

_KEY = "stillray_checkpoint"


@dataclass(kw_only=True)
class Progress:
    """How far a run has come. It is saved between batches, where no history is carried.

    Attributes:
        keys: the config, flat and with `auto` settled.
        scores: each validation's, with its `step`.
    """

    keys: dict[str, Any]
    step: int = 0
    batches: int = 0
    scores: list[dict[str, float]] = field(default_factory=list)


def write_checkpoint(path: Path, progress: Progress, tensors: dict[str, Tensor]) -> None:
    """Atomically, and through to the disk."""
    header = json.dumps({"format": FORMAT, **asdict(progress)})
    copies = {name: one.detach().cpu().contiguous().clone() for name, one in tensors.items()}
    with atomic_path(path) as temporary, temporary.open("wb") as file:
        file.write(safetensors.torch.save(copies, {_KEY: header}))
        file.flush()
        os.fsync(file)


def read_checkpoint(path: Path) -> tuple[Progress, dict[str, Tensor]]:
    """What `write_checkpoint` was given."""
    with blaming(existing_file("checkpoint", path)):
        try:
            with safetensors.safe_open(path, "pt") as file:
                header = dict(json.loads((file.metadata() or {})[_KEY]))
                tensors = {key: file.get_tensor(key).clone() for key in file.keys()}  # noqa: SIM118
            if (version := header.pop("format")) != FORMAT:
                raise FileError(f"its format is {version}, and this Stillray reads {FORMAT}")
            return Progress(**header), tensors
        except (safetensors.SafetensorError, KeyError, ValueError, TypeError) as error:
            raise FileError("it is damaged, or is no checkpoint of stillray train") from error
