"""One concept's scores on the rows that have its truth."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from conceptleak.data.concept_data import ConceptData
from conceptleak.data.scales import to_logits
from conceptleak.data.schema import Concept
from conceptleak.data.types import Array, Bools, Floats, Ints
from conceptleak.stats.strata import Strata

# A measurement is cut into ranges, and followed by a cubic within each. These decide validity:
# a bend that the cubics miss is credited to the label.
_ROWS_PER_RANGE = 100
_MOST_RANGES = 8
_DEGREE = 3


@dataclass(frozen=True, eq=False)
class KnownConcept:
    """Arrays of scores are (columns, rows), with one column unless the concept is categorical.

    Attributes:
        rows: the positions, among all rows, of those that have this concept's truth.
        states: each row's true level, grade, or range of a measurement, as an index into
            `state_names`.
        logits: the scores as logits, or raw scores as they are.
        is_present: what each column should rank first: its level, or a truth above the median.
        measured: the truth itself, if it is a measurement.
    """

    concept: Concept
    column_names: tuple[str, ...]
    rows: Ints
    labels: Ints
    states: Ints
    state_names: list[str]
    logits: Floats
    is_present: Bools
    measured: Floats | None

    @property
    def varies(self) -> bool:
        return bool((self.is_present != self.is_present[:, :1]).any())

    @cached_property
    def strata(self) -> Strata:
        return Strata(self.states)

    @cached_property
    def cells(self) -> Strata:
        """The rows that share a state and a class."""
        return Strata.from_keys(self.states * (self.labels.max() + 1) + self.labels)

    @cached_property
    def standardised(self) -> Floats:
        scaled = self.logits / np.maximum(np.abs(self.logits).max(axis=1, keepdims=True), 1e-300)
        centred = scaled - scaled.mean(axis=1, keepdims=True)
        spreads = centred.std(axis=1, keepdims=True)
        return np.asarray(centred / np.where(spreads > 1e-12, spreads, np.inf))

    @property
    def n_slopes(self) -> int:
        """The weights that a trend fits in each state."""
        return 0 if self.measured is None else _DEGREE

    @cached_property
    def trend(self) -> Floats:
        """What a measurement explains of the standardised scores within each of its ranges."""
        return self.trend_within(self.strata)

    def trend_within(self, parts: Strata) -> Floats:
        """A cubic for each range, with an intercept for each of `parts`, which is left out."""
        trend = np.zeros_like(self.standardised)
        if self.measured is not None:
            for rows in self.strata.members():
                offsets = self.measured[rows] - self.measured[rows].mean()
                powers = np.vander(offsets / (np.abs(offsets).max() or 1.0), _DEGREE + 1)[:, :-1]
                ids = parts.ids[rows]
                means = [np.bincount(ids, power)[ids] / parts.sizes[ids] for power in powers.T]
                powers -= np.transpose(means)
                weights = np.linalg.lstsq(powers, self.standardised[:, rows].T, rcond=None)[0]
                trend[:, rows] = (powers @ weights).T
        return trend

    @cached_property
    def residuals(self) -> Floats:
        """The standardised scores less all that the concept explains."""
        values = self.standardised - self.trend
        means = np.array([np.bincount(self.states, column) for column in values])
        return np.asarray(values - (means / self.strata.sizes)[:, self.states])


def known_rows(truth: Array, concept: Concept) -> Ints:
    """A categorical concept is unknown in all its columns at once."""
    if truth.dtype.kind != "f":
        return np.arange(len(truth))
    return np.flatnonzero(~np.isnan(truth[:, concept.columns[0]]))


def upper_half(values: Floats) -> Bools:
    """The grades or measurements above the median; or at it, if none is above."""
    median = np.median(values)
    return np.asarray(values > median if median < values.max() else values == median)


def known_concept(data: ConceptData, concept: Concept, labels: Ints) -> KnownConcept:
    """`data` must hold this concept's truth on some row. `labels` are class indices."""
    assert data.concepts is not None
    rows = known_rows(data.concepts, concept)
    cells = np.ix_(rows, np.array(concept.columns))
    truth, measured = data.concepts[cells].T, None
    states: Ints
    if len(truth) > 1 or concept.is_binary:
        is_present = truth == 1
        levels = truth.argmax(axis=0) if len(truth) > 1 else is_present[0].astype(np.intp)
        present, states = np.unique(levels, return_inverse=True)
        names = [concept.levels[level] for level in present]
    else:
        values = truth[0].astype(np.float64)
        is_present = upper_half(values)[None]
        if concept.kind == "continuous":
            measured, (states, names) = values, _ranges(values)
        else:
            grades, states = np.unique(values, return_inverse=True)
            names = [f"{grade:.4g}" for grade in grades]
    schema = data.schema.only(concept)
    logits = np.ascontiguousarray(to_logits(data.scores[cells], data.scale, schema).T)
    return KnownConcept(
        concept, schema.names, rows, labels[rows], states, names, logits, is_present, measured
    )


def _ranges(values: Floats) -> tuple[Ints, list[str]]:
    n_ranges = int(np.clip(len(values) // _ROWS_PER_RANGE, 1, _MOST_RANGES))
    edges = np.quantile(values, np.arange(1, n_ranges) / n_ranges)
    states = np.unique(np.searchsorted(edges, values), return_inverse=True)[1]
    members = Strata(states).members()
    return states, [f"{values[rows].min():.3g} to {values[rows].max():.3g}" for rows in members]
