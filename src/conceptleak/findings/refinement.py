"""Proposed concepts, and the data that has one once it is accepted."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import field, replace
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from scipy.special import expit

from conceptleak.data import arrays
from conceptleak.data.concept_data import ConceptData
from conceptleak.data.errors import InputError
from conceptleak.data.features import check_finite, read_features
from conceptleak.data.scales import harden, to_probabilities
from conceptleak.data.schema import Concept, ConceptSchema
from conceptleak.data.text import printable
from conceptleak.data.types import Array, Bools, Floats
from conceptleak.findings.codec import Count, Label
from conceptleak.findings.frames import frame_of
from conceptleak.findings.frozen import Finding
from conceptleak.findings.result import Result
from conceptleak.findings.tree import HardCondition, Histogram, Side, check_histogram

if TYPE_CHECKING:
    import pandas as pd

# An accepted concept's score is a plain yes or no, given as a logit that is sure but not saturated.
_SURE_LOGIT = 4.0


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
        above: With `below`, the path's rows on the two sides of the threshold.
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

        Call it on every split. The new score is the rule applied to the thresholded scores, so
        predicting needs the feature but no true concept. To predict it from raw inputs instead,
        train the encoder again on the new `concepts`.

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
        above = self._tested_values(data, features) > self.threshold
        meets = above if self.operator == ">" else ~above
        thresholded = harden(data.scores, data.scale, data.schema)
        predicted = meets & on_path(self.conditions, data.schema, thresholded)
        logits = np.where(predicted, _SURE_LOGIT, -_SURE_LOGIT)
        score = expit(logits) if data.scale == "probability" else logits
        concepts = data.concepts
        if concepts is not None:
            by_rule = meets & on_path(self.conditions, data.schema, concepts)
            concepts = np.column_stack([concepts, self._true_values(by_rule, truth)]).astype(
                np.uint8
            )
        return replace(
            data,
            scores=np.column_stack([data.scores, score.astype(data.scores.dtype)]),
            concepts=concepts,
            schema=with_concept(data.schema, name),
        )

    def _tested_values(self, data: ConceptData, features: Any) -> Floats:
        if self.kind == "examples":
            matrix, names, role = readable_scores(data), data.names, "scores"
        elif features is None:
            raise InputError(f'"{self.name}" needs the features of these rows. Pass them too.')
        else:
            given = None if arrays.column_names(features) else self.features
            matrix, names = read_features(features, len(data), given)
            role = "features"
        values = arrays.select_columns(matrix, names, [self.column], role)
        check_finite(values, [self.column])
        return values[:, 0].astype(np.float64)

    def _true_values(self, by_rule: Bools, truth: Any) -> Array:
        if truth is not None:
            column = arrays.as_vector(truth, "truth", len(by_rule))[:, None]
            return arrays.check_truth(arrays.as_matrix(column, "truth"), None, "truth")
        if self.kind == "examples":
            raise InputError(
                f'"{self.name}" is a split on a score, so it has no true values yet.\n'
                "Name what sets its examples apart, label the rows, and pass name= and truth=."
            )
        return by_rule


class Refinement(Result):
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

    def __str__(self) -> str:
        if not self.proposals:
            return f"No proposal held on {self.n_held_out:,} held-out rows."
        lines = [f"Proposals that held on {self.n_held_out:,} held-out rows:"]
        for index, proposal in enumerate(self.proposals):
            lines += [
                f"[{index}] {proposal.name}",
                f"    Tells {proposal.label_bits:.3f} bits of the label, and explains "
                f"{proposal.explained_bits:z.3f} of the {proposal.leakage_bits:.3f} bits that leak "
                f"in its {proposal.n_rows:,} rows.",
            ]
            if proposal.kind == "examples":
                examples = (proposal.examples_with, proposal.examples_without)
                sides = (", ".join(map(str, ids)) for ids in examples)
                lines.append("    To name: what sets rows {} apart from {}?".format(*sides))
        return "\n".join(map(printable, lines))


def with_concept(schema: ConceptSchema, name: str) -> ConceptSchema:
    """The schema with one more binary concept, in a last column."""
    concept = Concept(name, (len(schema.names),))
    return ConceptSchema((*schema.names, name), (*schema.concepts, concept))


def on_path(conditions: Sequence[HardCondition], schema: ConceptSchema, concepts: Array) -> Bools:
    """Which rows of (rows, columns) zeros and ones meet every hard condition."""
    inside = np.ones(len(concepts), dtype=np.bool_)
    for condition in conditions:
        concept = schema.concepts[schema.index(condition.concept)]
        cells = concepts[:, list(concept.columns)]
        levels = cells[:, 0] if concept.is_binary else cells.argmax(axis=1)
        inside &= np.isin(concept.levels, condition.levels)[levels]
    return inside


def readable_scores(data: ConceptData) -> Floats:
    """The scores as rules quote them: probabilities, unless they are raw."""
    if data.scale == "raw":
        return np.nan_to_num(data.scores)
    return to_probabilities(data.scores, data.scale, data.schema)
