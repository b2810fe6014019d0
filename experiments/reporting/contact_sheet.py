"""Pictures in a grid, each under its caption."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from PIL import Image, ImageDraw
from torch import Tensor
from torch.nn.functional import pad

_CAPTION_PIXELS = 16
_GAP_PIXELS = 2


def contact_sheet(pictures: Sequence[tuple[str, Tensor]]) -> Tensor:
    """One sRGB `[3, H, W]` on the CPU, from captions and sRGB pictures of one size."""
    tiles = [_captioned(caption, picture.cpu()) for caption, picture in pictures]
    columns = math.ceil(math.sqrt(len(tiles)))
    tiles += [torch.zeros_like(tiles[0])] * (-len(tiles) % columns)
    rows = [torch.cat(tiles[at : at + columns], dim=2) for at in range(0, len(tiles), columns)]
    return torch.cat(rows, dim=1)[..., :-_GAP_PIXELS]


def _captioned(caption: str, picture: Tensor) -> Tensor:
    strip = Image.new("L", (picture.shape[2], _CAPTION_PIXELS))
    ImageDraw.Draw(strip).text((2, 2), caption, fill=255)
    letters = torch.tensor(np.array(strip)).expand(3, -1, -1) / 255
    return pad(torch.cat([letters, picture], dim=1), (0, _GAP_PIXELS))
