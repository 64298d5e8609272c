"""One concept's scores on the rows that have its truth."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from conceptleak.data.arrays import encode
from conceptleak.data.concept_data import ConceptData
from conceptleak.data.scales import to_logits
from conceptleak.data.schema import Concept
from conceptleak.data.types import Array, Bools, Floats, Ints
from conceptleak.stats.strata import Strata

# All of these decide validity. A measurement is cut into ranges, and followed by a cubic within
# each: a bend that the cubics miss is credited to the label.
_ROWS_PER_RANGE = 100
_MOST_RANGES = 8
_DEGREE = 3
# With less of its variance within classes, a measurement is the class under another name.
_LEAST_WITHIN_CLASS = 0.01
# Rows beyond one for each cell. With fewer, noise cannot be told from the label.
_FEWEST_SPARE_ROWS = 10
_CLEAR_ERRORS = 2.0


@dataclass(frozen=True, eq=False)
class KnownConcept:
    """Arrays of scores are (columns, rows), with one column unless the concept is categorical.

    Attributes:
        rows: the positions, among all rows, of those that have this concept's truth.
        states: each row's true level, grade, or range of a measurement, as an index into
            `state_names`.
        logits: the scores as logits, or raw scores as they are.
        standardised: those with mean 0 and variance 1 on all the rows that have the truth.
        is_present: what each column should rank first: its level, or a truth above the median.
        measured: the truth itself, if it is a measurement.
        correlation: of the scores with the truth; the mean over a categorical concept's levels.
        is_by_class: a grade or measurement that has one value for each class.
    """

    concept: Concept
    column_names: tuple[str, ...]
    rows: Ints
    labels: Ints
    states: Ints
    state_names: list[str]
    logits: Floats
    standardised: Floats
    is_present: Bools
    measured: Floats | None
    correlation: float
    is_by_class: bool = False

    def take(self, kept: Bools) -> KnownConcept:
        """Some of the rows of a concept that is no measurement."""
        present, states = encode(self.states[kept])
        return replace(
            self,
            rows=self.rows[kept],
            labels=self.labels[kept],
            states=states,
            state_names=[self.state_names[state] for state in present],
            logits=self.logits[:, kept],
            standardised=self.standardised[:, kept],
            is_present=self.is_present[:, kept],
        )

    @property
    def rises(self) -> bool:
        return bool(self.correlation * np.sqrt(len(self.rows)) > _CLEAR_ERRORS)

    @property
    def falls(self) -> bool:
        return bool(self.correlation * np.sqrt(len(self.rows)) < -_CLEAR_ERRORS)

    @property
    def can_tell_noise(self) -> bool:
        n_fitted = len(self.cells) + self.n_slopes * len(self.state_names)
        return len(self.rows) - n_fitted >= _FEWEST_SPARE_ROWS

    @property
    def varies(self) -> bool:
        return bool((self.is_present != self.is_present[:, :1]).any())

    @cached_property
    def strata(self) -> Strata:
        return Strata(self.states)

    @cached_property
    def cells(self) -> Strata:
        """The rows that share a state and a class."""
        return Strata(encode(self.states * (self.labels.max() + 1) + self.labels)[1])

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

    @cached_property
    def state_of_cell(self) -> Ints:
        states = np.empty(len(self.cells), dtype=np.intp)
        states[self.cells.ids] = self.states
        return states

    def between_classes(self, residuals: Floats, cells: Ints | None = None) -> float:
        """The sum of squares between classes within states. `cells` may be shuffled within them."""
        cells, sizes = self.cells.ids if cells is None else cells, self.cells.sizes
        return float(sum((np.bincount(cells, column) ** 2 / sizes).sum() for column in residuals))

    def between_by_chance(self, residuals: Floats) -> float:
        """Its mean under shuffling: (k − 1) / (n − 1) of a state with n rows in k classes."""
        shares = (np.bincount(self.state_of_cell) - 1) / np.maximum(self.strata.sizes - 1, 1)
        return float(np.square(residuals).sum(axis=0) @ shares[self.states])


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
    columns, schema, labels = list(concept.columns), data.schema.only(concept), labels[rows]
    scores, truth = (table[:, columns].take(rows, axis=0) for table in (data.scores, data.concepts))
    logits = np.ascontiguousarray(to_logits(scores, data.scale, schema).T)
    values, truth = standardised_rows(logits), truth.T.astype(np.float64)
    is_present, measured, is_by_class = truth == 1, None, False
    if concept.kind in ("binary", "categorical"):
        present, states = encode(truth.argmax(axis=0) if len(truth) > 1 else is_present[0] * 1)
        names = [concept.levels[level] for level in present]
    else:
        is_present = upper_half(truth[0])[None]
        if is_by_class := (amounts := _by_class(truth[0], labels)) is not None:
            states = _rising_runs(values[0], np.asarray(amounts))
        elif concept.kind == "continuous":
            measured, states = truth[0], _ranges(truth[0])
        else:
            states = encode(truth[0])[1]
        ends = [(truth[0, part].min(), truth[0, part].max()) for part in Strata(states).members()]
        names = [f"{low:.4g}" if low == high else f"{low:.3g} to {high:.3g}" for low, high in ends]
    return KnownConcept(
        concept=concept,
        column_names=schema.names,
        rows=rows,
        labels=labels,
        states=states,
        state_names=names,
        logits=logits,
        standardised=values,
        is_present=is_present,
        measured=measured,
        correlation=float(np.vdot(values, standardised_rows(truth))) / values.size,
        is_by_class=is_by_class,
    )


def standardised_rows(values: Floats) -> Floats:
    """Mean 0 and variance 1, at any scale. A row that is constant becomes zeros."""
    scaled = values / np.maximum(np.abs(values).max(axis=1, keepdims=True), 1e-300)
    centred = scaled - scaled.mean(axis=1, keepdims=True)
    spreads = np.sqrt(np.square(centred).mean(axis=1, keepdims=True))
    return np.asarray(centred / np.where(spreads > 1e-12, spreads, np.inf))


def _by_class(values: Floats, labels: Ints) -> Floats | None:
    """Each row's class's value, if the values hardly vary within a class."""
    sizes = np.bincount(labels)
    means = (np.bincount(labels, values) / np.maximum(sizes, 1))[labels]
    spare = len(values) - np.count_nonzero(sizes)
    within = np.square(values - means).sum()
    if spare < _FEWEST_SPARE_ROWS or within >= _LEAST_WITHIN_CLASS * spare * values.var():
        return None
    return np.asarray((means / values.std()).round(9))


def _rising_runs(scores: Floats, values: Floats) -> Ints:
    """Neighbouring values joined until the mean score rises with them: an isotonic regression.

    Any curve at all would pass through every class, whatever the score follows.
    """
    from scipy.optimize import isotonic_regression

    codes = encode(values)[1]
    sizes = np.bincount(codes)
    blocks = isotonic_regression(np.bincount(codes, scores) / sizes, weights=sizes).blocks
    return np.asarray(np.searchsorted(blocks, codes, side="right") - 1)


def _ranges(values: Floats) -> Ints:
    n_ranges = int(np.clip(len(values) // _ROWS_PER_RANGE, 1, _MOST_RANGES))
    edges = np.quantile(values, np.arange(1, n_ranges) / n_ranges)
    return encode(np.searchsorted(edges, values))[1]
