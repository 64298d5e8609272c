"""A concept that is computed by a rule, and that no encoder predicts."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal

import numpy as np
from scipy.special import expit

from conceptleak.data.errors import InputError
from conceptleak.data.scales import Scale, binarize, to_probabilities, usual_cutoff
from conceptleak.data.schema import Concept, ConceptSchema
from conceptleak.data.types import Array, Bools, Floats

if TYPE_CHECKING:
    from conceptleak.data.concept_data import ConceptData

# Its score is a plain yes or no, given as a logit that is sure but not saturated.
_SURE_LOGIT = 4.0


@dataclass(frozen=True, kw_only=True)
class DerivedConcept:
    """Present where other concepts are at given levels, and a value passes a threshold.

    Attributes:
        rule: all that in words.
        conditions: by concept, the levels that it may be at.
        reads: whether `column` names a raw feature, or a score as `readable_scores` gives it.
        if_blank: whether a blank feature passes. None where the rule was found without blanks.
        levels: of a feature that is text: it reads as 1 at these, and else as 0.
    """

    name: str
    rule: str
    conditions: dict[str, tuple[str, ...]]
    reads: Literal["feature", "score"]
    column: str
    is_above: bool
    threshold: float
    if_blank: bool | None = None
    levels: tuple[str, ...] = ()

    def _passes(self, data: ConceptData, feature: Array | None) -> Bools:
        if feature is None:
            feature = readable_scores(data)[:, data.names.index(self.column)]
        passes: Bools = (feature > self.threshold) == self.is_above
        if (blank := np.isnan(feature)).any():
            if self.if_blank is None:
                raise InputError(
                    f'features, row index {blank.argmax()}, column "{self.column}": it is blank '
                    f'({blank.sum():,} in all), and "{self.name}" is computed from it.\nFill it in.'
                )
            passes[blank] = self.if_blank
        return passes

    def predicted(self, data: ConceptData, feature: Array | None) -> Bools:
        """The rule on the thresholded scores."""
        thresholded = binarize(data.scores, data.scale, data.schema)
        return self._passes(data, feature) & meets(self.conditions, data.schema, thresholded)

    def added_to(
        self, data: ConceptData, feature: Array | None, truth: Array | None
    ) -> ConceptData:
        """`data` with this concept in a last column. Its score is the rule on thresholded scores.

        Args:
            feature: the feature of each row, if the rule reads one.
            truth: its true values. By default, the rule on the true concepts. A rule on a score has
                none, and the rows then lose the truth of all concepts.
        """
        predicted = self.predicted(data, feature)
        score = sure_scores(data.scale)[predicted.view(np.uint8)].astype(data.scores.dtype)
        concepts = None
        if data.concepts is not None and (truth is not None or self.reads == "feature"):
            if truth is None:
                truth = self._passes(data, feature) & meets(
                    self.conditions, data.schema, data.concepts
                )
            concepts = np.column_stack([data.concepts, truth]).astype(np.uint8)
        return replace(
            data,
            scores=np.column_stack([data.scores, score]),
            concepts=concepts,
            schema=with_concept(data.schema, self.name, data.scale),
            derived=(*data.derived, self),
            readings=None if concepts is None else _widened(data.readings, np.nan),
            rechecked=None if concepts is None else _widened(data.rechecked, False),
        )


def _widened(cells: Array | None, blank: float) -> Array | None:
    """With a last column that nobody read."""
    return None if cells is None else np.insert(cells, cells.shape[-1], blank, axis=-1)


def sure_scores(scale: Scale) -> Floats:
    """The scores of a derived concept that is absent, and of one that is present."""
    logits = np.array([-_SURE_LOGIT, _SURE_LOGIT])
    return np.asarray(expit(logits)) if scale == "probability" else logits


def with_concept(schema: ConceptSchema, name: str, scale: Scale) -> ConceptSchema:
    """The schema with one more binary concept, in a last column."""
    concept = Concept(name, (len(schema.names),))
    cutoffs = schema.cutoffs and (*schema.cutoffs, usual_cutoff(scale))
    return ConceptSchema((*schema.names, name), (*schema.concepts, concept), cutoffs)


def meets(conditions: Mapping[str, Sequence[str]], schema: ConceptSchema, concepts: Array) -> Bools:
    """Which rows of (rows, columns) zeros and ones have each concept at one of its levels."""
    inside = np.ones(len(concepts), dtype=np.bool_)
    for name, admitted in conditions.items():
        concept = schema.concepts[schema.index(name)]
        cells = concepts[:, list(concept.columns)]
        levels = cells[:, 0] if concept.is_binary else cells.argmax(axis=1)
        inside &= np.isin(concept.levels, admitted)[levels]
    return inside


def readable_scores(data: ConceptData) -> Floats:
    """The scores as rules quote them: as probabilities, where they can be read so."""
    if data.scale == "raw" or data.cutoff_rule:
        return np.nan_to_num(data.scores).astype(np.float64)
    return to_probabilities(data.scores, data.scale, data.schema)


def are_last(rules: Sequence[DerivedConcept], schema: ConceptSchema) -> bool:
    """Whether the rules are those of the schema's last columns, and read only earlier ones."""
    first = len(schema.names) - len(rules)
    for column, rule in enumerate(rules, start=first):
        earlier = {concept.name for concept in schema.concepts if concept.columns[-1] < column}
        if not (
            Concept(rule.name, (column,)) in schema.concepts
            and earlier >= set(rule.conditions)
            and (rule.reads == "feature" or rule.column in schema.names[:column])
        ):
            return False
    return first > 0
