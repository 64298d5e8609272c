"""Any scikit-learn classifier as a probe."""

from __future__ import annotations

from typing import Any

import numpy as np

from conceptleak.data.errors import InputError
from conceptleak.data.types import Floats, Ints
from conceptleak.leakage.sample import Sample
from conceptleak.stats.softmax import logits_of, softmax

# This much of the baseline is mixed in, for classifiers that call a class impossible.
_SMOOTHING = 0.01


def checked_probes(probes: Any) -> tuple[Any, ...]:
    """The classifiers that a user gave, alone or in a list."""
    classifiers = tuple(probes) if isinstance(probes, list | tuple) else (probes,)
    for each in classifiers:
        has_methods = all(hasattr(each, name) for name in ("fit", "get_params", "predict_proba"))
        if isinstance(each, type) or not has_methods:
            raise InputError(
                f"probes must be scikit-learn classifiers with predict_proba, not {each!r}.\n"
                "Give, for example, probes=[HistGradientBoostingClassifier()]. Wrap one without "
                "probabilities in CalibratedClassifierCV."
            )
    return classifiers


def classifier_logits(
    classifier: Any,
    sample: Sample,
    offset: Floats,
    scores: Floats,
    training: Ints,
    held: Ints,
    rng: np.random.Generator,
) -> Floats:
    """What a clone of `classifier` adds to the baseline's logits, (classes, held-out rows).

    Such a classifier takes no offset, so it reads the baseline's logits as features, beside the
    true concepts and `scores`. Without any scores it is its own control.

    Args:
        offset: the baseline's logits, (classes, all rows).
        scores: (columns, all rows).
    """
    from sklearn.base import clone

    classes, labels = np.unique(sample.labels[training], return_inverse=True)
    if len(classes) < 2:
        return np.zeros_like(offset[:, held])
    inputs = np.vstack([offset, sample.concepts.T, scores]).T
    model, seed = clone(classifier), int(rng.integers(2**31))
    unseeded = [
        name
        for name, value in model.get_params().items()
        if name.endswith("random_state") and value is None
    ]
    model.set_params(**dict.fromkeys(unseeded, seed)).fit(inputs[training], labels)
    probabilities = _SMOOTHING * softmax(offset[:, held])
    probabilities[classes] += (1 - _SMOOTHING) * model.predict_proba(inputs[held]).T
    return logits_of(probabilities) - offset[:, held]
