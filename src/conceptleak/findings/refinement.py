"""Proposed concepts."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import field, replace
from typing import Any, Literal

import numpy as np

from conceptleak.data import arrays
from conceptleak.data.concept_data import ConceptData
from conceptleak.data.derived import DerivedConcept
from conceptleak.data.errors import InputError
from conceptleak.data.features import one_feature
from conceptleak.data.kinds import require_plain
from conceptleak.data.types import Array, Floats, Json
from conceptleak.findings.codec import Count, Finding, Label
from conceptleak.findings.result import Result
from conceptleak.findings.tree import HardCondition, Histogram, Side, check_histogram

# Twice the largest standard error of a share, at one row.
_LEAST_EXCESS = 1.0


class Proposal(Finding):
    """A concept that would tell more of the label. Every figure is from held-out rows.

    Attributes:
        name: The rule, such as `fruit = grapefruit and acidity > 3.1`.
        kind: `feature` for a rule on a named feature. `examples` for a split on a concept's score,
            whose meaning an expert has to name from the examples.
        conditions: The path that it divides; none if it applies to every row.
        column: The feature, or the score's column, that `operator` and `threshold` test. A date's
            threshold is in days since 1970. Only stored results have the operator `<=`.
        levels: For a column of text, those at which the rule holds, in place of a threshold.
        share: Of the leak, what the whole feature explains. None unless it is a source.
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
    levels: tuple[str, ...] = ()
    share: float | None = None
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
            features: The features of these rows, laid out as they were for `refine`. By default
                `data.metadata`.
            name: A better name for the concept.
            truth: Its true zeros and ones, in place of the rule's. A proposal of the kind
                `examples` needs them: a truth read from the scores would only hide their leak.
                Its rule is turned round, or loses its conditions, if it then matches them better.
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
        elif self.kind == "examples":
            raise InputError(
                f'"{self.name}" is a split on a score, so it has no true values yet.\n'
                "Name what sets its examples apart, label the rows, and pass name= and truth=. A "
                "tree that is fitted on those rows computes it for others."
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
            levels=self.levels,
        )
        feature = self._feature(data, features)
        if self.kind == "examples":
            rule = self._matched(rule, data, truth)
        return rule.added_to(data, feature, truth)

    def _matched(self, rule: DerivedConcept, data: ConceptData, truth: Array) -> DerivedConcept:
        """The expert may have named either side of the split, and labelled rows off its path."""
        test = self.name.removeprefix("".join(f"{one.text} and " for one in self.conditions))
        ways = [rule, replace(rule, conditions={}, rule=test)]
        signs = (" > ", " <= ")[:: 1 if rule.is_above else -1]
        ways += [
            replace(
                way, is_above=not way.is_above, rule=signs[1].join(way.rule.rsplit(signs[0], 1))
            )
            for way in ways
        ]
        matches = [np.mean(way.predicted(data, None) == truth[:, 0]) for way in ways]
        constant = max(truth.mean(), 1 - truth.mean())
        if max(matches) <= constant + _LEAST_EXCESS / len(truth) ** 0.5:
            raise InputError(
                f'"{self.name}" matches the truth of "{rule.name}" on {max(matches):.0%} of rows '
                f"at best, and a constant would on {constant:.0%}.\nCheck that the truth is of "
                "these rows, in their order. If so, train the encoder to predict the concept."
            )
        return ways[int(np.argmax(matches))]

    def _feature(self, data: ConceptData, features: Any) -> Floats | None:
        if self.kind == "examples":
            arrays.select_columns(data.scores[:1], data.names, [self.column], "scores")
            return None
        if features is None and self.column in data.metadata:
            features = data.metadata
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
        return one_feature(features, self.column, data, self.levels)


class RefinementRecord(Result):
    """Proposals that held on `n_held_out` rows: rules on features first, by the leak explained.

    Attributes:
        examples_are: what names an example: its id, its row in the file, or its index in the data.
        left_out: the features that are ids, or follow from the label, a concept or the model.
        n_set_aside: the disputed rows, which were not used.
        is_mostly_disputed: too few rows were undisputed, so all were used, and no score was split.
        reads_metadata: whether the features were the rows' own metadata.
        input: the files and flags that the command was given, for the command that follows it.
    """

    rows_field = "proposals"

    kind: Literal["refinement"] = "refinement"
    n_held_out: Count
    proposals: tuple[Proposal, ...]
    classes: list[Label] = field(default_factory=list)
    examples_are: Literal["ids", "row_numbers", "positions"] = "ids"
    left_out: list[str] = field(default_factory=list)
    n_set_aside: Count = 0
    is_mostly_disputed: bool = False
    reads_metadata: bool = False
    input: Json = field(default_factory=dict)

    def check(self) -> None:
        for proposal in self.proposals:
            if proposal.histogram:
                check_histogram(proposal.histogram, len(self.classes))
