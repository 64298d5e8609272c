"""A fitted mixed tree as it is described to people."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import field
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

from conceptleak.findings.codec import Count, Label, omitted_if_none
from conceptleak.findings.concepts import ConceptQuality, ReliabilityBin
from conceptleak.findings.evaluation import Evaluation, Frontier
from conceptleak.findings.frames import frame_of
from conceptleak.findings.frozen import Finding
from conceptleak.findings.interventions import InterventionCurves
from conceptleak.findings.result import Result
from conceptleak.findings.tree import (
    HardCondition,
    Histogram,
    Node,
    Side,
    check_histogram,
    check_nodes,
)
from conceptleak.findings.versions import demand

if TYPE_CHECKING:
    import pandas as pd


class ModelConcept(Finding):
    name: str
    levels: list[str]


class ScoredConcept(ConceptQuality, ModelConcept):
    """A model's concept, with its quality on the rows that were given to `render`."""

    # Having no default, this tells a stored one from a plain `ModelConcept`.
    reliability: list[ReliabilityBin] = field()


class SplitRows(Finding):
    """Given rows on the two sides of a path's first leaky split."""

    above: Side
    below: Side
    histogram: Histogram
    score_name: str
    threshold: float


class LeakySplit(Finding):
    """`threshold` and `text` are those of its upper branch. The gain is per row that reaches it."""

    node: Count
    concept: str
    column: str
    threshold: float
    text: str
    n_rows: Count
    gain_bits: float


class ModelPath(Finding):
    """A path and its sub-tree. `tree_gain_bits` is per row of the path; `share_bits` adds up."""

    id: Count
    node: Count
    rule: str
    conditions: list[HardCondition]
    n_rows: Count
    class_counts: list[Count]
    prediction: Count
    use: str
    tree_gain_bits: float
    share_bits: float
    leaky_splits: list[LeakySplit]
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


class ModelDescription(Result):
    """The merged tree. `describe()` gives it as plain data, and `render` adds the studies."""

    stored_as: ClassVar[str | None] = "description"

    kind: Literal["model"] = "model"
    classes: list[Label]
    concepts: list[ScoredConcept | ModelConcept]
    n_rows: Count
    tree_gain_bits: float
    vetoes: list[str]
    nodes: list[Node]
    paths: list[ModelPath]
    settings: ModelSettings
    evaluation: Evaluation | None = omitted_if_none()
    frontier: Frontier | None = omitted_if_none()
    interventions: InterventionCurves | None = omitted_if_none()

    @classmethod
    def from_dict(cls, content: Any) -> Self:
        """Also takes what `describe()` gives, which has no `format_version`."""
        is_mapping = isinstance(content, Mapping)
        return super().from_dict({"format_version": 1, **content} if is_mapping else content)

    def check(self) -> None:
        check_nodes(self.nodes, len(self.classes))
        demand(
            self.paths
            and all(path.id == index for index, path in enumerate(self.paths))
            and all(path.node < len(self.nodes) for path in self.paths),
            "its paths do not match its tree",
        )
        for path in self.paths:
            if path.split:
                check_histogram(path.split.histogram, len(self.classes))
        for study in filter(None, (self.evaluation, self.frontier, self.interventions)):
            study.check()

    def to_frame(self) -> pd.DataFrame:
        """The paths as a pandas table."""
        return frame_of(self.paths).set_index("id")
