"""Each concept's annotated and undisputed cells, and what wrong annotations can leave in those."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from conceptleak.data.concept_data import ConceptData
from conceptleak.data.disputes import disputed_cells, first_look
from conceptleak.data.schema import Concept
from conceptleak.data.types import Bools, Ints
from conceptleak.meaning.known import KnownConcept, known_concept, known_rows


@dataclass(frozen=True, eq=False)
class Annotations:
    """Independent rows, with their class indices and their (rows, columns) disputed cells."""

    data: ConceptData
    labels: Ints
    disputed: Bools

    @property
    def concepts(self) -> list[Concept]:
        """Those that have any truth."""
        truth, every = self.data.concepts, self.data.schema.concepts
        return [] if truth is None else [one for one in every if len(known_rows(truth, one))]

    def known(self, concept: Concept) -> KnownConcept:
        return known_concept(self.data, concept, self.labels)

    def undisputed(self, known: KnownConcept) -> tuple[KnownConcept, float]:
        """The concept's undisputed cells, and the variance between classes that error may leave.

        A score that does not rise with its annotation is itself at fault, and is excused nothing.
        """
        if self.data.exact_truth or (known.varies and not known.rises):
            return known, 0.0
        if known.measured is not None:
            return known, _left_by_measurement_error(known)
        kept, first = ~self._disputed(known), self._first_look
        as_first = known if first is self else first.known(known.concept)
        allowance = _left_by_double_errors(as_first, first._disputed(as_first))
        return known.take(kept) if kept.any() and not kept.all() else known, allowance

    def _disputed(self, known: KnownConcept) -> Bools:
        return np.asarray(self.disputed[known.rows, known.concept.columns[0]])

    @cached_property
    def _first_look(self) -> Annotations:
        """A second look mends the disputes that show how often annotators err, but no other."""
        first = first_look(self.data)
        return (
            self if first is self.data else Annotations(first, self.labels, disputed_cells(first))
        )


def _left_by_double_errors(known: KnownConcept, disputed: Bools) -> float:
    """A wrong annotation stays undisputed if the score errs too.

    The odds of that are at most d / (1 − d), for the share d of disputed cells in the worst state.
    Such a score lies at least half way to the annotated state, which quarters the variance that it
    adds as annotated.
    """
    worst = min((np.bincount(known.states, disputed) / known.strata.sizes).max(), 0.5)
    excess = known.between_classes(known.residuals) - known.between_by_chance(known.residuals)
    return float(worst / (1 - worst) / 4 * max(excess, 0.0) / len(known.rows))


def _left_by_measurement_error(known: KnownConcept) -> float:
    """A measurement's error is at most all the noise between it and the score.

    With a squared correlation r² within classes, and a share η² of the measurement between them,
    that leaves η²(1 − r²) / r² of the residual variance: the bound of the reverse regression.
    """
    sizes = np.maximum(np.bincount(known.labels), 1)
    fitted, scores = known.standardised[0] - known.residuals[0], known.standardised[0]
    within = [x - (np.bincount(known.labels, x) / sizes)[known.labels] for x in (fitted, scores)]
    (ff, fs), (_, ss) = np.cov(within, bias=True)
    between = 1 - ff / max(fitted.var(), 1e-12)
    return float(between * max(ff * ss / max(fs**2, 1e-24) - 1, 0) * known.residuals.var())
