"""What is left of scores once the true concepts have explained all they can. No labels are used.

Under `exact` the constants here decide only power. Under `model_based` they bear on validity:
a function of the concepts that is left in a score can pass for a leak.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from math import comb

import numpy as np

from conceptleak.data.types import Array, Floats, Ints
from conceptleak.stats.interactions import products, screen_interactions
from conceptleak.stats.network import Network, Values
from conceptleak.stats.strata import Strata

# A product of centred concepts has about half the spread of one, and shares their ridge.
INTERACTION_SCALE = 2.0
# Multiplications allowed for screening one order of products, and the rows that make it worthwhile.
_SCREENING_BUDGET = 4e9
_FEWEST_SCREENING_ROWS = 400
# A residual this small beside its column is rounding error, and must not be scaled up.
_ROUNDING = 1e-4
_FEWEST_DEGREES = 30
_FEWEST_STRATA_TO_LEARN = 300
_FOLDS = 5
_MOST_LEARNED = 24
_BETWEEN_STRATA_Z = 2.5


@dataclass(frozen=True, eq=False)
class Regressors:
    """The functions of the true concepts that are taken out of scores.

    Attributes:
        centred: the concept columns that vary, less their means, (columns, rows).
        n_factors: how many of those, from the first, are not mere curves of another.
        interactions: the products of factors that the scores were found to follow.
        learned: further functions of the concepts, (functions, rows), from `with_learned_terms`.
        basis: orthonormal rows that span a constant and all of those.
        units: rows that are independent of each other.
    """

    centred: Floats
    n_factors: int
    interactions: tuple[tuple[int, ...], ...]
    learned: Floats
    basis: Floats
    strata: Strata
    units: Ints

    @classmethod
    def fit(
        cls, values: Floats, concepts: Array, strata: Strata, units: Ints, n_curves: int = 0
    ) -> Regressors:
        """Screen pairs, then triples, of (rows, columns) concepts on (columns, rows) values.

        The last `n_curves` columns are curves of measurements, and enter no product.
        """
        varies = concepts.min(axis=0) != concepts.max(axis=0)
        n_factors = int(varies[: len(varies) - n_curves].sum())
        centred = np.ascontiguousarray(concepts[:, varies].T, dtype=np.float32)
        centred -= centred.mean(axis=1, keepdims=True)
        regressors = cls(centred, n_factors, (), centred[:0], orthonormal(centred), strata, units)
        for order in (2, 3):
            found = regressors._screen(values, order)
            if found:
                pairs = [pair for term in found for pair in combinations(term, 2)]
                terms = tuple(dict.fromkeys([*regressors.interactions, *pairs, *found]))
                basis = orthonormal(np.vstack([centred, products(centred, terms)]))
                regressors = replace(regressors, interactions=terms, basis=basis)
        return regressors

    @property
    def factors(self) -> Floats:
        return self.centred[: self.n_factors]

    @cached_property
    def by_stratum(self) -> Floats:
        """A constant and then every function, (terms, strata), on the scale of one ridge."""
        rows = self.strata.first_rows
        centred, learned = self.centred.take(rows, axis=1), self.learned.take(rows, axis=1)
        further = INTERACTION_SCALE * np.vstack([products(centred, self.interactions), learned])
        return np.vstack([np.ones((1, len(self.strata)), dtype=np.float32), centred, further])

    def _screen(self, values: Floats, order: int) -> list[tuple[int, ...]]:
        cost_per_row = comb(self.n_factors, order) * (len(values) + 20)
        affordable = int(_SCREENING_BUDGET / max(cost_per_row, 1))
        if not cost_per_row or affordable < _FEWEST_SCREENING_ROWS:
            return []
        rows = self.units
        if len(self.strata) > affordable:
            rows = rows[:: -(-len(rows) // affordable)]
        strata = self.strata.take(rows)
        residuals = standardise(self.residuals(values))[:, rows]
        centred = self.factors[:, rows[strata.first_rows]]
        return screen_interactions(
            centred, strata.sums(residuals), strata.sums(residuals**2), order
        )

    def with_learned_terms(
        self, values: Floats, concepts: Array, rng: np.random.Generator
    ) -> Regressors:
        """Add what a network on the concepts can predict of the residuals, if anything.

        Real encoders follow the concepts in ways that no few products describe, and where strata
        seldom repeat, that would pass for a leak. Each stratum is predicted by a network that has
        not seen it, so that no row's own score comes back as a function of its concepts.
        Column j of `concepts` is the truth of row j of `values`.
        """
        if len(self.strata.take(self.units)) < _FEWEST_STRATA_TO_LEARN:
            return self
        inputs = np.ascontiguousarray(2 * self.factors.T)
        residuals, target = self._regression_target(values, concepts)
        folds = (rng.permutation(len(self.strata)) % _FOLDS)[self.strata.ids]
        predicted = np.zeros_like(values)
        for fold in range(_FOLDS):
            is_held = folds[self.units] == fold
            network = Network(inputs.shape[1], len(values), rng)
            network.fit(inputs, target, self.units[~is_held], self.units[is_held], rng)
            predicted[:, folds == fold] = self.residuals(network(inputs))[:, folds == fold]
            judged = self.units[folds[self.units] <= fold]
            covariance = np.einsum("ij,ij->j", predicted, residuals)[judged]
            # A z-test that held-out predictions covary with the residuals. The z asked for grows
            # from 2 with each fold, so that most data stop at the first.
            if covariance.sum() <= (fold + 2) * covariance.std() * np.sqrt(len(judged)):
                return self
        predicted = self.residuals(predicted)
        eigenvalues, directions = np.linalg.eigh(predicted @ predicted.T)
        strongest = directions[:, eigenvalues > 0.01 * eigenvalues[-1]][:, -_MOST_LEARNED:]
        learned = strongest.T @ predicted / np.sqrt(eigenvalues[-1] / predicted.shape[1])
        return replace(
            self,
            learned=learned,
            basis=orthonormal(
                np.vstack([self.centred, products(self.centred, self.interactions), learned])
            ),
        )

    def _regression_target(self, values: Floats, concepts: Array) -> tuple[Floats, Values]:
        """Residuals on a common scale, and the target that a network is trained on.

        The target keeps each score's slopes on the *other* concepts. They point the network to
        the directions along which scores bend, which it seldom finds from residuals alone.
        """
        residuals = self.residuals(values)
        slopes = values - values.mean(axis=1, keepdims=True) - residuals
        truth = standardise((concepts - concepts.mean(axis=0)).T.astype(np.float32))
        scores = slopes[: len(truth)]
        scores -= np.einsum("ij,ij->i", scores, truth)[:, None] / truth.shape[1] * truth
        spreads = np.maximum(root_mean_square(residuals), root_mean_square(slopes) / 2)[:, None]
        scales = residuals.any(axis=1, keepdims=True) / np.maximum(spreads, np.float32(1e-20))
        residuals = np.clip(residuals * scales, -4.0, 4.0)
        return residuals, Values(residuals + slopes * scales)

    def residuals(self, values: Floats) -> Floats:
        """Least-squares residuals of float32 (columns, rows) values."""
        centred = values - values.mean(axis=1, keepdims=True)
        return _drop_rounding(centred - (centred @ self.basis.T) @ self.basis, centred)


def residualise(logits: Floats, concepts: Array) -> Floats:
    """Standardised float32 residuals of `logits` on `concepts`, all three (rows, columns).

    Where strata still differ after the regression, their means go too, as random effects: that of
    n rows is shrunk by between ÷ (between + within / n), for those variances.
    """
    values, strata = np.ascontiguousarray(logits.T, dtype=np.float32), Strata.of(concepts)
    values = Regressors.fit(values, concepts, strata, np.arange(len(concepts))).residuals(values)
    if strata.within_degrees < _FEWEST_DEGREES or len(strata) < 2:
        return standardise(values).T
    means, n_pairs = strata.means(values), float(strata.sizes @ (strata.sizes - 1))
    within = np.square(values - means[:, strata.ids]).sum(axis=1) / strata.within_degrees
    # The mean product of two rows of one stratum estimates the variance between strata.
    between = (
        np.square(means * strata.sizes).sum(axis=1) - np.square(values).sum(axis=1)
    ) / n_pairs
    between[between <= _BETWEEN_STRATA_Z * within * np.sqrt(2 / n_pairs)] = 0.0
    means *= between[:, None] / (between[:, None] + within[:, None] / strata.sizes + 1e-30)
    return standardise(_drop_rounding(values - means[:, strata.ids], values)).T


def standardise(values: Floats) -> Floats:
    """Scale centred (columns, rows) values to unit variance. Columns of zeros stay so."""
    spread = root_mean_square(values)
    return values / np.where(spread > 0, spread, np.float32(1))[:, None]


def root_mean_square(values: Floats) -> Floats:
    return np.asarray(np.sqrt(np.einsum("ij,ij->i", values, values) / values.shape[1]))


def _drop_rounding(residuals: Floats, before: Floats) -> Floats:
    residuals[root_mean_square(residuals) <= _ROUNDING * root_mean_square(before)] = 0.0
    return residuals


def orthonormal(terms: Floats) -> Floats:
    spanning = np.vstack([np.ones((1, terms.shape[1])), terms])
    if len(spanning) > spanning.shape[1]:  # The other Gram matrix is the smaller.
        eigenvalues, directions = np.linalg.eigh(spanning.T @ spanning)
        return np.asarray(directions.T[eigenvalues > 1e-9 * eigenvalues[-1]], dtype=np.float32)
    eigenvalues, directions = np.linalg.eigh(spanning @ spanning.T)
    kept = eigenvalues > 1e-9 * eigenvalues[-1]
    basis: Floats = (directions[:, kept] / np.sqrt(eigenvalues[kept])).T @ spanning
    return basis.astype(np.float32)
