"""Which classes an impure score follows, and its spread by class within each true state."""

from __future__ import annotations

import numpy as np

from conceptleak.data.concept_data import ConceptData
from conceptleak.data.types import Ints
from conceptleak.findings.examples import examples_at
from conceptleak.findings.meaning import ClassShift, ScoreProfile, ScoreSpread
from conceptleak.meaning.known import KnownConcept

# These decide only what is shown.
_MOST_FOLLOWED = 3
_CLEAR_ERRORS = 2.5
_MOST_CLASSES_SHOWN = 10
_FEWEST_ROWS_SHOWN = 3
_EXAMPLES = 5


def followed_classes(known: KnownConcept) -> list[ClassShift]:
    """The classes that move the score most, each in the state where it does so."""
    residuals, cells = known.residuals[_least_pure_column(known)], known.cells
    labels, states = known.labels[cells.first_rows], known.states[cells.first_rows]
    shifts = np.bincount(cells.ids, residuals) / cells.sizes
    variances = np.bincount(known.states, residuals**2) / known.strata.sizes
    clear = np.flatnonzero(shifts**2 * cells.sizes > _CLEAR_ERRORS**2 * variances[states])
    clear = clear[np.argsort(-np.abs(shifts[clear]), kind="stable")]
    firsts = np.sort(np.unique(labels[clear], return_index=True)[1])
    return [
        ClassShift(
            label=int(labels[cell]),
            state=known.state_names[states[cell]],
            shift=float(shifts[cell]),
            n_rows=int(cells.sizes[cell]),
        )
        for cell in clear[firsts][:_MOST_FOLLOWED]
    ]


def score_profile(known: KnownConcept, data: ConceptData, labels: Ints, rows: Ints) -> ScoreProfile:
    """`rows` are the positions in `data` of the rows that `known` was drawn from."""
    column = _least_pure_column(known)
    cells, logits = known.cells, known.logits[column]
    ordered = logits[np.lexsort((logits, cells.ids))]
    places = cells.starts[:-1, None] + np.outer(cells.sizes - 1, [0.25, 0.5, 0.75])
    quartiles = np.interp(places, np.arange(len(ordered)), ordered)
    states, classes = known.states[cells.first_rows], known.labels[cells.first_rows]
    by_median = np.argsort(quartiles[:, 1], kind="stable")
    by_median = by_median[cells.sizes[by_median] >= _FEWEST_ROWS_SHOWN]
    spreads = [
        ScoreSpread(
            state=name,
            label=int(classes[cell]),
            n_rows=int(cells.sizes[cell]),
            low=float(quartiles[cell, 0]),
            median=float(quartiles[cell, 1]),
            high=float(quartiles[cell, 2]),
        )
        for state, name in enumerate(known.state_names)
        for cell in _extremes(by_median[states[by_median] == state].tolist())
    ]
    order = np.argsort(known.logits[column], kind="stable")
    ranked, is_present = rows[known.rows[order]], known.is_present[column, order]
    return ScoreProfile(
        concept=known.concept.name,
        column=known.column_names[column],
        states=known.state_names,
        spreads=spreads,
        too_high=examples_at(data, ranked[~is_present][::-1][:_EXAMPLES], labels),
        too_low=examples_at(data, ranked[is_present][:_EXAMPLES], labels),
    )


def _extremes(ordered: list[int]) -> list[int]:
    half = _MOST_CLASSES_SHOWN // 2
    return ordered if len(ordered) <= _MOST_CLASSES_SHOWN else ordered[:half] + ordered[-half:]


def _least_pure_column(known: KnownConcept) -> int:
    sums = known.cells.sums(known.residuals)
    return int(np.argmax((sums**2 / known.cells.sizes).sum(axis=1)))
