"""What held-out rows say of a mixed tree: as it is, at each budget, and at each leaf size."""

from __future__ import annotations

from typing import Annotated, Literal

from annotated_types import MinLen

from conceptleak.findings.codec import Count, Finding, omitted_if_none
from conceptleak.findings.head import MetricName
from conceptleak.findings.interventions import InterventionsRecord
from conceptleak.findings.result import Frame, Result


class Performance(Finding):
    """`auc` is the mean over classes of one against the rest; None if the rows have one class."""

    accuracy: float
    balanced_accuracy: float
    auc: float | None


class _Pruning(Finding):
    tree_gain_bits: float
    n_leaky_splits: Count


class FrontierPoint(Performance, _Pruning):
    """What `model.prune(max_tree_gain)` scores, or with a head `model.admit(max_share=)`.

    Attributes:
        max_tree_gain: the shortest budget that gives exactly this tree. Rounded, it gives another.
        admitted_share: of the scored rows, those on admitted paths.
    """

    max_tree_gain: float | None = None
    max_share: float | None = omitted_if_none()
    admitted_share: float | None = omitted_if_none()
    n_admitted_paths: Count | None = omitted_if_none()


class FrontierRecord(Result):
    """The first point is the hard CBM and the last the whole model, or the user's head.

    `soft` is the soft tree. `model_digest` and `on_training_rows` are as in an `Evaluation`,
    and `model_file` as a description's `file`.
    """

    rows_field = "points"

    kind: Literal["frontier"] = "frontier"
    n_rows: Count
    points: Annotated[list[FrontierPoint], MinLen(1)]
    soft: Performance | None
    model_file: str | None = omitted_if_none()
    model_digest: str | None = None
    on_training_rows: bool = False

    @property
    def has_head(self) -> bool:
        return self.points[0].max_share is not None


class ModelReliance(Finding):
    """What a model's `metric` loses when rows with the same true concepts swap predictions.

    Attributes:
        low, high: a 95 % interval.
        undisputed: the same on the undisputed rows, if some are disputed and the rest can tell.
        reason: why there is no `value`.
    """

    metric: MetricName
    value: float | None = None
    low: float | None = None
    high: float | None = None
    undisputed: float | None = None
    n_disputed: Count = 0
    reason: str | None = None


class PathEvaluation(Finding):
    """The rows that one path receives. Gains are from training; accuracies None without rows."""

    id: Count
    rule: str
    n_rows: Count
    hard_accuracy: float | None
    mixed_accuracy: float | None
    sequential_accuracy: float | None = None
    joint_accuracy: float | None = None
    tree_gain_bits: float
    gains: list[float]


class EvaluationRecord(Result):
    """The hard CBM beside the mixed tree, both routed by the encoder's thresholded scores.

    Attributes:
        true_concepts: the hard tree given the true concepts, where those were passed.
        reliance: of the model as it is, and `hard_reliance` of its rules. Both need true concepts.
        head: the user's head on every row, if paths are admitted; `admitted_share` of the rows are.
        rule_agrees: the share of rows whose class is that of their hard rule.
        model_digest: the `digest` in the description of the model that was scored.
        on_training_rows: whether these are known to be the rows that it was fitted on.
        frontier: with `interventions`, what the command `evaluate` adds when asked.
    """

    rows_field = "paths"

    kind: Literal["evaluation"] = "evaluation"
    n_rows: Count
    hard: Performance
    mixed: Performance
    true_concepts: Performance | None
    tree_gain_bits: float
    paths: Annotated[list[PathEvaluation], MinLen(1)]
    model_digest: str | None = None
    on_training_rows: bool = False
    reliance: ModelReliance | None = None
    hard_reliance: ModelReliance | None = None
    rule_agrees: float | None = None
    head: Performance | None = omitted_if_none()
    admitted_share: float | None = omitted_if_none()
    frontier: FrontierRecord | None = omitted_if_none()
    interventions: InterventionsRecord | None = omitted_if_none()

    def check(self) -> None:
        if self.interventions is not None:
            self.interventions.check()

    def __repr__(self) -> str:
        return (
            f"Evaluation({self.n_rows:,} rows, {len(self.paths):,} paths, accuracy "
            f"{self.hard.accuracy:.2%} hard and {self.mixed.accuracy:.2%} mixed)"
        )


class _LeafSize(Finding):
    min_samples_leaf: Count
    n_paths: Count
    n_nodes: Count
    n_leaky_splits: Count
    tree_gain_bits: float
    hard_accuracy: float


class SweepPoint(Performance, _LeafSize):
    """The size of the mixed tree at one leaf size, and what it scores."""


class SweepRecord(Result):
    """Accuracy and size against the leaf size. `sweep_leaf_size` gives its `to_frame()`."""

    rows_field = "points"

    kind: Literal["sweep"] = "sweep"
    points: Annotated[list[SweepPoint], MinLen(1)]

    @classmethod
    def from_frame(cls, table: object) -> SweepRecord | None:
        """The inverse of `to_frame`, or None for anything but such a table."""
        telling = {"min_samples_leaf", "n_paths", "n_nodes", "n_leaky_splits", "hard_accuracy"}
        if not telling <= set(getattr(table, "columns", ())):
            return None
        frame: Frame = table
        points = frame.astype(object).where(frame.notna(), None).to_dict("records")
        return cls.from_dict({"format_version": 1, "kind": "sweep", "points": points})
