"""What is left of labels, predictions and candidates once the true concepts are taken out."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import softmax

from conceptleak.data.types import Array, Floats, Ints
from conceptleak.design import Design
from conceptleak.reliance.outcomes import Outcomes
from conceptleak.stats.influence import Estimate
from conceptleak.stats.strata import Strata

# Centring costs a row for each stratum, in each half. Where that is over this share of the rows,
# a regression takes its place, whose validity rests on its terms.
_MOST_STRATA_PER_ROW = 1 / 3
# A direction with a smaller sum of squares is rounding error, for terms between 0 and 1.
_LEAST_SQUARES = 0.05
_MOST_LEVERAGE = 0.9


def class_probabilities(outcomes: Outcomes) -> Floats:
    """(classes, rows). Bare decisions count as certain."""
    if outcomes.scores:
        return np.asarray(softmax(outcomes.log_probabilities, axis=0))
    return np.eye(len(outcomes.classes or ()))[outcomes.decisions].T


@dataclass(frozen=True, eq=False)
class Residuals:
    """Some rows of a design, less their strata's means and their projection on `basis`.

    Attributes:
        rows: their positions among all the target's rows.
        basis: orthonormal, and centred within strata: (terms, rows).
        labels: the residuals of one-hot labels, (classes, rows); one row for a numeric target.
        predictions: likewise, of the predicted probabilities.
    """

    rows: Ints
    strata: Strata
    groups: Ints
    basis: Floats
    labels: Floats
    predictions: Floats

    @classmethod
    def of(cls, design: Design, kept: Ints, *, by_probe: bool) -> Residuals:
        """`kept` are positions in the design. With `by_probe`, it stands in for the predictions."""
        data, sample = design.data, design.sample
        labels: Floats = np.eye(len(design.target.classes), dtype=np.float32)[design.codes].T
        # From the probabilities of classes to what is compared: those, or a numeric target's mean.
        reading = np.eye(len(labels))
        if data.label_kind == "numeric":
            numbers = np.asarray(data.labels, dtype=np.float64)
            numbers = numbers - numbers.mean()
            reading = (labels @ numbers / np.maximum(labels.sum(axis=1), 1))[None]
            labels = numbers[None]
        if by_probe:
            predictions = reading @ (design.probe_probabilities - design.concept_probabilities)
        elif (outcomes := Outcomes.of(data)).classes is None:
            predictions = (outcomes.decisions - outcomes.decisions.mean())[None]
        else:
            predictions = np.zeros_like(labels)
            present = np.unique(design.codes)
            predictions[present] = class_probabilities(outcomes)[: len(present)]

        strata, terms = sample.strata, labels[:0]
        strata_per_row = 1 - sample.within_degrees / len(sample.units)
        if sample.has_measurements or strata_per_row > _MOST_STRATA_PER_ROW:
            strata, terms = Strata(np.zeros(len(data), dtype=np.intp)), design.fitted.basis
            labels = labels - reading @ design.concept_probabilities
        groups = sample.groups.take(kept).ids
        plain = cls(design.rows[kept], strata.take(kept), groups, *[terms[:0, kept]] * 3)
        plain = replace(
            plain,
            labels=plain.of_values(labels[:, kept]),
            predictions=plain.of_values(predictions[:, kept]),
        )
        return plain.without(terms[:, kept] * len(data) ** 0.5)

    def of_values(self, values: Array) -> Floats:
        centred = values.astype(np.float32) - self.strata.means(values)[:, self.strata.ids]
        return np.asarray(centred - (centred @ self.basis.T) @ self.basis)

    def whitened(self, terms: Floats) -> tuple[Floats, Floats]:
        """An orthonormal basis of the terms' residuals, and the matrix that gives it from them."""
        left = self.of_values(terms)
        squares, directions = np.linalg.eigh((left @ left.T).astype(np.float64))
        kept = squares > max(_LEAST_SQUARES, 1e-5 * squares.max(initial=0))
        mixing = (directions[:, kept] / np.sqrt(squares[kept])).T.astype(np.float32)
        return mixing @ left, mixing

    def without(self, terms: Floats) -> Residuals:
        """The same rows with `terms` taken out too."""
        new = self.whitened(terms)[0]
        return replace(
            self,
            basis=np.vstack([self.basis, new], dtype=np.float32),
            labels=self.labels - (self.labels @ new.T) @ new,
            predictions=self.predictions - (self.predictions @ new.T) @ new,
        )

    @property
    def degrees(self) -> int:
        """Rows less all that was fitted."""
        return max(1, self.strata.within_degrees - len(self.basis))

    @cached_property
    def _inflation(self) -> Floats:
        """A residual is smaller than the error that it stands for (MacKinnon and White's HC2)."""
        together = Strata.from_keys(self.groups * len(self.strata) + self.strata.ids)
        leverage = together.sizes[together.ids] / self.strata.sizes[self.strata.ids]
        leverage += np.bincount(self.groups, np.square(self.basis).sum(axis=0))[self.groups]
        return np.asarray((1 - np.minimum(leverage, _MOST_LEVERAGE)) ** -0.5)

    def mean(self, products: Floats) -> Estimate:
        """The covariance that (classes, rows) products of residuals show, summed over classes."""
        by_row = products.sum(axis=0, dtype=np.float64) / self.degrees
        influence = (by_row - by_row.mean()) * self._inflation
        return Estimate.of_rows(float(by_row.sum()), influence, self.groups)

    @property
    def leak(self) -> Estimate:
        """Σₖ Cov(yₖ, pₖ), given the true concepts."""
        return self.mean(self.labels * self.predictions)

    def through(self, terms: Floats, first: Floats) -> Estimate:
        """The part of the covariance of `first` and the predictions that runs through `terms`."""
        basis = self.whitened(terms)[0]
        own, predicted = ((values @ basis.T) @ basis for values in (first, self.predictions))
        found = self.mean(own * self.predictions + (first - own) * predicted)
        # Any direction catches its share of the rest, by chance.
        rest = self.mean((first - own) * (self.predictions - predicted)).value
        return replace(found, value=found.value - rest * len(basis) / self.degrees)
