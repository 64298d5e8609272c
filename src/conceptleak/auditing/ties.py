"""Rows that are tied together, as one patient's are. Taken as independent, they pass for a leak."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from conceptleak.auditing.row_order import comparable_scores, standardised
from conceptleak.data.arrays import encode, find_missing
from conceptleak.data.commands import arguments, suggestion
from conceptleak.data.concept_data import ConceptData
from conceptleak.data.errors import Notice
from conceptleak.data.rows import at_most
from conceptleak.data.types import Array, Bools, Floats, Ints
from conceptleak.design import Design
from conceptleak.stats.strata import Strata

# Scores with fewer distinct values for each row repeat by nature, as hard ones do.
_CONTINUOUS_SHARE = 0.1
# Fewer copies than this share of the rows cannot move a test.
_FEWEST_COPIES = 0.02
# A column with fewer values, or with more rows for each, is a kind such as a ward, and may be what
# leaks. It ties rows all the same if most of their scores' noise is shared. These decide validity.
_FEWEST_VALUES, _MOST_ROWS_EACH, _MOSTLY_SHARED = 20, 20, 0.5
_SCORE_ERRORS, _LABEL_ERRORS = 4.0, 3.0
# These decide only power and time.
_MOST_ROWS, _MOST_COLUMNS = 10_000, 16


def with_copies_grouped(data: ConceptData) -> ConceptData:
    """Rows that repeat another exactly form one group with it, unless there are groups already."""
    if data.groups is not None or data.labels is None:
        return data
    scores = np.ascontiguousarray(data.scores[:, _spread_columns(data)])
    n_distinct = len(np.unique(scores[:, 0]))
    if not _CONTINUOUS_SHARE <= n_distinct / len(data) <= 1 - _FEWEST_COPIES:
        return data
    copies = Strata.from_keys(scores.view(f"V{scores.shape[1] * scores.itemsize}")[:, 0])
    n_copies, originals = len(data) - len(copies), copies.first_rows[copies.ids]
    if n_copies < _FEWEST_COPIES * len(data) or (data.labels != data.labels[originals]).any():
        return data
    message = f"{n_copies:,} rows repeat an earlier one exactly, and were put in one group with it."
    return replace(
        data, groups=copies.ids, notices=(*data.notices, Notice("repeated_rows", message))
    )


def tying_columns(design: Design, metadata: Mapping[str, Array]) -> Iterator[Notice]:
    """Refuse if rows that share an unused column's value share both their label and their noise.

    Rows are compared with their neighbours in the column's order. A measurement that leaks makes
    neighbours alike whether or not their values are equal; an id makes only equal ones alike.
    """
    data = design.data
    if not metadata or data.concepts is None:
        return
    rng = design.rng("ties")
    rows = rng.permutation(at_most(_MOST_ROWS, design.units, rng))
    part, columns = data.take(rows), _spread_columns(data)
    scores, truth = (
        comparable_scores(part)[:, columns],
        standardised(data.concepts[rows][:, columns]),
    )
    noise = standardised(scores - truth * (scores * truth).mean(axis=0))
    shared = {
        name: _shared_noise(values[design.rows[rows]], noise, design.codes[rows])
        for name, values in metadata.items()
    }
    if shared[name := max(shared, key=shared.__getitem__)]:
        yield Notice(
            "tied_rows",
            f"Rows with the same \"{name}\" repeat each other's label and scores, as one patient's "
            "do. Taken as independent, they would pass for a leak.\n"
            f"Add {arguments('--group', name)} (groups=). If they are independent all the same, "
            f"add {arguments('--ignore', name)}, or leave it out of the metadata."
            + suggestion(group=name),
            refuses=True,
        )


def _spread_columns(data: ConceptData) -> Ints:
    return np.unique(np.linspace(0, len(data.names) - 1, _MOST_COLUMNS).astype(np.intp))


def _shared_noise(values: Array, noise: Floats, labels: Ints) -> float:
    """How much more equal neighbours' noise is correlated than unequal ones'; 0 if not clearly."""
    known = np.flatnonzero(~find_missing(values))
    keys = values[known] if values.dtype.kind in "biufM" else encode(values[known])[1]
    n_values = len(np.unique(keys))
    if n_values < _FEWEST_VALUES or len(known) - n_values < _FEWEST_VALUES:
        return 0.0
    order = np.argsort(keys, kind="stable")
    is_equal, first, second = keys[order[1:]] == keys[order[:-1]], order[1:], order[:-1]
    first, second = known[first], known[second]
    if not _excess(labels[first] == labels[second], is_equal, _LABEL_ERRORS):
        return 0.0
    shared = _excess((noise[first] * noise[second]).mean(axis=1), is_equal, _SCORE_ERRORS)
    return shared if len(known) <= _MOST_ROWS_EACH * n_values or shared > _MOSTLY_SHARED else 0.0


def _excess(likeness: Array, is_equal: Bools, n_errors: float) -> float:
    equal, unequal = likeness[is_equal], likeness[~is_equal]
    excess = float(equal.mean() - unequal.mean())
    error = np.sqrt(equal.var() / len(equal) + unequal.var() / len(unequal))
    return excess if excess > n_errors * error else 0.0
