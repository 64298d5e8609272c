"""A small concept encoder, trained on the spot, whose held-out predictions can be audited."""

from __future__ import annotations

import warnings

import numpy as np
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier

from conceptleak.data.concept_data import ConceptData
from conceptleak.data.head import LinearHead
from conceptleak.datasets.digits import measure_shapes, shape_concepts
from conceptleak.stats.parallel import serial_blas

N_TRAINING_ROWS = 500


def demo_model(seed: int = 0) -> tuple[ConceptData, LinearHead]:
    """A sequential model's outputs on the digits left over, and its head.

    The encoder learns shape concepts alone, never the digit. The head then reads its logits.
    The measurements that the concepts were cut from come along, as candidates for what leaks.
    """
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
    hidden = np.maximum(pixels @ encoder.coefs_[0] + encoder.intercepts_[0], 0)
    logits = (hidden @ encoder.coefs_[1] + encoder.intercepts_[1]).round(4)
    with serial_blas():
        head = LogisticRegression(max_iter=2000).fit(logits[training], digits.target[training])
    measures = measure_shapes(digits.images[held_out])
    data = ConceptData.from_arrays(
        logits[held_out],
        digits.target[held_out],
        concepts=concepts[held_out],
        predictions=head.predict(logits[held_out]),
        names=list(by_name),
        ids=[f"image-{row:04d}" for row in held_out],
        metadata={name: values.round(4) for name, values in measures.items()},
        scale="logit",
        exact_truth=True,
    )
    return data, LinearHead(head.coef_, head.intercept_)
