"""What a measurement gives."""

from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor


@dataclass(eq=False)
class Result:
    """A table, each of whose `rows` is a name and a number for each of the `columns`.

    Attributes:
        picture: sRGB `[3, H, W]`.
        chosen: the values of the keys that were `auto`.
    """

    subject: str
    columns: list[str]
    rows: list[tuple[Any, ...]]
    remarks: list[str] = field(default_factory=list)
    picture: Tensor | None = None
    chosen: dict[str, Any] = field(default_factory=dict)

    def heading(self, device: torch.device) -> str:
        """What was measured, and on what."""
        if device.type == "cuda":
            return f"{self.subject}, {torch.cuda.get_device_name(device)}"
        return f"{self.subject}, {torch.get_num_threads()} CPU threads"
