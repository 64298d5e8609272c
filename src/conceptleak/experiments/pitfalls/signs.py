"""Appendix D's three joint models, which three of the experiments share."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from conceptleak.data.types import Floats, Json
from conceptleak.datasets import Dataset, Split, toys
from conceptleak.experiments.context import Context
from conceptleak.experiments.pitfalls import parts
from conceptleak.experiments.pitfalls.parts import Remedy
from conceptleak.nn import MLP, Examples, Schedule, train_joint
from conceptleak.stats.metrics import auc

CONCEPTS = ("x+", "y+", "z+")
PAPER_WEIGHT = 0.1
# How many of the concepts are supervised, and how many units the bottleneck has.
MODELS = {"M1": (3, 3), "M2": (2, 2), "M3": (2, 3)}


def schedule_for(context: Context, seed: int) -> Schedule:
    """The paper's epochs, in fewer and longer steps: a step's overhead is all that these cost."""
    return context.size(
        Schedule(epochs=350, batch_size=250, learning_rate=4e-3, seed=seed),
        quick=Schedule(epochs=15, learning_rate=0.02, seed=seed),
    )


def train(
    context: Context,
    model: str,
    seeds: range,
    weight: float = PAPER_WEIGHT,
    remedy: Remedy | None = None,
) -> list[Json]:
    """For each seed, on data of its own: the `units` by split, and figures of the test rows.

    `purity` is the AUC of each unit (a column) for each concept (a row).
    """
    cases = [{"data": toys.signs(seed), "schedule": schedule_for(context, seed)} for seed in seeds]
    return context.map(_train_signs_model, cases, model=model, weight=weight, remedy=remedy)


def _train_signs_model(
    data: Dataset, schedule: Schedule, model: str, weight: float, remedy: Remedy | None
) -> Json:
    n_concepts, n_units = MODELS[model]
    known = data.with_concepts(CONCEPTS[:n_concepts])
    rows = Examples.from_split(known.train, known.names)
    encoder = MLP(len(data.features), n_units, hidden=(8,), seed=schedule.seed)
    head = train_joint(
        encoder.standardise(data.train.inputs),
        rows,
        None,
        schedule,
        concept_weight=weight,
        head=MLP(n_units, 2, hidden=(4,), seed=schedule.seed + 1),
        penalty=parts.penalty_for(remedy, rows, n_units, schedule.seed),
    )
    units = {name: parts.logits(encoder, split.inputs) for name, split in data.splits.items()}
    test = units["test"]

    def predict(values: Floats) -> Floats:
        return head.predict_proba(parts.as_data(values, data.test, known.names))[:, 1]

    return assess(predict(test), data.test) | {
        "units": units,
        "supervised": parts.as_data(test[:, :n_concepts], data.test, known.names),
        "purity": [[auc(unit, truth) for unit in test.T] for truth in data.test.concepts.T],
        "importance": importance(predict, test),
    }


def assess(probabilities: Floats, test: Split) -> Json:
    return {
        "task AUC": auc(probabilities, test.labels),
        "accuracy": parts.accuracy(probabilities, test.labels),
    }


def importance(predict: Callable[[Floats], Floats], values: Floats) -> list[float]:
    """For each column, the share of predictions that change when it comes from another row."""
    before = predict(values) > 0.5
    shares = []
    for column in range(values.shape[1]):
        swapped = values.copy()
        swapped[:, column] = np.roll(values[:, column], 1)
        shares.append(float(np.mean((predict(swapped) > 0.5) != before)))
    return shares
