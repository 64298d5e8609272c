"""A small concept encoder, trained on the spot, whose held-out predictions can be audited."""

from __future__ import annotations

import warnings

import numpy as np
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier

from conceptleak.data.concept_data import ConceptData
from conceptleak.datasets.digits import shape_concepts
from conceptleak.stats.parallel import serial_blas

N_TRAINING_ROWS = 500


def demo_predictions(seed: int = 0) -> ConceptData:
    """Train on shape concepts alone, never the digit, and score the digits left over."""
    digits = load_digits()
    order = np.random.default_rng(seed).permutation(len(digits.target))
    training, held_out = order[:N_TRAINING_ROWS], order[N_TRAINING_ROWS:]
    by_name = shape_concepts(digits.images, training)
    concepts = np.column_stack(list(by_name.values()))
    pixels = digits.data / digits.data.max()

    encoder = MLPClassifier((64,), learning_rate_init=0.01, max_iter=80, random_state=seed)
    with warnings.catch_warnings(), serial_blas():
        warnings.simplefilter("ignore", ConvergenceWarning)  # stopping early is intended
        encoder.fit(pixels[training], concepts[training])
    # predict_proba would saturate; logits keep all that the encoder knows.
    hidden = np.maximum(pixels[held_out] @ encoder.coefs_[0] + encoder.intercepts_[0], 0)
    logits = hidden @ encoder.coefs_[1] + encoder.intercepts_[1]
    return ConceptData.from_arrays(
        logits.round(4),
        digits.target[held_out],
        concepts=concepts[held_out],
        names=list(by_name),
        ids=[f"image-{row:04d}" for row in held_out],
        scale="logit",
    )
