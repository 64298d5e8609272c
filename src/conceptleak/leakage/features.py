"""What probes and tests see of the scores. No label is used, so shuffling labels stays exact."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property

import numpy as np
from scipy.special import ndtri

from conceptleak.data.types import Array, Bools, Floats, Ints
from conceptleak.leakage.budget import is_very_large
from conceptleak.leakage.sample import Sample
from conceptleak.stats.metrics import mid_ranks
from conceptleak.stats.residuals import Regressors, root_mean_square, standardise

NOBODY = -1
# Validity under `model_based`: see `Features.refitted_on`.
_ROWS_PER_REGRESSOR = 12
# Limits on the number of columns, to save time. These and the constants below decide only power.
MOST_FOR_PRODUCTS = 24
_MOST_CURVED_EXTRAS = 32
_MOST_FOR_REGRESSORS = 256
_FEWEST_IN_EMBEDDING = 8
# A feature is dropped if less than this share of its spread is new.
_LEAST_NEW_SHARE = 0.1
_PRECISION_RIDGE = 0.02
# A unique part that correlates this well with its score, chance allowed for, only repeats it.
_MOST_CORRELATION = 0.9


class Block(IntEnum):
    """Kinds of feature, with r a score's residual on the true concepts c."""

    LINEAR = 0  # r
    UNIQUE = 1  # what the other residuals do not explain of r
    OWN_STATE = 2  # r × its own concept
    SQUARE = 3  # r²
    CURVE = 4  # bounded functions of r, for long tails, and the score as a probability
    OTHER_STATE = 5  # r × another concept
    PRODUCT = 6  # r × another residual


@dataclass(frozen=True, eq=False)
class Features:
    """Standardised float32 (features, rows), each with the true concepts taken out.

    Attributes:
        carriers: (features, 2): the carrier that a feature is made from, twice, or the two of a
            product. A feature that mixes them all belongs to NOBODY.
    """

    values: Floats
    blocks: Ints
    carriers: Ints
    regressors: Regressors

    @property
    def linear(self) -> Floats:
        return self.values.compress(self.blocks == Block.LINEAR, axis=0)

    @property
    def residuals(self) -> Floats:
        """The linear features and their unique parts, from which a network makes its own."""
        return self.values[self.blocks <= Block.UNIQUE]

    def refitted_on(self, rows: Ints) -> Features:
        """With the concepts taken out by a regression on `rows` alone.

        Residuals of one fit to all rows depend on each other. Where rows are few for the
        regressors, that lets a probe read a held-out label from the baseline of the other rows.
        """
        basis = self.regressors.basis
        if len(rows) >= _ROWS_PER_REGRESSOR * len(self.regressors.centred):
            return self
        slopes = np.linalg.lstsq(basis[:, rows].T, self.values[:, rows].T, rcond=1e-3)[0]
        return replace(self, values=self.values - slopes.T @ basis)

    def select(self, chosen: Bools) -> Features:
        return Features(
            self.values[chosen], self.blocks[chosen], self.carriers[chosen], self.regressors
        )

    def of_carriers(self, marked: Bools) -> Features:
        """Those that are made of the marked carriers alone."""
        by_feature = np.append(marked, marked.all())[self.carriers]
        return self.select(np.asarray(by_feature.all(axis=1)))

    def by_carrier(self, statistics: Floats, n_carriers: int) -> Floats:
        """The largest of `statistics` among the features that each carrier has a part in."""
        largest = np.full(n_carriers + 1, -np.inf)
        np.maximum.at(largest, self.carriers, statistics[:, None])
        return largest[:NOBODY]

    @cached_property
    def wide_carriers(self) -> dict[int, Ints]:
        """The linear features of each carrier that has several."""
        linear = np.flatnonzero(self.blocks == Block.LINEAR)
        owners = self.carriers[linear, 0]
        wide = np.flatnonzero(np.bincount(owners) > 1)
        return {int(carrier): linear[owners == carrier] for carrier in wide}

    @cached_property
    def pools(self) -> list[tuple[Ints, float]]:
        """Sets of features over which a leak may be thinly spread, and how far each repeats itself.

        Correlation inflates the variance of a sum of chi-squares by that second figure.
        """
        blocks = [np.flatnonzero(self.blocks == block) for block in np.unique(self.blocks)]
        embeddings = [
            pool for pool in self.wide_carriers.values() if len(pool) >= _FEWEST_IN_EMBEDDING
        ]
        return [(pool, redundancy(self.values[pool])) for pool in [*embeddings, *blocks]]


def fit_regressors(sample: Sample, rng: np.random.Generator) -> Regressors:
    values = sample.values[: max(sample.n_scores, _MOST_FOR_REGRESSORS)]
    regressors = Regressors.fit(
        values, sample.concepts, sample.strata, sample.units, sample.n_curves
    )
    # A shuffle within strata is exact whatever is left in the scores.
    if sample.is_exact or is_very_large(sample):
        return regressors
    return regressors.with_learned_terms(values, sample.concepts[:, : sample.n_scores], rng)


def build_features(sample: Sample, regressors: Regressors, *, curves: bool = True) -> Features:
    """`curves=False` leaves out what zeros and ones have no use for."""
    linear = standardise(regressors.residuals(soft_clipped(regressors.residuals(sample.values))))
    for carrier in np.unique(sample.carriers[sample.n_scores :]):
        columns = sample.carriers == carrier
        if columns.sum() >= _FEWEST_IN_EMBEDDING and redundancy(linear[columns]) > 1.5:
            linear[columns] = _whitened(linear[columns])
    parts = [(Block.LINEAR, linear, np.stack([sample.carriers] * 2, axis=1))]
    parts += _derived(sample, regressors, linear, curves)
    values = np.vstack([values for _, values, _ in parts])
    blocks = np.concatenate([np.full(len(values), block) for block, values, _ in parts])
    carriers = np.vstack([carriers for _, _, carriers in parts])
    del parts, linear  # `select` makes a third copy otherwise
    return Features(values, blocks, carriers, regressors).select(np.asarray(values.any(axis=1)))


def _derived(
    sample: Sample, regressors: Regressors, linear: Floats, curves: bool
) -> Iterator[tuple[Block, Floats, Ints]]:
    k = sample.n_scores
    width = len(linear) if len(linear) - k <= _MOST_CURVED_EXTRAS else k
    r, owners = linear[:width], np.stack([sample.carriers[:width]] * 2, axis=1)
    truth = np.array(sample.concepts[:, :k].T, dtype=np.float32, order="C")
    truth -= truth.mean(axis=1, keepdims=True)
    earlier = [r]

    def new_part(raw: Floats) -> Floats:
        """`raw`, less what the concepts and the same column's earlier features explain."""
        values = regressors.residuals(raw)
        for other in earlier:
            paired = other[: len(values)]
            values -= (np.einsum("ij,ij->i", values, paired) / len(sample))[:, None] * paired
        values[root_mean_square(values) < _LEAST_NEW_SHARE * raw.std(axis=1)] = 0.0
        return standardise(values)

    unique = _unique_parts(r)
    yield Block.UNIQUE, unique, np.full((len(unique), 2), NOBODY)
    if is_very_large(sample):
        return
    yield Block.OWN_STATE, new_part(r[:k] * truth), owners[:k]
    if curves:
        earlier.append(new_part(_normal_scores(sample.values[:width], sample.concepts[:, :k])))
        yield Block.CURVE, earlier[-1], owners
        earlier.append(new_part(r * r))
        yield Block.SQUARE, earlier[-1], owners
        bounded = np.tanh(0.8 * r)
        squared = bounded * bounded
        for curve in (bounded, squared, squared * bounded, squared * squared):
            earlier.append(new_part(curve))
            yield Block.CURVE, earlier[-1], owners
        yield Block.CURVE, new_part(np.tanh(sample.values[:k] / 2)), owners[:k]

    free = _without_last_levels(sample.carriers[:width], k)
    if len(free) > MOST_FOR_PRODUCTS:
        free = free[free < k]
    if len(free) <= MOST_FOR_PRODUCTS:
        first, second = (grid.ravel() for grid in np.meshgrid(free, free, indexing="ij"))
        pairs = (first != second) & (second < k)
        crossed = regressors.residuals(r[first[pairs]] * truth[second[pairs]])
        yield Block.OTHER_STATE, standardise(crossed), owners[first[pairs]]
        first, second = first[first < second], second[first < second]
        both = np.stack([owners[first, 0], owners[second, 0]], axis=1)
        yield Block.PRODUCT, standardise(regressors.residuals(r[first] * r[second])), both


def soft_clipped(residuals: Floats) -> Floats:
    """Standardise, and pull in values past three deviations, so that no few rows rule a fit."""
    for _ in range(3):
        residuals = standardise(residuals)
        inner = np.clip(residuals, -3.0, 3.0)
        residuals = inner + np.arcsinh(residuals - inner)
    return residuals


def _normal_scores(values: Floats, concepts: Array) -> Floats:
    """Ranks, spread as a normal is: for a yes-or-no concept, among the rows with the same state.

    No increasing function of a score changes them, so a skewed scale hides nothing.
    """
    normal = np.empty_like(values)
    for column, scores in enumerate(values):
        states = concepts[:, column] if column < concepts.shape[1] else np.zeros(len(scores))
        for rows in (states != 1, states == 1):
            normal[column, rows] = ndtri(mid_ranks(scores[rows]) / max(1, rows.sum()))
    return normal


def _unique_parts(residuals: Floats) -> Floats:
    """Where errors are shared among concepts, a leak shows best once they are taken out.

    Row j of R⁻¹r, for correlations R, is in proportion to r_j's residual on the other rows.
    """
    n_columns, n_rows = residuals.shape
    if n_columns >= n_rows:
        return residuals[:0]
    correlations = (residuals @ residuals.T).astype(np.float64) / n_rows
    precision = np.linalg.inv(
        correlations + (_PRECISION_RIDGE + n_columns / n_rows) * np.eye(n_columns)
    )
    unique = standardise(precision.astype(np.float32) @ residuals)
    correlation = np.einsum("ij,ij->i", unique, residuals) / n_rows
    is_new: Bools = correlation < _MOST_CORRELATION * np.sqrt(max(0.0, 1 - n_columns / n_rows))
    return unique[is_new]


def _without_last_levels(carriers: Ints, n_scores: int) -> Ints:
    """The columns, less one of each categorical concept, which its others determine."""
    last = n_scores - 1 - np.unique(carriers[:n_scores][::-1], return_index=True)[1]
    categorical = np.bincount(carriers[:n_scores])[carriers[last]] > 1
    return np.setdiff1d(np.arange(len(carriers)), last[categorical])


def _whitened(values: Floats) -> Floats:
    """Standardised principal components, of which the few strong ones can stand out alone."""
    eigenvalues, directions = np.linalg.eigh((values @ values.T).astype(np.float64))
    directions[:, eigenvalues < 1e-5 * eigenvalues[-1]] = 0.0
    directions[:, : max(0, len(values) - values.shape[1] // 3)] = 0.0
    return standardise(directions.T[::-1].astype(np.float32) @ values)


def redundancy(values: Floats) -> float:
    """How many times over a typical feature is present, for correlations R: tr(R²) ÷ features.

    A sum of chi-squares has that multiple of the variance that it has for independent features.
    """
    unit = standardise(values[:, :: -(-values.shape[1] // 2000)])
    n_features, n_rows = unit.shape
    squares = float(np.square(unit @ unit.T / n_rows).sum())
    return max(1.0, squares / n_features - n_features / n_rows)
