"""Reliance, from a model's predictions alone: which rows it covers, and on what basis."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from conceptleak.data.annotated import annotated
from conceptleak.data.concept_data import ConceptData
from conceptleak.data.conditioning import conditions_of
from conceptleak.data.rows import at_most, group_codes, subset
from conceptleak.data.schema import UNKNOWN_SUFFIX
from conceptleak.data.targets import single_targets
from conceptleak.data.text import counted
from conceptleak.data.types import Ints
from conceptleak.findings.audit import LEVEL, Basis
from conceptleak.findings.head import MetricName
from conceptleak.reliance.concept_head import ConceptHead
from conceptleak.reliance.estimate import estimate_reliance
from conceptleak.reliance.outcomes import Outcomes
from conceptleak.reliance.residuals import fit_residuals
from conceptleak.reliance.swap_test import swap_p_values
from conceptleak.reliance.swaps import Conditioning, Swaps
from conceptleak.stats.folds import pick_units
from conceptleak.stats.influence import Estimate
from conceptleak.stats.strata import Strata

# With fewer independent rows that can swap, no interval can be trusted. Decides validity.
_FEWEST_UNITS = 20
# A model of the concepts needs this many independent rows, and for each class. Decides validity.
_FEWEST_TO_REGRESS, _FEWEST_PER_CLASS = 100, 10
# Rows, and rows times classes, that such a model learns from. They decide only precision.
_ROWS_TO_LEARN, _CELLS_TO_LEARN = 20_000, 2_000_000
_MORE_ROWS = "Audit more rows, or rows whose true concepts repeat."


@dataclass(frozen=True)
class NoAnswer:
    reason: str
    remedy: str | None = None


@dataclass(frozen=True, eq=False)
class MeasuredReliance:
    """Reliance on the rows that it covers.

    Attributes:
        rows: where those lie in the data. `data`, `outcomes` and `given` are of them alone.
        recalls: by the codes of `outcomes`.
    """

    basis: Basis
    rows: Ints
    data: ConceptData
    outcomes: Outcomes
    given: Conditioning
    estimates: dict[MetricName, Estimate]
    recalls: dict[int, Estimate]
    p_values: dict[MetricName, float]
    concept_head: ConceptHead | None = None


def complete_rows(data: ConceptData) -> Ints | NoAnswer:
    """The rows whose every true concept is known.

    A prediction reads all the scores. Where some truth is unknown, it rightly knows more than the
    known concepts do, and that cannot be told from leakage.
    """
    known = annotated(data)
    truth = known.data.concepts
    n_concepts = sum(not one.name.endswith(UNKNOWN_SUFFIX) for one in data.schema.concepts)
    if truth is None:
        return NoAnswer("There are no true concepts.", "Annotate some rows: conceptleak annotate.")
    if any(notice.code == "scores_left_out" for notice in data.notices):
        return NoAnswer(
            "The predictions may read scores that were left out, so what they rightly know cannot "
            "be told from leakage.",
            "Read every score. If the model does not read those, take them out of the file.",
        )
    rows = known.rows if truth.dtype.kind != "f" else known.rows[~np.isnan(truth).any(axis=1)]
    if len(known.concepts) < n_concepts:
        lacking = f"{n_concepts - len(known.concepts):,} of {n_concepts:,} concepts have no truth"
    elif len(rows) < min(_FEWEST_UNITS, len(known.rows)):
        lacking = f"only {counted(len(rows), 'row')} of {len(data):,} have every true concept"
    else:
        return rows
    return NoAnswer(
        f"The predictions read every score, but {lacking}, so what they rightly know cannot be "
        "told from leakage.",
        "Give the truth of every concept, for a few hundred rows or more.",
    )


def swaps_of(data: ConceptData, groups: Ints) -> Swaps:
    conditions = conditions_of(data)
    strata = Strata.of(conditions.states)
    if conditions.measurements.shape[1]:
        keys = np.column_stack([strata.ids, conditions.measurements])
        strata = Strata.from_keys(np.unique(keys, axis=0, return_inverse=True)[1].ravel())
    return Swaps(strata, groups)


def measure_reliance(data: ConceptData, rng: np.random.Generator) -> MeasuredReliance | NoAnswer:
    rows = complete_rows(data)
    if isinstance(rows, NoAnswer):
        return rows
    data, groups = subset(data, rows), group_codes(data)[rows]
    swaps = swaps_of(data, groups)
    units = np.arange(len(data)) if data.groups is None else pick_units(swaps.groups, rng)
    unit_strata = swaps.strata if data.groups is None else swaps.strata.take(units)
    if unit_strata.is_sparse:
        return _by_residuals(data, rows, groups, rng)

    covered, given = swaps.among(np.arange(len(data)))
    if (n_units := np.count_nonzero(np.bincount(given.groups))) < _FEWEST_UNITS:
        kind = "rows" if data.groups is None else "groups"
        reason = f"Only {n_units} {kind} share their true concepts with another."
        return NoAnswer(reason, "Audit more rows.")
    part = subset(data, covered)
    outcomes = Outcomes.of(part)
    if (outcomes.labels == outcomes.labels[given.strata.first_rows][given.strata.ids]).all():
        return NoAnswer(
            "The true concepts decide the label, so swapping predictions cannot change the score."
        )
    estimates, recalls = estimate_reliance(outcomes, given, outcomes.metrics)
    if data.groups is None:
        p_values = swap_p_values(outcomes, given.strata, outcomes.metrics, rng)
    else:
        p_values = swap_p_values(Outcomes.of(data.take(units)), unit_strata, outcomes.metrics, rng)
    return MeasuredReliance(
        "exact", rows[covered], part, outcomes, given, estimates, recalls, p_values
    )


def rows_to_learn(data: ConceptData, rng: np.random.Generator) -> Ints:
    count = min(_ROWS_TO_LEARN, _CELLS_TO_LEARN // len(single_targets(data)[0].classes))
    return at_most(count, np.arange(len(data)), rng)


def _by_residuals(
    data: ConceptData, rows: Ints, groups: Ints, rng: np.random.Generator
) -> MeasuredReliance | NoAnswer:
    too_few = NoAnswer(
        "Too few rows share their true concepts to swap, and there are too few to take the "
        "concepts out by regression.",
        _MORE_ROWS,
    )
    kept = rows_to_learn(data, rng)
    data, groups = subset(data, kept), groups[kept]
    n_units, n_classes = len(np.unique(groups)), len(single_targets(data)[0].classes)
    n_needed = max(_FEWEST_TO_REGRESS, _FEWEST_PER_CLASS * n_classes, 2 * len(data.names))
    if n_classes < 2 or n_units < n_needed:
        return too_few
    outcomes = Outcomes.of(data)
    given, concept_head = fit_residuals(data, outcomes, groups, rng)
    if not given.has_enough_rows:
        return too_few
    estimates, recalls = estimate_reliance(outcomes, given, outcomes.metrics)
    p_values = {name: estimate.p_value(two_sided=False) for name, estimate in estimates.items()}
    metric = outcomes.leading_metric
    plain = replace(estimates[metric], too_high=0.0)
    if plain.p_value(two_sided=False) <= LEVEL < p_values[metric]:
        return NoAnswer(
            f"The predictions gain {100 * plain.value:.1f} points on a model of the true concepts, "
            "but that model may miss what the head rightly knows of them, so reliance cannot be "
            "told from it.",
            _MORE_ROWS,
        )
    return MeasuredReliance(
        "model_based", rows[kept], data, outcomes, given, estimates, recalls, p_values, concept_head
    )
