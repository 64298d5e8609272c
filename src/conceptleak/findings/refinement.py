"""Proposed concepts."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import field
from typing import TYPE_CHECKING, Any, Literal

from conceptleak.data import arrays
from conceptleak.data.concept_data import ConceptData
from conceptleak.data.derived import DerivedConcept
from conceptleak.data.errors import InputError
from conceptleak.data.features import one_feature
from conceptleak.data.kinds import require_plain
from conceptleak.data.types import Floats
from conceptleak.findings.codec import Count, Label
from conceptleak.findings.frames import frame_of
from conceptleak.findings.frozen import Finding
from conceptleak.findings.result import Result
from conceptleak.findings.tree import HardCondition, Histogram, Side, check_histogram

if TYPE_CHECKING:
    import pandas as pd


class Proposal(Finding):
    """A concept that would tell more of the label. Every figure is from held-out rows.

    Attributes:
        name: The rule, such as `fruit = grapefruit and acidity > 3.1`.
        kind: `feature` for a rule on a named feature. `examples` for a split on a concept's score,
            whose meaning an expert has to name from the examples.
        conditions: The path that it divides; none if it applies to every row.
        column: The feature, or the score's column, that `operator` and `threshold` test.
        n_rows: The held-out rows on the path.
        q_value: Of the test that it tells something of the label beyond the true concepts.
        label_bits: How much it tells.
        leakage_bits: The path's leakage as it is.
        explained_bits: How much of that is gone once the concept is known. It is a difference of
            two estimates, and can be negative. All three are means over all rows, not the path's
            alone, so that proposals compare.
        examples_with: The rows that meet the test by the widest margin.
        examples_without: Those on the path that fail it by the widest.
        features: The names of the features that were searched, in order.
        if_blank: Whether a blank meets the test. None if the feature had no blanks.
        above: With `below`, the path's rows on the two sides of the threshold, less any blanks.
        histogram: Those rows by class, in the feature's own units.
    """

    name: str
    kind: Literal["feature", "examples"]
    conditions: tuple[HardCondition, ...]
    column: str
    operator: Literal[">", "<="]
    threshold: float
    n_rows: Count
    q_value: float
    label_bits: float
    leakage_bits: float
    explained_bits: float
    examples_with: tuple[Label, ...]
    examples_without: tuple[Label, ...]
    features: tuple[str, ...]
    if_blank: bool | None = None
    above: Side | None = None
    below: Side | None = None
    histogram: Histogram | None = None

    def accept(
        self,
        data: ConceptData,
        features: Any = None,
        *,
        name: str | None = None,
        truth: Any = None,
    ) -> ConceptData:
        """`data` with this concept as its last column, ready to fit, audit or refine again.

        The new score is the rule applied to the thresholded scores. A tree that is fitted on the
        result remembers the rule, so it predicts from the encoder's scores and the feature, and in
        a `MixedCBM` from raw records.

        Args:
            features: The features of these rows, laid out as they were for `refine`.
            name: A better name for the concept.
            truth: Its true zeros and ones, in place of the rule's. A proposal of the kind
                `examples` needs them: a truth read from the scores would only hide their leak.
        """
        if not isinstance(data, ConceptData):
            raise InputError("accept takes the ConceptData to which the concept is added.")
        name = self.name if name is None else name
        if name in (*data.names, *(concept.name for concept in data.schema.concepts)):
            raise InputError(f'There is already a concept "{name}". Give this one another name=.')
        require_plain(data, "accept", labels=False)
        if truth is not None:
            column = arrays.as_vector(truth, "truth", len(data))[:, None]
            truth = arrays.check_truth(arrays.as_matrix(column, "truth"), None, "truth")
        elif self.kind == "examples" and data.concepts is not None:
            raise InputError(
                f'"{self.name}" is a split on a score, so it has no true values yet.\n'
                "Name what sets its examples apart, label the rows, and pass name= and truth=."
            )
        rule = DerivedConcept(
            name=name,
            rule=self.name,
            conditions={part.concept: tuple(part.levels) for part in self.conditions},
            reads="feature" if self.kind == "feature" else "score",
            column=self.column,
            is_above=self.operator == ">",
            threshold=self.threshold,
            if_blank=self.if_blank,
        )
        return rule.added_to(data, self._feature(data, features), truth)

    def _feature(self, data: ConceptData, features: Any) -> Floats | None:
        if self.kind == "examples":
            arrays.select_columns(data.scores[:1], data.names, [self.column], "scores")
            return None
        if features is None:
            raise InputError(f'"{self.name}" needs the features of these rows. Pass them too.')
        if not (isinstance(features, Mapping) or arrays.column_names(features)):
            matrix = arrays.as_matrix(features, "features")
            if matrix.shape[1] != len(self.features):
                raise InputError(
                    f"There are {matrix.shape[1]} features, but refine had {len(self.features)}. "
                    "Pass the same columns, or a frame."
                )
            features = dict(zip(self.features, matrix.T, strict=True))
        return one_feature(features, self.column, data)


class RefinementRecord(Result):
    """Proposals that held on `n_held_out` rows: rules on features first, by `label_bits`.

    Attributes:
        examples_are: what names an example: its id, its row in the file, or its index in the data.
    """

    kind: Literal["refinement"] = "refinement"
    n_held_out: Count
    proposals: tuple[Proposal, ...]
    classes: list[Label] = field(default_factory=list)
    examples_are: Literal["ids", "row_numbers", "positions"] = "ids"

    def check(self) -> None:
        for proposal in self.proposals:
            if proposal.histogram:
                check_histogram(proposal.histogram, len(self.classes))

    def to_frame(self) -> pd.DataFrame:
        """The proposals as a pandas table."""
        return frame_of(self.proposals)
