"""Plain properties of an image, which a camera, a scanner or a site often sets."""

from __future__ import annotations

from pathlib import Path

import numpy as np
from scipy.ndimage import laplace

from conceptleak.io.images import open_image

_SIDE = 256
_LUMA = np.array([0.299, 0.587, 0.114], dtype=np.float32)


def image_properties(file: Path) -> dict[str, float]:
    """All but the size are measured on a small copy, so that they compare between sizes."""
    image, (width, height) = open_image(file, _SIDE)
    pixels = np.asarray(image, dtype=np.float32) / 255
    grey = pixels @ _LUMA
    red, green, blue = pixels.transpose(2, 0, 1)
    opponents = np.array([red - green, (red + green) / 2 - blue]).reshape(2, -1)
    means, spreads = opponents.mean(axis=1), opponents.std(axis=1)
    properties = {
        "brightness": grey.mean(),
        "contrast": grey.std(),
        # The Laplacian's usual variance would call a blurred image sharp for one line of print.
        "blur": np.log10((grey.std() + 1e-3) / (np.quantile(np.abs(laplace(grey)), 0.75) + 1e-3)),
        # Hasler and Süsstrunk, "Measuring Colourfulness in Natural Images".
        "colourfulness": np.hypot(*spreads) + 0.3 * np.hypot(*means),
        "colour, green to red": means[0],
        "colour, blue to yellow": means[1],
        "size": (width * height) ** 0.5,
        "aspect ratio": width / height,
    }
    return {name: float(value) for name, value in properties.items()}
