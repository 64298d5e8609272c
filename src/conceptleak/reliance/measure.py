"""Reliance, from a model's predictions alone: which rows it covers, and on what basis."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from conceptleak.data.errors import Gap
from conceptleak.data.rows import at_most
from conceptleak.data.schema import UNKNOWN_SUFFIX
from conceptleak.data.text import counted
from conceptleak.design import Design
from conceptleak.findings.audit import LEVEL, Basis
from conceptleak.findings.head import MetricName
from conceptleak.reliance.concept_head import ConceptHead
from conceptleak.reliance.estimate import estimate_reliance
from conceptleak.reliance.outcomes import Outcomes
from conceptleak.reliance.residuals import Conditioning, fit_residuals
from conceptleak.reliance.swap_test import swap_p_values
from conceptleak.reliance.swaps import Swaps
from conceptleak.stats.influence import Estimate

# With fewer independent rows that can swap, no interval can be trusted. Decides validity.
_FEWEST_UNITS = 20
# A model of the concepts needs this many independent rows, and for each class. Decides validity.
_FEWEST_TO_REGRESS, _FEWEST_PER_CLASS = 100, 10
# Rows, and rows times classes, that such a model learns from. They decide only precision.
_ROWS_TO_LEARN, _CELLS_TO_LEARN = 20_000, 2_000_000
_MORE_ROWS = "Audit more rows, or rows whose true concepts repeat."


@dataclass(frozen=True, eq=False)
class MeasuredReliance:
    """Reliance on the rows that it covers. `design`, `outcomes` and `given` are of those alone.

    Attributes:
        recalls: by the codes of `outcomes`.
        concept_head: where rows cannot swap, the model of the label that stood in for swapping.
    """

    design: Design
    outcomes: Outcomes
    given: Conditioning
    estimates: dict[MetricName, Estimate]
    recalls: dict[int, Estimate]
    concept_head: ConceptHead | None = None

    @property
    def basis(self) -> Basis:
        return "exact" if isinstance(self.given, Swaps) else "model_based"

    def p_values(self, level: float = LEVEL) -> dict[MetricName, float]:
        """Two-sided, and told finely enough to reach `level`."""
        if not isinstance(self.given, Swaps):
            return {name: one.p_value(two_sided=True) for name, one in self.estimates.items()}
        units, rng = self.design.units, self.design.rng("swaps")
        strata = self.given.strata.take(units)
        return swap_p_values(self.outcomes.take(units), strata, self.estimates, rng, level)


def measure_reliance(design: Design) -> MeasuredReliance | Gap:
    """Of the target's own predictions, on the design's rows."""
    complete = with_every_concept(design)
    if isinstance(complete, Gap):
        return complete
    if complete.strata.take(complete.units).is_sparse:
        return _by_residuals(complete)

    covered, swaps = Swaps(complete.strata, complete.groups).among(np.arange(len(complete.rows)))
    if (n_units := np.count_nonzero(np.bincount(swaps.groups))) < _FEWEST_UNITS:
        kind = "rows" if design.data.groups is None else "groups"
        reason = f"Only {n_units} {kind} share their true concepts with another."
        return Gap(reason, "Audit more rows.")
    design = complete.take(covered)
    outcomes = Outcomes.of(design.data)
    if (outcomes.labels == outcomes.labels[swaps.strata.first_rows][swaps.strata.ids]).all():
        return Gap(
            "The true concepts decide the label, so swapping predictions cannot change the score."
        )
    return MeasuredReliance(
        design, outcomes, swaps, *estimate_reliance(outcomes, swaps, outcomes.metrics)
    )


def with_every_concept(design: Design) -> Design | Gap:
    """The rows whose every true concept is known.

    A prediction reads all the scores. Where some truth is unknown, it rightly knows more than the
    known concepts do, and that cannot be told from leakage.
    """
    truth, concepts = design.data.concepts, design.target.data.schema.concepts
    if truth is None:
        return Gap("There are no true concepts.", "Annotate a few hundred rows.")
    for notice in design.target.data.notices:
        if "reliance" in notice.leaves_open:
            return Gap(notice.message)
    n_concepts = sum(not one.name.endswith(UNKNOWN_SUFFIX) for one in concepts)
    is_complete = np.asarray(~np.isnan(truth).any(axis=1))
    if (n_lacking := n_concepts - len(design.known.concepts)) > 0:
        lacking = f"{n_lacking:,} of {n_concepts:,} concepts have no truth"
    elif (n_complete := int(is_complete.sum())) < max(1, min(_FEWEST_UNITS, len(truth))):
        lacking = f"only {counted(n_complete, 'row')} of {len(truth):,} have every true concept"
    else:
        return design.take(np.flatnonzero(is_complete))
    return Gap(
        f"The predictions read every score, but {lacking}, so what they rightly know cannot be "
        "told from leakage.",
        "Give the truth of every concept, for a few hundred rows or more.",
    )


def _by_residuals(design: Design) -> MeasuredReliance | Gap:
    too_few = Gap(
        "Too few rows share their true concepts to swap, and there are too few to take the "
        "concepts out by regression.",
        _MORE_ROWS,
    )
    rng = design.rng("residuals")
    count = min(_ROWS_TO_LEARN, _CELLS_TO_LEARN // len(design.target.classes))
    design = design.take(at_most(count, np.arange(len(design.rows)), rng))
    n_classes = len(np.unique(design.codes))
    n_needed = max(_FEWEST_TO_REGRESS, _FEWEST_PER_CLASS * n_classes, 2 * len(design.data.names))
    if n_classes < 2 or len(design.units) < n_needed:
        return too_few
    outcomes = Outcomes.of(design.data)
    given, concept_head = fit_residuals(design, outcomes, rng)
    if not given.has_enough_rows:
        return too_few
    estimates, recalls = estimate_reliance(outcomes, given, outcomes.metrics)
    leading = estimates[outcomes.leading_metric]
    plain = replace(leading, too_high=0.0, too_low=0.0)
    if plain.p_value(two_sided=True) <= LEVEL < leading.p_value(two_sided=True):
        return Gap(
            f"The predictions differ by {100 * abs(plain.value):.1f} points from a model of the "
            "true concepts, but that model may miss what the head rightly knows of them, so "
            "reliance cannot be told from it.",
            _MORE_ROWS,
        )
    return MeasuredReliance(design, outcomes, given, estimates, recalls, concept_head)
