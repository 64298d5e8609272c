"""Appendix D's three joint models, which three of the experiments share."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from conceptleak.data.types import Floats, Json
from conceptleak.datasets import Dataset, Split, toys
from conceptleak.experiments.context import Context
from conceptleak.experiments.pitfalls import parts
from conceptleak.experiments.pitfalls.parts import Remedy
from conceptleak.experiments.steps import trains_only
from conceptleak.nn import MLP, Examples, Schedule, collect_scores, train_joint
from conceptleak.stats.metrics import auc

CONCEPTS = ("x+", "y+", "z+")
PAPER_WEIGHT = 0.1


@dataclass(frozen=True)
class Model:
    """How many of the concepts are supervised, and how many units the bottleneck has."""

    n_concepts: int
    n_units: int


MODELS = {"M1": Model(3, 3), "M2": Model(2, 2), "M3": Model(2, 3)}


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
    return context.map(_train_signs_model, cases, model=MODELS[model], weight=weight, remedy=remedy)


@trains_only
def _train_signs_model(
    data: Dataset, schedule: Schedule, model: Model, weight: float, remedy: Remedy | None
) -> Json:
    known = data.with_concepts(CONCEPTS[: model.n_concepts])
    rows = {name: Examples.from_split(split, known.names) for name, split in known.splits.items()}
    encoder = MLP(len(data.features), model.n_units, hidden=(8,), seed=schedule.seed)
    head = train_joint(
        encoder.standardise(data.train.inputs),
        rows["train"],
        None,
        schedule,
        concept_weight=weight,
        head=MLP(model.n_units, 2, hidden=(4,), seed=schedule.seed + 1),
        penalty=parts.penalty_for(remedy, rows["train"], model.n_units, schedule.seed),
    )
    reading = head.reading("logit")
    units = {name: reading.inputs(collect_scores(encoder, part)) for name, part in rows.items()}
    test = units["test"]

    def predict(values: Floats) -> Floats:
        return head.predict_proba(parts.as_data(values, data.test, known.names))[:, 1]

    return assess(predict(test), data.test) | {
        "units": units,
        "supervised": parts.as_data(test[:, : model.n_concepts], data.test, known.names),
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
