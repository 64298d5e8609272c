"""Whether a value follows the concepts in a way that an additive model leaves out.

Such a function is far easier to detect than to learn. Arrays are float32 (columns, rows), and
every test gives a z-score: about standard normal where the additive model is right.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np

from conceptleak.data.types import Floats
from conceptleak.stats.interactions import products
from conceptleak.stats.residuals import orthonormal, root_mean_square, standardise
from conceptleak.stats.strata import Strata

# These decide which functions can be seen, and so the validity of a `model_based` verdict.
_MOST_FOR_PAIRS = 16
_MOST_FOR_TRIPLES = 8


class AdditiveModel:
    """Least squares on (terms, rows) `design`, and on a constant for each of `classes`.

    Attributes:
        rank: the degrees of freedom that it spends.
        spare: 1 less each row's leverage, which is the share of its noise that its residual keeps.
    """

    def __init__(self, design: Floats, classes: Strata | None = None) -> None:
        self._classes = classes or Strata(np.zeros(design.shape[1], dtype=np.intp))
        self.basis = self._centred(orthonormal(self._centred(design)))
        self.rank = len(self.basis) - 1 + len(self._classes)
        leverage = np.square(self.basis).sum(axis=0) + 1 / self._classes.sizes[self._classes.ids]
        self.spare = np.maximum(1 - leverage, 0.05).astype(np.float32)

    def _centred(self, values: Floats) -> Floats:
        return np.asarray(values - self._classes.means(values).take(self._classes.ids, axis=1))

    def residuals(self, values: Floats) -> Floats:
        residuals = self._centred(values) - (values @ self.basis.T) @ self.basis
        residuals[root_mean_square(residuals) <= 1e-3 * root_mean_square(values)] = 0.0
        return np.asarray(residuals)

    def excess(self, terms: Floats, residual: Floats) -> float:
        """The z-score of Σ over i ≠ j of eᵢ·eⱼ·Kᵢⱼ, for the kernel K of the terms' residuals.

        Its variance is 2·Σ Kᵢⱼ²·σᵢ²·σⱼ² (Zheng, A Consistent Test of Functional Form). Each σᵢ² is
        taken from eᵢ² and the row's leverage, so noise may depend on the concepts.
        """
        terms = self.residuals(terms)
        variances = np.square(residual) / self.spare
        scaled = terms * np.sqrt(variances)
        diagonal = np.einsum("ij,ij->j", scaled, scaled).astype(np.float64)
        chance = float(diagonal.sum())
        squares = np.square(scaled @ scaled.T, dtype=np.float64).sum() - diagonal @ diagonal
        if not squares > 0:
            return 0.0
        total = np.square(terms @ residual, dtype=np.float64).sum()
        # Wilson and Hilferty's cube root, for a chi-square with Satterthwaite's degrees.
        degrees = max(1.0, chance**2 / squares)
        ratio, spread = (
            1 + (total - chance) / np.sqrt(squares * degrees),
            np.sqrt(2 / (9 * degrees)),
        )
        return float((np.cbrt(ratio) - 1) / spread + spread)


class Curvature:
    """Tests of what `model` leaves of a value, against functions of (columns, rows) `concepts`."""

    def __init__(self, model: AdditiveModel, concepts: Floats) -> None:
        self._model = model
        self._concepts = standardise(concepts - concepts.mean(axis=1, keepdims=True))
        eigenvalues, axes = np.linalg.eigh(self._concepts @ self._concepts.T / concepts.shape[1])
        self._precision = (axes / (eigenvalues + 0.05)) @ axes.T

    def tests(self, value: Floats, families: Sequence[Floats]) -> Iterator[float]:
        """A z-score for each family of terms: those given, and then some that its slopes suggest.

        A rule seldom has an interaction without its main effects, so the slopes say where to look.
        """
        residual = self._model.residuals(value[None])[0]
        for terms in families:
            yield self._model.excess(terms, residual)
        slopes = self._precision @ (self._concepts @ value)
        if slopes.any():
            for terms in self._suggested(slopes):
                yield self._model.excess(terms, residual)

    def _suggested(self, slopes: Floats) -> Iterator[Floats]:
        """Bends of the linear fit (Ramsey's RESET), and products of the steepest concepts."""
        index = standardise((slopes @ self._concepts)[None])[0]
        bounded = np.tanh(index / 2)
        yield np.stack([np.tanh(2 * index), 2 * np.abs(bounded), 6 * bounded**3])
        order = np.argsort(-np.abs(slopes), kind="stable")[:_MOST_FOR_PAIRS]
        weights = np.sqrt(np.abs(slopes[order] / slopes[order[0]]))
        leading = np.clip(self._concepts[order], -3.0, 3.0) * weights[:, None]
        yield products(leading, list(combinations(range(len(leading)), 2)))
        yield products(leading, list(combinations(range(len(leading))[:_MOST_FOR_TRIPLES], 3)))
