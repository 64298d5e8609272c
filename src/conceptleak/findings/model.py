"""A fitted mixed tree as it is described to people."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

from conceptleak.findings.codec import Count, Label
from conceptleak.findings.frames import frame_of
from conceptleak.findings.frozen import Finding
from conceptleak.findings.result import Result
from conceptleak.findings.tree import (
    HardCondition,
    Node,
    check_nodes,
)
from conceptleak.findings.versions import demand

if TYPE_CHECKING:
    import pandas as pd


class ModelConcept(Finding):
    name: str
    levels: list[str]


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
    """The merged tree. `describe()` gives it as plain data."""

    stored_as: ClassVar[str | None] = "description"

    kind: Literal["model"] = "model"
    classes: list[Label]
    concepts: list[ModelConcept]
    n_rows: Count
    tree_gain_bits: float
    vetoes: list[str]
    nodes: list[Node]
    paths: list[ModelPath]
    settings: ModelSettings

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

    def to_frame(self) -> pd.DataFrame:
        """The paths as a pandas table."""
        return frame_of(self.paths).set_index("id")
