"""q(label | true concepts): what a probe has to beat.

Under `exact` the constants here decide only power. Under `model_based` a poor baseline also
endangers validity, since a score that knows the concepts better than it does seems to leak.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from conceptleak.data.types import Bools, Floats, Ints
from conceptleak.leakage.budget import is_very_large, screens_pairs
from conceptleak.leakage.sample import Sample
from conceptleak.stats.interactions import products, screen_interactions
from conceptleak.stats.residuals import INTERACTION_SCALE, Regressors
from conceptleak.stats.softmax import TOLERANCE_NATS, fit_softmax, softmax

_INTERCEPT_VARIANCE = 10.0
# Very large fits end once a step promises less than this for each row.
_ROUGH_NATS = 1e-3
# Dirichlet concentrations: the rows that the regression is worth beside a stratum's class counts.
_CONCENTRATIONS = np.append(np.geomspace(0.01, 1000.0, 11), 1e9)


@dataclass(frozen=True, eq=False)
class Terms:
    """A regression's (terms, strata) inputs: those that all folds share, and one fold's pairs."""

    shared: Floats
    pairs: Floats

    def __len__(self) -> int:
        return len(self.shared) + len(self.pairs)

    def at(self, strata: Ints, chosen: Bools) -> list[Floats]:
        parts = zip((self.shared, self.pairs), np.split(chosen, [len(self.shared)]), strict=True)
        return [terms[own].take(strata, axis=1) for terms, own in parts]


@dataclass(frozen=True, eq=False)
class Baseline:
    """A ridge multinomial regression, corrected by each stratum's own counts where that helps.

    Attributes:
        probabilities: (classes, rows). A training unit's own label is left out of the counts.
    """

    terms: Terms
    probabilities: Floats


def fit_baseline(sample: Sample, regressors: Regressors, rows: Ints) -> Baseline:
    """Learn from the labels of `rows`, and predict for every row."""
    strata, n_classes = sample.strata, sample.n_classes
    units = np.intersect1d(rows, sample.units)

    def count(chosen: Ints) -> Floats:
        cells = sample.labels[chosen] * len(strata) + strata.ids[chosen]
        counts = np.bincount(cells, minlength=n_classes * len(strata))
        return counts.reshape(n_classes, -1).astype(np.float32)

    # A group's rows repeat each other, so together they count as one.
    counts, unit_counts = count(rows) * (len(units) / len(rows)), count(units)
    regression = _Regression(counts, _ROUGH_NATS if is_very_large(sample) else TOLERANCE_NATS)
    regression.add(shared := regressors.by_stratum)
    fitted = regression.fit()
    factors = shared[1 : 1 + regressors.n_factors]
    screened = _screen_pairs(factors, unit_counts, fitted) if screens_pairs(sample) else []
    pairs = [pair for pair in screened if pair not in regressors.interactions]
    regression.add(own := INTERACTION_SCALE * products(factors, pairs))
    regression.tune()
    fitted = regression.fit()

    concentration = _choose_concentration(unit_counts, fitted)
    pooled = (unit_counts + concentration * fitted).take(strata.ids, axis=1)
    # Subtracting the unit's own 1 would round away a small fitted probability.
    cells = (sample.labels[units], strata.ids[units])
    pooled[sample.labels[units], units] = unit_counts[cells] - 1 + concentration * fitted[cells]
    return Baseline(Terms(shared, own), pooled / pooled.sum(axis=0))


class _Regression:
    """Fits on strata in place of rows, and keeps its weights as terms are added."""

    def __init__(self, counts: Floats, tolerance: float) -> None:
        self._tolerance = tolerance
        self._seen = np.flatnonzero(counts.any(axis=0))
        self._counts = counts.take(self._seen, axis=1)
        self._totals = self._counts.sum(axis=0)
        self._variance = 1.0
        self.terms: Floats = np.empty((0, counts.shape[1]), dtype=np.float32)
        self._weights: Floats = np.empty((0, len(counts)), dtype=np.float32)

    def add(self, terms: Floats) -> None:
        self.terms = np.vstack([self.terms, terms])
        self._weights = np.pad(self._weights, ((0, len(terms)), (0, 0)))

    def fit(self) -> Floats:
        """Probabilities, (classes, strata)."""
        terms = self.terms.take(self._seen, axis=1)
        variances = np.full(self._weights.shape, self._variance)
        variances[0] = _INTERCEPT_VARIANCE
        shares = (self._counts.sum(axis=1, keepdims=True) + 0.5) / self._totals.sum()
        offset = np.log(shares) + np.zeros_like(self._counts)
        self._weights = fit_softmax(
            terms,
            terms @ self._counts.T,
            offset,
            variances,
            totals=self._totals,
            start=self._weights,
            tolerance=self._tolerance,
        )
        self._fitted = softmax(np.log(shares) + self._weights.T @ self.terms)
        return self._fitted

    def tune(self) -> None:
        """Set the ridge by one step of MacKay's evidence rule, with a diagonal Hessian H.

        The prior variance v becomes Σ w² ÷ Σ vH / (1 + vH) (Bayesian Interpolation, 1992).
        """
        fitted = self._fitted.take(self._seen, axis=1)
        spread = fitted * (1 - fitted) * self._totals
        information = np.square(self.terms[1:].take(self._seen, axis=1)) @ spread.T
        determined = information * self._variance / (1 + information * self._variance)
        determined[~self._weights[1:].any(axis=1)] = 0.0
        n_classes = len(fitted)
        n_effective = float(determined.sum()) * (n_classes - 1) / n_classes
        estimate = (float(np.square(self._weights[1:]).sum()) + 1.0) / (n_effective + 1.0)
        self._variance = float(np.clip(estimate, 0.01, 30.0))


def _screen_pairs(centred: Floats, counts: Floats, fitted: Floats) -> list[tuple[int, ...]]:
    seen = np.flatnonzero(counts.any(axis=0))
    counts, fitted = counts.take(seen, axis=1), fitted.take(seen, axis=1)
    totals = counts.sum(axis=0)
    observed = counts * (1 - fitted) ** 2 + (totals - counts) * fitted**2
    variances = (observed + totals * fitted * (1 - fitted)) / 2
    return screen_interactions(centred.take(seen, axis=1), counts - totals * fitted, variances, 2)


def _choose_concentration(counts: Floats, fitted: Floats) -> float:
    """By leave-one-out likelihood: among equals, the most trust in the regression."""
    classes, strata = np.nonzero(counts)
    observed, totals = counts[classes, strata], counts.sum(axis=0)[strata]
    candidates = _CONCENTRATIONS[::-1, None]
    left_out = (observed - 1 + candidates * fitted[classes, strata]) / (totals - 1 + candidates)
    return float(candidates[np.argmax(np.round(np.log(left_out) @ observed, 6)), 0])
