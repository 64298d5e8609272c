"""A fitted mixed tree as it is described to people."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import field
from typing import Any, ClassVar, Literal, Self, TypeAlias

from conceptleak.data.scales import Scale
from conceptleak.findings.codec import Count, Finding, Label, omitted_if_none
from conceptleak.findings.concepts import ConceptQuality, ReliabilityBin
from conceptleak.findings.evaluation import EvaluationRecord, FrontierRecord
from conceptleak.findings.interventions import InterventionsRecord
from conceptleak.findings.result import Result
from conceptleak.findings.tree import Node, PathRows, SplitRows, check_histogram, check_nodes
from conceptleak.findings.versions import demand

Action: TypeAlias = Literal["veto", "budget", "use", "admit"]


class ModelConcept(Finding):
    name: str
    levels: list[str]


class ScoredConcept(ConceptQuality, ModelConcept):
    """A model's concept, with its quality on the rows that were given to `render`."""

    # Having no default, this tells a stored one from a plain `ModelConcept`.
    reliability: list[ReliabilityBin] = field()


class LeakySplit(Finding):
    """`threshold` and `text` are those of its upper branch. The gain is per row that reaches it.

    Attributes:
        share_above: of the training rows that reach it, the share above its threshold.
    """

    node: Count
    concept: str
    column: str
    threshold: float
    text: str
    n_rows: Count
    gain_bits: float
    encoder: str = "sequential"
    share_above: float | None = None


class ModelPath(PathRows):
    """A path and its sub-tree. `tree_gain_bits` is per row of the path; `share_bits` adds up.

    Attributes:
        use: `hard`; the encoder whose sub-tree decides; or `head`, if the path is admitted.
        gain_by_encoder: with two encoders, the tree gain of each one's sub-tree, in use or not.
        split: the rows that were given to `render`, at its first leaky split.
    """

    prediction: Count
    use: str
    tree_gain_bits: float
    share_bits: float
    leaky_splits: list[LeakySplit]
    gain_by_encoder: dict[str, float] | None = None
    split: SplitRows | None = omitted_if_none()


class ModelSettings(Finding):
    """How the tree was grown. `true_concepts` is whether it had any to grow on."""

    min_samples_leaf: Count
    algorithm: str
    criterion: str
    calibration: str | None
    significance: float | None
    max_tree_gain: float | None
    true_concepts: bool
    subtree_scores: str | None = None
    subtree_rows: str | None = None
    subtree_min_samples_leaf: Count | None = None
    routing: str | None = None
    class_weight: str | None = None
    thresholds: dict[str, float] | None = None
    ordinal: dict[str, list[str]] | None = None


class ModelEncoder(Finding):
    """How one encoder's scores are read.

    Attributes:
        cutoffs: by column, the score above which its concept is present, where not 0 or 0.5.
        digest: of the encoder's weights, if its scores came with one.
    """

    name: str
    scale: Scale
    is_calibrated: bool
    cutoffs: dict[str, float]
    digest: str | None


class DerivedRule(Finding):
    """A concept from an accepted proposal: the model computes it, and no encoder predicts it."""

    name: str
    rule: str
    reads_score: bool = False


class ModelHead(Finding):
    """The user's own head, and the rows that it was judged on.

    Attributes:
        kind: only a `linear` one is saved with the model. Rows bring their own `predictions`.
        n_rows: for each path, as are the rows that `rule_right` and `head_right` count.
    """

    kind: Literal["linear", "other", "predictions"]
    n_rows: list[Count]
    rule_right: list[Count]
    head_right: list[Count]


class RemovedSplit(Finding):
    """A leaky split that a revision took. `is_below_removed` if one above it went too."""

    path: Count
    text: str
    n_rows: Count
    share_bits: float
    is_below_removed: bool


class Revision(Finding):
    """One decision about a fitted model, and what it did to the leaky splits in use.

    Attributes:
        subject: what was vetoed (`path 3`), the budget (`0.05`), the choice (`path 3: hard`), or
            the paths that were admitted.
        n_added: the splits that a choice of sub-tree brought into use.
        n_withdrawn: the paths that are no longer admitted.
    """

    action: Action
    subject: str
    gain_before_bits: float
    gain_after_bits: float
    removed: list[RemovedSplit]
    n_added: Count = 0
    n_withdrawn: Count = 0


class ModelRecord(Result):
    """The merged tree. `describe()` gives it as plain data, and `render` adds the studies.

    Attributes:
        class_weights: by class. A node predicts the class whose count × weight is largest.
        digest: names the merged tree, so that a study of another model can be told from its own.
        file: where a command read or saved the model, for the commands that it suggests.
    """

    stored_as: ClassVar[str | None] = "description"
    rows_field = "paths"

    kind: Literal["model"] = "model"
    classes: list[Label]
    concepts: list[ScoredConcept | ModelConcept]
    n_rows: Count
    tree_gain_bits: float
    vetoes: list[str]
    nodes: list[Node]
    paths: list[ModelPath]
    settings: ModelSettings
    class_weights: list[float] | None = None
    encoders: list[ModelEncoder] = field(default_factory=list)
    derived: list[DerivedRule] = field(default_factory=list)
    revisions: list[Revision] = field(default_factory=list)
    digest: str | None = None
    head: ModelHead | None = omitted_if_none()
    file: str | None = omitted_if_none()
    evaluation: EvaluationRecord | None = omitted_if_none()
    frontier: FrontierRecord | None = omitted_if_none()
    interventions: InterventionsRecord | None = omitted_if_none()

    @classmethod
    def from_dict(cls, content: Any, file: str | None = None) -> Self:
        """Also takes what `describe()` gives, which has no `format_version`."""
        is_mapping = isinstance(content, Mapping)
        return super().from_dict({"format_version": 1, **content} if is_mapping else content, file)

    def check(self) -> None:
        check_nodes(self.nodes, len(self.classes))
        demand(
            self.paths
            and all(path.id == index for index, path in enumerate(self.paths))
            and all(path.node < len(self.nodes) for path in self.paths),
            "its paths do not match its tree",
        )
        weights = self.class_weights or self.classes
        demand(len(weights) == len(self.classes), "its weights do not match its classes")
        counts = (self.head.n_rows, self.head.rule_right, self.head.head_right) if self.head else ()
        demand({*map(len, counts)} <= {len(self.paths)}, "its head does not match its paths")
        for path in self.paths:
            if path.split:
                check_histogram(path.split.histogram, len(self.classes))
        for study in filter(None, (self.evaluation, self.interventions)):
            study.check()
