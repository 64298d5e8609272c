"""Image files as a torch data set of bytes."""

from __future__ import annotations

import math
from collections.abc import Iterable
from contextlib import nullcontext
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from conceptleak.data.errors import InputError, require

_LEAST_AREA = 0.5


class ImageFiles(Dataset[Tensor]):
    """Each image as uint8 (channels, size, size).

    Args:
        sources: Files, Pillow images or arrays of bytes.
        channels: 1 for grey, 3 for colour.
        crop: Keep a central square, this share of the shorter side wide. With None, the whole
            image is squeezed into the square.
        augment: Take a random square instead, and mirror it half of the time.
    """

    def __init__(
        self,
        sources: Iterable[Any],
        size: int,
        *,
        channels: int = 3,
        crop: float | None = None,
        augment: bool = False,
    ) -> None:
        require("PIL.Image", extra="torch", purpose="Reading images")
        self.sources = list(sources)
        self.size, self.channels, self.crop, self.augment = size, channels, crop, augment

    def __len__(self) -> int:
        return len(self.sources)

    def __getitem__(self, row: int) -> Tensor:
        from PIL import Image

        image = _open(self.sources[row]).convert("L" if self.channels == 1 else "RGB")
        image = image.resize((self.size,) * 2, Image.Resampling.BICUBIC, self._box(*image.size))
        pixels = torch.from_numpy(np.atleast_3d(np.array(image))).permute(2, 0, 1)
        return pixels.flip(2) if self.augment and torch.rand(()) < 0.5 else pixels

    def _box(self, width: int, height: int) -> tuple[float, float, float, float]:
        if self.augment:
            area, across, down = torch.rand(3).tolist()
            share = math.sqrt(_LEAST_AREA + (1 - _LEAST_AREA) * area)
        elif self.crop is not None:
            share, across, down = self.crop, 0.5, 0.5
        else:
            return 0, 0, width, height
        side = share * min(width, height)
        left, top = (width - side) * across, (height - side) * down
        return left, top, min(left + side, width), min(top + side, height)


def is_image(value: object) -> bool:
    return hasattr(value, "getbands")


def _open(path: Any) -> Any:
    from PIL import Image, ImageOps, UnidentifiedImageError

    if isinstance(path, np.ndarray):
        return Image.fromarray(path)
    try:
        with nullcontext(path) if is_image(path) else Image.open(path) as stored:
            image = ImageOps.exif_transpose(stored)
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        reason = getattr(error, "strerror", None) or error
        if isinstance(error, UnidentifiedImageError):
            reason = "it is damaged, or of a kind that Pillow does not know"
        raise InputError(
            f"Cannot read the image {path}: {reason}.\nReplace the file, or leave its row out."
        ) from error
    if image.mode.startswith("I;16"):
        # Pillow would clip the 16 bits of a scan to white, not scale them.
        return Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.mode in ("I", "F"):
        raise InputError(
            f"{path} has 32-bit pixels, whose range is not known. Save it with 8 or 16 bits."
        )
    return image
