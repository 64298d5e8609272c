"""Shape concepts, measured on the handwritten digits that come with scikit-learn."""

from __future__ import annotations

import numpy as np
from scipy import ndimage

from conceptleak.data.types import Array, Floats

_FULL_INK = 16
# Each concept, and the measurement that it is cut from.
_MEASURES = {
    "bold": "ink",
    "wide": "width",
    "slanted": "slant",
    "top_heavy": "ink_height",
    "symmetric": "symmetry",
}


def measure_shapes(images: Floats) -> dict[str, Floats]:
    """For (rows, 8, 8) images, the measurements behind the concepts."""
    ink = images / images.sum(axis=(1, 2), keepdims=True)
    down, across = np.arange(images.shape[1])[:, None], np.arange(images.shape[2])

    def mean(values: Array) -> Floats:
        return np.asarray((ink * values).sum(axis=(1, 2)))

    rightward = across - mean(across)[:, None, None]
    downward = down - mean(down)[:, None, None]
    return {
        "ink": images.sum(axis=(1, 2)),
        "width": mean(rightward**2),
        "slant": -mean(rightward * downward) / mean(downward**2),
        "ink_height": -mean(down),
        "symmetry": -np.abs(ink - ink[:, :, ::-1]).sum(axis=(1, 2)),
    }


def shape_concepts(images: Floats, training_rows: Array) -> dict[str, Array]:
    """Each concept as 0 or 1: above the training rows' median, or a stroke that closes."""
    amounts = measure_shapes(images)
    concepts = {
        concept: amounts[name] > np.median(amounts[name][training_rows])
        for concept, name in _MEASURES.items()
    }
    strokes = images > _FULL_INK / 3
    concepts["has_loop"] = np.array(
        [(ndimage.binary_fill_holes(stroke) > stroke).any() for stroke in strokes]
    )
    return {name: values.astype(np.uint8) for name, values in concepts.items()}
