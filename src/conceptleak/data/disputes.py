"""Which annotations are disputed, by the score or by another annotator, and a second look at them.

Nothing here reads a label. Choosing rows by scores and annotations alone cannot create a leak.
"""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import pdtrc

from conceptleak.data.annotators import majority
from conceptleak.data.arrays import known_extent
from conceptleak.data.errors import InputError
from conceptleak.data.scales import binarize, cutoffs_of, standardised
from conceptleak.data.schema import ConceptSchema
from conceptleak.data.truth import compact, read_second_look
from conceptleak.data.truth_table import Layout
from conceptleak.data.types import Array, Bools, Floats, Ints

if TYPE_CHECKING:
    from conceptleak.data.concept_data import ConceptData

# These decide only when a score is taken to be on another scale than its annotations.
_ROWS_TO_LEARN_CUTS = 5000
_CLEAR_ERRORS = 3.0
_NEARLY_AS_GOOD = 0.75
# These two decide validity: when a second look shows mistakes of its own, and the share of the
# annotations that it confirms against the score which may then be wrong all the same.
_FALLIBLE_LEVEL = 0.01
_MOST_WRONGLY_CONFIRMED = 0.05
# These two decide when a sheet is refused: it differs nearly as often as chance, which is enough.
_MOST_OF_CHANCE, _FEWEST_DIFFERENCES = 0.8, 30


def disputed_cells(data: ConceptData) -> Bools:
    """(rows, columns): where the thresholded score and the annotation differ, or annotators do.

    The columns of one concept are disputed together. Exact truth, measurements, unknown cells and
    those that a second look settled never are.
    """
    if data.concepts is None or data.exact_truth:
        return np.zeros(data.scores.shape, dtype=np.bool_)
    disputed = _differing(predicted_truth(data), data.concepts, data.schema)
    for reading in () if data.readings is None else data.readings:
        disputed |= _differing(reading, data.concepts, data.schema)
    return disputed if data.rechecked is None else disputed & ~data.rechecked


def predicted_truth(data: ConceptData) -> Array:
    """Each score as an annotator would write it: 0 or 1, or the nearest grade."""
    assert data.concepts is not None
    predicted = binarize(data.scores, data.scale, data.schema)
    if data.schema.columns_of_kind("ordinal"):
        predicted = predicted.astype(data.concepts.dtype)
    rows = np.flatnonzero(known_extent(data.concepts)[0])
    rows = rows[:: max(1, len(rows) // _ROWS_TO_LEARN_CUTS)]
    scores, truth = data.scores[rows].T, data.concepts[rows].T
    cutoffs = cutoffs_of(data.scale, data.schema)
    for column in data.schema.columns_of_kind("binary", "ordinal"):
        is_binary = data.schema.concepts[data.schema.concept_of_column[column]].is_binary
        if is_binary and data.cutoff_rule == "stated":
            continue
        if is_binary:
            grades, usual = np.arange(2), cutoffs[[column]]
        else:
            grades = np.unique(data.concepts[:, column][~np.isnan(data.concepts[:, column])])
            usual = (grades[1:] + grades[:-1]) / 2
        known = ~np.isnan(truth[column])
        states = np.searchsorted(grades, truth[column, known])
        cuts = _cuts(scores[column, known], states, usual)
        if len(grades) and (cuts is not usual or not is_binary):
            predicted[:, column] = grades[np.searchsorted(cuts, data.scores[:, column])]
    return predicted


def _cuts(scores: Floats, states: Array, usual: Floats) -> Floats:
    """The `usual` cuts between states or, for a score on another scale, those that fit best.

    A cut that misses most of a state would leave that state's wrong annotations undisputed. The fit
    is a correlation, which wrong annotations lower by one factor at every cut. Plain agreement
    would be best served by never predicting a rare state that annotators often get wrong.
    """
    wrong = np.searchsorted(usual, scores) != states
    if not (2 * np.bincount(states, wrong) > np.bincount(states)).any():
        return usual
    order, n_rows = np.argsort(scores, kind="stable"), len(scores)
    ranked, n_below = scores[order], np.arange(n_rows + 1)
    is_above = standardised(1.0 * (states[order, None] > np.arange(len(usual))))
    # (cuts, 1 + rows): the correlation if so many of the lowest scores lie below the cut.
    fits = -np.cumsum(np.pad(is_above.T, ((0, 0), (1, 0))), axis=1, dtype=np.float64)
    fits /= np.sqrt(np.maximum(n_below * (n_rows - n_below), 1))
    ends = np.flatnonzero(np.append(ranked[1:] > ranked[:-1], True))
    best = fits[:, ends + 1].max(axis=1).mean()
    as_usual = fits[np.arange(len(usual)), np.searchsorted(ranked, usual, side="right")].mean()
    if as_usual >= min(_NEARLY_AS_GOOD * best, best - _CLEAR_ERRORS / np.sqrt(n_rows)):
        return usual
    if best < _CLEAR_ERRORS / np.sqrt(n_rows):
        return usual  # No cut mends a score that does not rise with its concept.
    return np.sort(ranked[ends[fits[:, ends + 1].argmax(axis=1)]])


def _differing(first: Array, second: Array, schema: ConceptSchema) -> Bools:
    """The concepts in which two (rows, columns) tables are both known, and differ."""
    differs: Bools = (first < second) | (first > second)
    differs[:, schema.columns_of_kind("continuous")] = False
    for concept in schema.categorical:
        columns = list(concept.columns)
        differs[:, columns] = differs[:, columns].any(axis=1, keepdims=True)
    return differs


def with_second_look(data: ConceptData, sheet: Any, layout: Layout) -> ConceptData:
    """What `sheet` holds replaces the annotations, and settles their disputes.

    A sheet hides which cells are disputed, so the others test it. If it overturns more of them than
    could be wrong twice, it errs too, and taking it at its word would bring the false leak back.
    It then settles only disputed cells: those where it sides with the score, and those where it
    sides with the annotation if few of these can be the same mistake again.
    """
    if data.concepts is None or data.exact_truth:
        state = "none" if data.concepts is None else "exact ones, which nothing disputes"
        raise InputError(
            f"A second look needs annotated concepts, and these rows have {state}.\n"
            "Pass the table as the true concepts (--truth), or leave it out."
        )
    second = read_second_look(sheet, layout, data.schema, data.concepts)
    disputed, taken = disputed_cells(data), ~np.isnan(second)
    again = taken & ~np.isnan(data.concepts)
    changed = _differing(second, data.concepts, data.schema)
    against_score = _differing(second, predicted_truth(data), data.schema)
    discrete = [c.columns[0] for c in data.schema.concepts if c.kind != "continuous"]
    _check_same_rows(np.where(disputed, np.nan, second), data.concepts, data.schema)

    def count(cells: Bools) -> Array:
        return np.asarray((cells & again)[:, discrete].sum(axis=0))

    n_controls, n_overturned = count(~disputed), count(~disputed & changed).sum()
    expected = float(n_controls @ _wrong_twice(disputed, data.concepts)[discrete])
    if n_overturned and pdtrc(n_overturned - 1, expected) < _FALLIBLE_LEVEL:
        error = (n_overturned - expected) / n_controls.sum()
        n_mended, n_confirmed = count(disputed & changed).sum(), count(disputed & ~changed).sum()
        is_trusted = n_mended * error <= _MOST_WRONGLY_CONFIRMED * n_confirmed * (1 - error)
        taken &= ~again | (disputed & (~against_score | (~changed & is_trusted)))
    settled = again & (taken | ~disputed)
    if data.rechecked is not None:
        settled |= data.rechecked
    readings = data.concepts[None].astype(second.dtype) if data.readings is None else data.readings
    truth = compact(np.where(taken, second, data.concepts), data.schema)
    return replace(data, concepts=truth, readings=readings, rechecked=settled)


def _check_same_rows(second: Floats, first: Array, schema: ConceptSchema) -> None:
    """Row numbers match any file. Answers about other rows agree no more than shuffled ones."""
    rows = known_extent(second)[0]
    second, first = second[rows], first[rows]
    discrete = [concept.columns[0] for concept in schema.concepts]
    shuffled = np.random.default_rng(0).permutation(second)
    found, by_chance = (
        _differing(answers, first, schema)[:, discrete].sum() for answers in (second, shuffled)
    )
    if by_chance >= _FEWEST_DIFFERENCES and found > _MOST_OF_CHANCE * by_chance:
        raise InputError(
            f"The second look (--rechecked) overturns {found:,} annotations that nobody disputed, "
            f"and answers about other rows would overturn {by_chance:,}.\nCheck that the sheet was "
            "written for these rows, and that its ids and its columns have not been moved."
        )


def _wrong_twice(disputed: Bools, truth: Array) -> Floats:
    """For each column, the most of its undisputed cells in which score and annotator both err.

    If they err independently, at rates e and s, they differ in a share d = e + s − 2es, and both
    err in es. That is largest where e = s.
    """
    share = np.minimum(disputed.sum(axis=0) / np.maximum((~np.isnan(truth)).sum(axis=0), 1), 0.5)
    return np.asarray(((1 - np.sqrt(1 - 2 * share)) / 2) ** 2 / (1 - share))


def first_look(data: ConceptData) -> ConceptData:
    """The data as it was annotated before any second look."""
    if data.rechecked is None or data.readings is None or data.concepts is None:
        return data
    truth = compact(
        np.where(data.rechecked, majority(data.readings, data.schema), data.concepts), data.schema
    )
    return replace(data, concepts=truth, rechecked=None)


def rechecked_sample(data: ConceptData, rng: np.random.Generator) -> Ints | None:
    """A random sample of all rows in which every dispute had a second look, if only some had one.

    It holds the disputed rows that were looked at, and the same share of the undisputed rows.
    """
    if data.rechecked is None:
        return None
    was_disputed = disputed_cells(first_look(data)).any(axis=1)
    is_kept = np.asarray(was_disputed & data.rechecked.any(axis=1))
    share = is_kept.sum() / max(was_disputed.sum(), 1)
    if not 0 < share < 1:
        return None
    others = np.flatnonzero(~was_disputed)
    is_kept[rng.choice(others, round(share * len(others)), replace=False)] = True
    return np.flatnonzero(is_kept)
