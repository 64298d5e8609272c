"""Each feature's score chi-square against the labels, as observed and under no leakage."""

from __future__ import annotations

from typing import Protocol

import numpy as np
from scipy.sparse import csc_array

from conceptleak.data.types import Floats, Ints
from conceptleak.stats.softmax import errors_of
from conceptleak.stats.strata import Strata

# This and the floor below decide only power: a permutation p-value is valid for any statistic.
N_PERMUTATIONS = 399
# Added to each class's variance, in rows of a standardised feature. Without it, a class with one
# or two rows gives such a long tail that nothing else can be seen.
_VARIANCE_FLOOR = 0.5
# Past this many classes, a sign flip visits only the few that `_rounded` leaves each row. That
# adds a little noise, and so costs only power.
_MOST_DENSE_CLASSES = 16
_SHARES = 8
_BATCH_CELLS = 2_000_000
# Past this many classes, a sparse product is quicker than a dense one for each class.
_MOST_CLASSES_BY_PRODUCT = 6


class ScoreTest(Protocol):
    """`observed` and `expected` are chi-squares and their means under the null, one per feature."""

    observed: Floats
    expected: Floats

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        """Chi-squares under the null, (count, features)."""


class PermutationTest:
    """Shuffles labels within strata, which is exact whatever the features are.

    The statistic is Cochran, Mantel and Haenszel's, with a diagonal covariance: the sum over
    classes of freedom × (the centred feature's sum in the class)² ÷ that sum's variance.
    """

    def __init__(self, features: Floats, labels: Ints, strata: Strata) -> None:
        # A stratum with a single class adds the same to every shuffle.
        differs = labels != labels[strata.first_rows][strata.ids]
        rows = np.flatnonzero((np.bincount(strata.ids, differs) > 0)[strata.ids])
        if not len(rows):
            rows = np.zeros(1, dtype=np.intp)
        self._strata = strata = strata.take(rows)
        classes, self._labels = np.unique(labels[rows], return_inverse=True)
        centred = features.take(rows, axis=1)
        centred -= strata.means(centred).take(strata.ids, axis=1)

        shares = strata.class_counts(self._labels, len(classes)) / strata.sizes
        spreads = shares * (1 - shares) * strata.sizes / np.maximum(strata.sizes - 1, 1)
        variances = spreads.astype(np.float32) @ strata.sums(centred**2).T
        weights, self.expected = _weigh(variances, shares, spreads * strata.sizes)
        self._by_row, self._weights = centred.T.copy(), weights
        self.observed = _weighted_class_sums(self._by_row, weights, self._labels[None])[0]

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        # The sums of a batch stay in the processor's cache.
        batches = _batches(count, max(len(self._labels), 8 * self._weights.size))
        shuffles = (self._strata.shuffle(self._labels, size, rng) for size in batches)
        return np.vstack([_weighted_class_sums(self._by_row, self._weights, s) for s in shuffles])


class SignFlipTest:
    """Flips the signs of each row's products of feature and label residual.

    This needs no repeated strata, but trusts that one of the two residuals has mean zero given
    the true concepts (Hemerik, Goeman and Finos).
    """

    def __init__(self, features: Floats, labels: Ints, probabilities: Floats) -> None:
        is_sparse = len(probabilities) > _MOST_DENSE_CLASSES
        errors = errors_of(_rounded(probabilities) if is_sparse else probabilities, labels)
        relevant = np.square(errors).sum(axis=1) > 0.1 * _VARIANCE_FLOOR
        self._errors = errors[relevant]
        squares = np.square(self._errors)
        self._weights, self.expected = _weigh(
            squares @ np.square(features).T, probabilities[relevant], squares
        )
        self._by_row = features.T.copy()
        self._rows = [np.flatnonzero(row) if is_sparse else slice(None) for row in self._errors]
        self.observed = self._chi_squares(np.ones((1, len(labels)), dtype=np.float32))[0]

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        n_rows = len(self._by_row)
        flips = (rng.integers(2, size=(size, n_rows)) for size in _batches(count, n_rows))
        return np.vstack([self._chi_squares(2 * flip.astype(np.float32) - 1) for flip in flips])

    def _chi_squares(self, signs: Floats) -> Floats:
        total = np.zeros((len(signs), self._by_row.shape[1]), dtype=np.float32)
        for errors, rows, weights in zip(self._errors, self._rows, self._weights, strict=True):
            sums = (signs[:, rows] * errors[rows]) @ self._by_row[rows]
            total += weights * np.square(sums, out=sums)
        return total


def _rounded(probabilities: Floats) -> Floats:
    """(classes, rows) probabilities as a few equal shares, so that most of them are 0.

    This is systematic sampling, which keeps their means. The rows' starts are spread evenly by
    the golden ratio.
    """
    starts = np.arange(probabilities.shape[1]) * (np.sqrt(5) - 1) / 2 % 1
    reached = np.floor(_SHARES * np.cumsum(probabilities, axis=0) + starts.astype(np.float32))
    return np.asarray(np.diff(reached, axis=0, prepend=np.float32(0)) / np.float32(_SHARES))


def class_freedom(shares: Floats, emphasis: Floats) -> Floats:
    """The degrees of freedom that each class adds: 1 − its share of the rows where it competes.

    With these weights, the classes' squared z-scores add up to Pearson's chi-square.
    """
    typical = (shares * emphasis).sum(axis=1) / (emphasis.sum(axis=1) + 1e-12)
    return np.asarray(1.0 - typical, dtype=np.float32)


def _weigh(variances: Floats, shares: Floats, emphasis: Floats) -> tuple[Floats, Floats]:
    weights = class_freedom(shares, emphasis)[:, None] / (variances + _VARIANCE_FLOOR)
    return weights, (weights * variances).sum(axis=0)


def batch_sizes(count: int, size: int) -> list[int]:
    """Sizes that add up to `count`: all of them `size`, but for the last."""
    return [min(size, count - start) for start in range(0, count, size)]


def _batches(count: int, n_rows: int) -> list[int]:
    return batch_sizes(count, max(1, _BATCH_CELLS // n_rows))


def _weighted_class_sums(features: Floats, weights: Floats, labelings: Ints) -> Floats:
    """For each labeling and centred (rows, features) column, Σ weight × (its sum in a class)²."""
    (count, n_rows), n_classes = labelings.shape, len(weights)
    if n_classes <= _MOST_CLASSES_BY_PRODUCT:
        sums = np.zeros((count, *weights.shape), dtype=np.float32)
        for label in range(1, n_classes):
            sums[:, label] = (labelings == label).astype(np.float32) @ features
        sums[:, 0] = -sums.sum(axis=1)
    else:
        cells = (labelings.T + n_classes * np.arange(count, dtype=np.int32)).ravel()
        starts = count * np.arange(n_rows + 1, dtype=np.int32)
        ones = np.ones(len(cells), dtype=np.float32)
        members = csc_array((ones, cells, starts), shape=(count * n_classes, n_rows))
        sums = (members @ features).reshape(count, *weights.shape)
    return np.asarray(np.einsum("ikj,ikj,kj->ij", sums, sums, weights))
