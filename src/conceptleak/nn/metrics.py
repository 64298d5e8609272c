"""The measures of the tree paper's Tables 1 and 2, defined once for every label head."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace

import numpy as np

from conceptleak.data.types import Floats, Ints, Json
from conceptleak.meaning.quality import mean_accuracy
from conceptleak.nn.formulas import Formula, fires, two_sided_f1
from conceptleak.stats.metrics import balanced_accuracy

concept_accuracy = mean_accuracy


@dataclass(frozen=True)
class TaskMetrics:
    """Shares from 0 to 1, but for `n_literals`. What a model does not have is None.

    Attributes:
        task_accuracy: Rows whose predicted class is the true one.
        balanced_accuracy: The mean of that over the true classes.
        concept_accuracy: Concepts that are right once thresholded. A categorical one counts once.
        explanation_accuracy: Rows on which the true class's formula fires, and no other.
        fidelity: Rows on which the predicted class's formula fires, and no other.
        explanation_f1: The mean over classes of the formula's two-sided F1 against the truth.
        class_fidelity: The mean over classes of its agreement with "the head predicts this
            class". In these two, as in Barbiero et al., a class without a formula scores 0.
        none_fire: Rows on which no formula fires.
        several_fire: Rows on which more than one does.
        n_literals: The mean length of a class's formula.
        corrected_accuracy: Task accuracy once a person has corrected every concept.
    """

    task_accuracy: float
    balanced_accuracy: float
    concept_accuracy: float | None = None
    explanation_accuracy: float | None = None
    fidelity: float | None = None
    explanation_f1: float | None = None
    class_fidelity: float | None = None
    none_fire: float | None = None
    several_fire: float | None = None
    n_literals: float | None = None
    corrected_accuracy: float | None = None

    def to_dict(self) -> Json:
        return asdict(self)


def task_metrics(predicted: Ints, codes: Ints) -> TaskMetrics:
    right = predicted == codes
    present = np.unique(codes, return_inverse=True)[1]
    balanced = balanced_accuracy(np.bincount(present, right), np.bincount(present))
    return TaskMetrics(float(right.mean()), balanced)


def explanation_metrics(
    formulas: Sequence[Formula], values: Floats, predicted: Ints, codes: Ints
) -> TaskMetrics:
    """The task's metrics, and those of running each class's formula on the head's inputs."""
    by_column = np.asfortranarray(values)
    fired = np.array([fires(formula, by_column) for formula in formulas])
    n_fired = fired.sum(axis=0)
    verdict = np.where(n_fired == 1, fired.argmax(axis=0), -1)
    explained = [code for code, formula in enumerate(formulas) if formula]
    f1 = sum(two_sided_f1(fired[code], codes == code) for code in explained)
    agreement = sum(np.mean(fired[code] == (predicted == code)) for code in explained)
    return replace(
        task_metrics(predicted, codes),
        explanation_accuracy=float(np.mean(verdict == codes)),
        fidelity=float(np.mean(verdict == predicted)),
        explanation_f1=f1 / len(formulas),
        class_fidelity=float(agreement / len(formulas)),
        none_fire=float(np.mean(n_fired == 0)),
        several_fire=float(np.mean(n_fired > 1)),
        n_literals=sum(len(term) for formula in formulas for term in formula) / len(formulas),
    )
