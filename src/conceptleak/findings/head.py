"""What is found about the user's own model: how much of its performance rests on leakage."""

from __future__ import annotations

from dataclasses import field
from typing import Literal, TypeAlias

from conceptleak.findings.codec import Count, Finding, Label

MetricName: TypeAlias = Literal["accuracy", "balanced_accuracy", "auc", "r2"]


class Reliance(Finding):
    """A metric, and what it loses when rows with the same true concepts swap predictions.

    Attributes:
        value: the model's own, on the rows that reliance covers; on all rows if it covers none.
        swapped: its mean under swapping. None, like the next three, where there is no answer.
        reliance: `value` less `swapped`, with the 95 % interval from `low` to `high`.
    """

    value: float
    swapped: float | None = None
    reliance: float | None = None
    low: float | None = None
    high: float | None = None


class MetricFindings(Reliance):
    """All that is found in one metric.

    Attributes:
        p_value: two-sided, against "the predictions tell nothing beyond the concepts".
        overall: the model's own on all rows, whether or not they can swap.
        best_on_concepts: what a head on the true concepts reaches on held-out covered rows.
        if_pure: what this head would reach on pure scores.
        if_pure_change: `if_pure` less the head's own figure on the same rows.
        corrected: what this head reaches once an expert has corrected every wrong concept.
    """

    p_value: float | None = None
    overall: float | None = None
    best_on_concepts: float | None = None
    if_pure: float | None = None
    if_pure_change: float | None = None
    corrected: float | None = None


class HeadMetrics(Finding):
    """`auc` is the mean over classes of one against the rest, and needs a score for each class."""

    accuracy: MetricFindings | None = None
    balanced_accuracy: MetricFindings | None = None
    auc: MetricFindings | None = None
    r2: MetricFindings | None = None


class PathReliance(Reliance):
    """The leading metric among the covered rows of one of the audit's paths."""

    path: Count
    n_rows: Count


class ClassReliance(Reliance):
    """One class's recall. `label` is an index into the audit's classes."""

    label: Count
    n_rows: Count


class CarrierReliance(Finding):
    """The reliance that goes if one concept's scores, or one extra, tell only what the truth does.

    It is in the leading metric. Carriers overlap, so these do not add up to the reliance.
    """

    name: str
    reliance: float
    low: float
    high: float


class RelyingRow(Finding):
    """A row that the model gets right, and that its true concepts would not lead one to expect.

    Attributes:
        index: its position among the audited rows, from 0.
        row_number: its number in its file, which is `file` where several were stacked.
        usual_prediction: what the model says most often for rows with its true concepts; for a
            numeric target, says on average.
        swapped: the chance that a swapped prediction is right. None for a numeric target.
    """

    index: Count
    id: Label | None
    row_number: Count | None
    image_path: str | None
    label: Label
    prediction: Label
    usual_prediction: Label
    swapped: float | None
    path: Count | None
    file: str | None = None


class HeadFindings(Finding):
    """Reliance, which needs only predictions, and what the head itself adds to it.

    Attributes:
        basis: `exact` from swaps, `model_based` from residuals; None where reliance has no answer.
        reason: why it has none, and `remedy` what to add.
        p_value: that of the leading metric.
        n_rows: the rows that reliance covers.
        leading_metric: the one of `metrics` that suits the task.
        as_shown: the share of decisions that stay when each score is cut down to what a reader
            is told, on `n_rows_as_shown` rows.
        n_concepts_pure: how many concepts had the truth to be made pure, on `n_rows_pure` rows.
        nec: a linear head's non-zero weights for each class.
        ncc: how many of its terms make up 95 % of one class's score in one row.
        carriers: the largest first. `rows` likewise, and only where the test finds reliance.
    """

    basis: Literal["exact", "model_based"] | None = None
    reason: str | None = None
    remedy: str | None = None
    p_value: float | None = None
    n_rows: Count = 0
    leading_metric: MetricName
    metrics: HeadMetrics
    as_shown: float | None = None
    n_rows_as_shown: Count | None = None
    n_rows_pure: Count | None = None
    n_concepts_pure: Count | None = None
    nec: float | None = None
    ncc: float | None = None
    paths: list[PathReliance] = field(default_factory=list)
    classes: list[ClassReliance] = field(default_factory=list)
    carriers: list[CarrierReliance] = field(default_factory=list)
    rows: list[RelyingRow] = field(default_factory=list)

    @property
    def leading(self) -> MetricFindings:
        """The figures of `leading_metric`."""
        found: MetricFindings = getattr(self.metrics, self.leading_metric)
        return found


class Sparsity(Finding):
    """Held-out accuracy of a linear head that may use only a few scores for each class.

    Attributes:
        accuracy: on the scores as they are named.
        rotated_accuracy: on random rotations of them, which keep all their information.
        advantage: the first less the second, with the 95 % interval from `low` to `high`. Near or
            below 0, the named directions serve no better than random ones.
        n_rows: the held-out rows; the heads learnt from `n_training_rows`.
    """

    concepts_per_class: Count
    accuracy: float
    rotated_accuracy: float
    advantage: float
    low: float
    high: float
    n_rows: Count
    n_training_rows: Count
