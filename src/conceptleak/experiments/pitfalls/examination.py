"""Measures of a bottleneck that owe nothing to the adversary that it was trained against."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from conceptleak import ConceptData, audit
from conceptleak.data.scales import to_logits
from conceptleak.data.types import Array, Floats, Json
from conceptleak.datasets import Dataset, Split
from conceptleak.experiments.pitfalls import parts
from conceptleak.nn import MLP, Examples, Schedule, train_black_box
from conceptleak.nn.metrics import concept_accuracy

HELD_OUT = ("validation", "test")


def examine(units: Floats, split: Split, names: Sequence[str], impurity_rows: int) -> Json:
    """A fresh audit of the supervised units, and the impurity of all."""
    data = parts.as_data(units, split, names)
    leakage = audit(replace(data, extra={}), n_jobs=1).leakage
    return {
        "concept accuracy": concept_accuracy(data),
        "leakage": leakage.bits,
        "lower bound": leakage.lower_bits,
        "impurity": impurity(data.take(slice(impurity_rows))),
    }


def impurity(data: ConceptData) -> float:
    """What the other units tell of a concept beyond the other true concepts: the mean, in bits.

    It is the audit's estimate, with each concept in turn as the label.
    """
    assert data.concepts is not None
    bits = []
    for concept in data.schema.concepts:
        others = [column for column in range(len(data.names)) if column not in concept.columns]
        truth, one_hot = data.concepts[:, others], data.concepts[:, list(concept.columns)]
        levels = one_hot[:, 0] if concept.is_binary else one_hot.argmax(axis=1)
        rest = ConceptData.from_arrays(
            data.scores[:, others],
            levels,
            concepts=truth,
            names=[data.names[column] for column in others],
            extra=data.extra or None,
            scale=data.scale,
            exact_truth=True,
        )
        bits.append(audit(rest, n_jobs=1).leakage.bits or 0.0)
    return float(np.mean(bits))


def train_readers(units: dict[str, Floats], data: Dataset, epochs: int) -> Json:
    """New networks learn the label on all validation rows, and are scored on the test rows."""
    n_columns = len(data.names)
    scores, whole = [], []
    for name in HELD_OUT:
        scores.append(to_logits(units[name][:, :n_columns], "logit", data.schema))
        whole.append(np.hstack([scores[-1], units[name][:, n_columns:]]))
    truth = [data.splits[name].concepts.astype(np.float32) for name in HELD_OUT]

    def read(inputs: Sequence[Array]) -> tuple[float, float]:
        known, fresh = inputs
        model = MLP(known.shape[1], len(data.classes)).standardise(known)
        batch_size = max(32, len(known) // 100)
        schedule = Schedule(epochs=epochs, batch_size=batch_size, learning_rate=0.01, anneal=True)
        reader = train_black_box(model, Examples(known, data.validation.labels), None, schedule)
        predicted, labels = reader.predict_proba(Examples(fresh)), data.test.labels
        log_loss = -np.log2(predicted[np.arange(len(labels)), labels].clip(1e-6)).mean()
        return float(log_loss), float(np.mean(predicted.argmax(axis=1) == labels))

    both = [np.hstack(pair) for pair in zip(scores, truth, strict=True)]
    return {"second probe": read(truth)[0] - read(both)[0], "task accuracy": read(whole)[1]}
