"""Which scores may know the label only by knowing the concepts better than the baseline does.

A score that leaks is, to a first approximation, a sum of what the concepts do to it and what the
label does. A score that copies a function of the concepts is not: it still follows them when both
are taken out. The label is taken out because a real leak inherits the label's own structure.

A *signal* is a score, its spread, or its product with its concept or another score: all that
probes read. Its *strength* is the label's chi-square in that sum, less the degrees of freedom.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from scipy.special import chdtri

from conceptleak.data.types import Bools, Floats, Ints
from conceptleak.findings.audit import LEVEL
from conceptleak.leakage.features import MOST_FOR_PRODUCTS, soft_clipped
from conceptleak.leakage.sample import Sample
from conceptleak.stats.curvature import AdditiveModel, Curvature
from conceptleak.stats.interactions import products
from conceptleak.stats.residuals import Regressors, root_mean_square, standardise
from conceptleak.stats.softmax import of_labels, softmax
from conceptleak.stats.strata import Strata

# These four decide validity. A test of curvature has two sides and many terms; one that the
# baseline directs has one of each.
_CURVED_Z = 3.0
_DIRECTED_Z = 2.5
_DIRECTED_Z_TOGETHER = 2.2
# In a weaker signal the tests would often miss a function of the concepts.
_LEAST_STRENGTH_TO_CLEAR = 180.0
# These limit the time. A score that is not tested is never cleared on its own.
_MOST_ROWS = 20_000
_MOST_TESTED_ALONE = 24
_MOST_TESTED_TOGETHER = 128
_MOST_DIRECTIONS = 2
_MOST_CLASS_TERMS = 64


def find_suspects(
    sample: Sample, regressors: Regressors, offset: Floats, rng: np.random.Generator
) -> tuple[Bools, Bools]:
    """Whether each carrier is suspect, and whether it was itself seen to follow the concepts.

    Strong signals are tested alone, and the rest together. Once any test fails, only carriers
    that passed alone are cleared, and only if they pass together too.

    Args:
        offset: the baseline's cross-fitted logits, (classes, rows).
    """
    rows = np.sort(rng.permutation(sample.units)[:_MOST_ROWS])
    tests = _Tests(sample, regressors, offset, rows)
    signals, owners = _signals(sample, rows, tests.on_both)
    strengths = tests.strengths(signals)
    entangled, cleared = np.zeros((2, sample.n_carriers), dtype=np.bool_)
    most = max(1, _MOST_TESTED_ALONE // (1 + sample.n_classes // 250))
    for index in np.argsort(-strengths, kind="stable")[:most]:
        if strengths[index] >= _LEAST_STRENGTH_TO_CLEAR and not entangled[owners[index]].all():
            follows = tests.follow_concepts(signals[[index]], strengths[[index]], _DIRECTED_Z)
            (entangled if follows else cleared)[owners[index]] = True
    cleared &= ~entangled

    def fail_together(carriers: Bools) -> bool:
        chosen = carriers[owners].all(axis=1)
        return tests.follow_concepts(signals[chosen], strengths[chosen], _DIRECTED_Z_TOGETHER)

    # The cleared are tested apart from the rest, or a strong leak would drown the weak signals.
    if fail_together(cleared):
        cleared[:] = False
    elif not (entangled.any() or fail_together(~cleared)):
        return entangled, entangled
    if not entangled.any():  # They fail only together, so name those that the label moves.
        notable = chdtri(max(1, tests.degrees), LEVEL / len(signals)) - tests.degrees
        entangled[owners[strengths >= min(strengths.max(), notable)]] = True
    return ~cleared, entangled & ~cleared


def _signals(sample: Sample, rows: Ints, on_both: AdditiveModel) -> tuple[Floats, Ints]:
    """(signals, rows), with residuals of variance 1, and the two carriers that each is made of."""
    k, values = sample.n_scores, sample.values.take(rows, axis=1)
    values -= values.mean(axis=1, keepdims=True)
    truth = sample.concepts[rows, :k].T.astype(np.float32)
    truth = standardise(truth - truth.mean(axis=1, keepdims=True))
    residuals = on_both.residuals(values)
    noise = soft_clipped(residuals)
    # A score's slope on its own concept would hide those that show where it bends.
    fitted = values - residuals
    fitted[:k] -= (fitted[:k] * truth).mean(axis=1, keepdims=True) * truth
    scales = np.maximum(root_mean_square(residuals), 1e-2 * root_mean_square(values) + 1e-12)
    bounded = np.tanh(noise / 2)
    first, second = np.triu_indices(k if k <= MOST_FOR_PRODUCTS else 0, 1)
    signals = np.vstack(
        [
            fitted / scales[:, None] + noise,
            np.abs(bounded),
            bounded[:k] * truth,
            bounded[first] * bounded[second],
        ]
    )
    signals /= np.maximum(root_mean_square(on_both.residuals(signals)), 1e-2)[:, None]
    singles = np.arange(2 * len(values) + k) % len(values)
    columns = np.stack([np.append(singles, first), np.append(singles, second)], axis=1)
    return signals, sample.carriers[columns]


class _Tests:
    """Tests of whether signals follow the concepts beyond a sum of them and the label."""

    def __init__(self, sample: Sample, regressors: Regressors, offset: Floats, rows: Ints) -> None:
        concepts = regressors.centred.take(rows, axis=1)
        self._classes = classes = Strata.from_keys(sample.labels[rows])
        self.on_both, self._on_concepts = AdditiveModel(concepts, classes), AdditiveModel(concepts)
        self.degrees = max(0, self.on_both.rank - self._on_concepts.rank)
        # The Gram matrix of the one-hot classes' residuals on the concepts, with a ridge.
        shared, sizes = classes.sums(self._on_concepts.basis), classes.sizes
        self._gram = np.diag(sizes + 5.0) - np.outer(sizes, sizes) / len(rows) - shared.T @ shared
        self._curvature = Curvature(self.on_both, concepts[: regressors.n_factors])
        present = sample.labels[rows[classes.first_rows]]
        self._probabilities = softmax(offset.take(rows, axis=1))[present]
        found = np.vstack(
            [products(regressors.centred, regressors.interactions), regressors.learned]
        )[:, rows]
        self._families = [found, self._probabilities[:_MOST_CLASS_TERMS]]
        likelihood = np.log(of_labels(self._probabilities, classes.ids) + np.float32(0.01))
        self._likelihood = likelihood - classes.means(likelihood[None])[0, classes.ids]

    def strengths(self, signals: Floats) -> Floats:
        without, with_label = (
            np.square(root_mean_square(model.residuals(signals)))
            for model in (self._on_concepts, self.on_both)
        )
        n_degrees = signals.shape[1] - self.on_both.rank
        return np.asarray((without - with_label) * n_degrees - self.degrees)

    def follow_concepts(self, signals: Floats, strengths: Floats, directed_z: float) -> bool:
        """Test the signals that the label moves, weighed as a probe would weigh them."""
        most = min(_MOST_TESTED_TOGETHER, 1 + signals.shape[1] // 8)
        kept = np.argsort(-strengths, kind="stable")[:most]
        kept = kept[strengths[kept] > np.sqrt(2 * self.degrees)]
        if not len(kept):
            return False
        signals, strengths = signals[kept], strengths[kept]
        residuals = self.on_both.residuals(signals)
        n_signals, n_rows = signals.shape
        covariance = residuals @ residuals.T / n_rows
        covariance += (0.05 + n_signals / n_rows) * np.eye(n_signals, dtype=np.float32)
        whitening = np.linalg.inv(np.linalg.cholesky(covariance))
        # Each class's effect on each signal, shrunk as James and Stein's is.
        sums = self._classes.sums(self._on_concepts.residuals(signals))
        effects = np.linalg.solve(self._gram, sums.T).T
        effects *= (strengths / (strengths + self.degrees))[:, None]
        effects = (whitening @ effects).astype(np.float32)
        if max(self._directed(whitening @ residuals, effects)) > directed_z:
            return True
        # Fisher's discriminant directions.
        axes = np.linalg.svd(effects @ self._gram @ effects.T, hermitian=True)[0].astype(np.float32)
        return any(
            z_score > _CURVED_Z
            for direction in axes.T[: min(_MOST_DIRECTIONS, self.degrees)] @ whitening @ signals
            for z_score in self._curvature.tests(direction, self._families)
        )

    def _directed(self, residuals: Floats, effects: Floats) -> Iterator[float]:
        """Two z-scores, both above 0 if signals follow what the concepts say of the label.

        Such signals lean towards the classes that the baseline expects. And they follow the label
        more fully where the baseline finds it likely, since elsewhere it is more often noise.
        Each is Σ t ÷ √Σ t² over the rows, where t is the inner product of two residuals (Shah and
        Peters' generalised covariance measure).
        """
        expected = effects @ self._probabilities
        for pattern in (expected, (effects[:, self._classes.ids] - expected) * self._likelihood):
            terms = (residuals * self.on_both.residuals(pattern)).sum(axis=0, dtype=np.float64)
            yield float(terms.sum() / np.sqrt(terms @ terms + 1e-12))
