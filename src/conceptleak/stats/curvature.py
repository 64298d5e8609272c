"""Whether a value follows the concepts in a way that an additive model leaves out.

Such a function is far easier to detect than to learn. Arrays are float32 (columns, rows), and
every test gives a z-score: about standard normal where the additive model is right.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from conceptleak.data.types import Floats
from conceptleak.stats.interactions import products
from conceptleak.stats.residuals import orthonormal, root_mean_square, standardise

# These decide which functions can be seen, and so the validity of a `model_based` verdict.
_MOST_FOR_PAIRS = 16
_MOST_FOR_TRIPLES = 8
_MOST_FOR_ALL_PAIRS = 128
_SIGN_FLIPS = 16


@dataclass(frozen=True)
class Excess:
    """The variance that some terms explain, less what chance does, and its standard error."""

    variance: float
    error: float
    degrees: float

    @property
    def z(self) -> float:
        """By Wilson and Hilferty's cube root, for a chi-square with Satterthwaite's degrees."""
        if not self.error:
            return 0.0
        spread = np.sqrt(2 / (9 * self.degrees))
        ratio = 1 + self.variance / self.error * np.sqrt(2 / self.degrees)
        return float((np.cbrt(ratio) - 1) / spread + spread)


class AdditiveModel:
    """Least squares on a constant and on (terms, rows) `design`.

    Attributes:
        spare: 1 less each row's leverage, which is the share of its noise that its residual keeps.
    """

    def __init__(self, design: Floats) -> None:
        self.basis = orthonormal(design)
        self.spare = np.maximum(1 - np.square(self.basis).sum(axis=0), np.float32(0.05))

    def residuals(self, values: Floats) -> Floats:
        residuals = values - (values @ self.basis.T) @ self.basis
        residuals[root_mean_square(residuals) <= 1e-3 * root_mean_square(values)] = 0.0
        return np.asarray(residuals)

    def excess(self, terms: Floats, residual: Floats) -> Excess:
        """Σ over i ≠ j of eᵢ·eⱼ·Kᵢⱼ, for the residual e and the kernel K of the terms' residuals.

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
            return Excess(0.0, 0.0, 1.0)
        total, scale = np.square(terms @ residual, dtype=np.float64).sum(), len(residual) ** 2
        error = float(np.sqrt(2 * squares))
        return Excess(float(total - chance) / scale, error / scale, max(1.0, chance**2 / squares))


class Curvature:
    """Tests of what `model` leaves of a value, against functions of (columns, rows) `concepts`."""

    def __init__(self, model: AdditiveModel, concepts: Floats) -> None:
        self._model = model
        self._concepts = standardise(concepts - concepts.mean(axis=1, keepdims=True))
        eigenvalues, axes = np.linalg.eigh(self._concepts @ self._concepts.T / concepts.shape[1])
        self._precision = (axes / (eigenvalues + 0.05)) @ axes.T

    def tests(
        self, value: Floats, families: Sequence[Floats], rng: np.random.Generator | None
    ) -> Iterator[Excess]:
        """One for each family of terms: those given, and then some that its slopes suggest.

        A rule seldom has an interaction without its main effects, so the slopes say where to look.
        With `rng`, every pair of concepts is tried as well.
        """
        residual = self._model.residuals(value[None])[0]
        for terms in families:
            yield self._model.excess(terms, residual)
        slopes = self._precision @ (self._concepts @ value)
        if slopes.any():
            for terms in self._suggested(slopes):
                yield self._model.excess(terms, residual)
        if rng is not None and len(slopes) > _MOST_FOR_PAIRS:
            yield self._any_pair(residual, slopes, rng)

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

    def _any_pair(self, residual: Floats, slopes: Floats, rng: np.random.Generator) -> Excess:
        """`excess` for every product of two decorrelated concepts Z, without listing them.

        The sums against all products are the entries of Z·diag(e)·Zᵀ. What chance gives is found
        by the wild bootstrap, which flips the residuals' signs.
        """
        n_rows = len(residual)
        steepest = np.argsort(-np.abs(slopes), kind="stable")[:_MOST_FOR_ALL_PAIRS]
        columns = orthonormal(self._concepts[steepest]) * np.float32(np.sqrt(n_rows))
        signs = 2 * rng.integers(2, size=(_SIGN_FLIPS, n_rows)).astype(np.float32) - 1
        flipped = self._model.residuals(signs * (residual / np.sqrt(self._model.spare)))
        observed, *by_chance = (
            float(np.square((columns * row) @ columns.T / n_rows).sum() / 2)
            for row in (residual, *flipped)
        )
        # So few flips may understate the spread, which is at least that of independent products.
        chance = float(np.mean(by_chance))
        error = max(float(np.std(by_chance, ddof=1)), 2 * chance / len(columns))
        return Excess(observed - chance, error, 2 * (chance / error) ** 2 if error else 1.0)
