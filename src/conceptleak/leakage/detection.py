"""Whether: one test over every feature at once, and the carriers that stand out in it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import chdtrc, entr, logsumexp

from conceptleak.data.types import Bools, Floats, Ints
from conceptleak.findings.audit import LEVEL, SMALL_BITS
from conceptleak.leakage.features import Block, Features
from conceptleak.leakage.sample import Sample
from conceptleak.stats.parallel import run_tasks
from conceptleak.stats.score_tests import (
    N_PERMUTATIONS,
    PermutationTest,
    ScoreTest,
    SignFlipTest,
    batch_sizes,
)
from conceptleak.stats.softmax import softmax

# These decide only power. They weigh where a leak is expected: most are linear in a score, and a
# real encoder's often change sign with the score's own concept.
_LARGEST_WEIGHTS = {Block.LINEAR: 8, Block.OWN_STATE: 2}
_SUM_WEIGHTS = {Block.LINEAR: 10, Block.UNIQUE: 2, Block.OWN_STATE: 4, Block.CURVE: 1}
_WIDE_CARRIERS_WEIGHT = 8
_SOFTNESS = 0.7
# To flag its carrier, a feature that is not linear must stand out by this many more deviations.
_HANDICAP = 1.0
# Of the label's entropy, the most that counts as a small leak. It decides verdicts.
_SMALL_SHARE = 0.1
# These decide only how finely a small p-value is told.
_PROMISING = 0.12
_EXCEEDANCES_AT_LEVEL = 4
_TASKS = 7


@dataclass(frozen=True, eq=False)
class Evidence:
    """The units, as tests see them. `offset` is set where strata repeat too seldom to shuffle."""

    units: Sample
    features: Features
    offset: Floats | None

    def test(self, rows: Ints) -> ScoreTest:
        values, labels = self.features.values.take(rows, axis=1), self.units.labels[rows]
        if self.offset is None:
            return PermutationTest(values, labels, self.units.strata.take(rows))
        return SignFlipTest(values, labels, softmax(self.offset[:, rows]))


@dataclass(frozen=True, eq=False)
class Detection:
    """`carriers` are flagged with a 5 % chance of any false flag among them all."""

    p_value: float
    carriers: Bools


def detect(
    evidence: Evidence, rng: np.random.Generator, n_jobs: int | None, level: float = LEVEL
) -> Detection:
    """A permutation test of every feature's chi-square at once.

    More permutations are drawn where the p-value must be able to reach a smaller `level`.
    """
    features, n_carriers = evidence.features, evidence.units.n_carriers
    if not len(features.values):
        return Detection(1.0, np.zeros(n_carriers, dtype=np.bool_))
    test = evidence.test(np.arange(len(evidence.units)))

    def draw(count: int) -> list[Floats]:
        sizes = batch_sizes(count, -(-count // _TASKS))
        tasks = [partial(test.draw, *job) for job in zip(sizes, rng.spawn(len(sizes)), strict=True)]
        return run_tasks(tasks, "Permuting", n_jobs)

    # The observed row is scaled along with the others, which keeps them exchangeable.
    chi_squares = np.vstack([test.observed, *draw(N_PERMUTATIONS)], dtype=float)
    p_value, wanted = _p_value(chi_squares, features), int(_EXCEEDANCES_AT_LEVEL / level)
    if p_value <= _PROMISING and wanted > len(chi_squares):
        chi_squares = np.vstack([chi_squares, *draw(wanted - len(chi_squares))])
        p_value = _p_value(chi_squares, features)
    return Detection(p_value, _standing_out(chi_squares, features, n_carriers))


def _p_value(chi_squares: Floats, features: Features) -> float:
    """Of the first of (draws, features) chi-squares, among them all.

    A leak may sit in one feature or be spread over many, so each block offers its largest
    chi-square and its sum. Each gets a rough p-value, and the statistic is Σ (weight ÷ p)^0.7,
    near Wilson's harmonic mean. Rough is enough, since every draw is treated alike.
    """
    evidence = []
    for block in map(Block, np.unique(features.blocks)):
        in_block = chi_squares[:, features.blocks == block]
        evidence.append(_gumbel_tail(in_block.max(axis=1)) + np.log(_LARGEST_WEIGHTS.get(block, 1)))
        if block in _SUM_WEIGHTS:
            evidence.append(_gamma_tail(in_block.sum(axis=1)) + np.log(_SUM_WEIGHTS[block]))
    for columns in (wide := features.wide_carriers).values():
        weight = _WIDE_CARRIERS_WEIGHT / len(wide)
        evidence.append(_gamma_tail(chi_squares[:, columns].sum(axis=1)) + np.log(weight))
    statistics = logsumexp(_SOFTNESS * np.array(evidence), axis=0)
    return float((statistics >= statistics[0] - 1e-3).mean())


def _null_moments(draws: Floats) -> tuple[float, float]:
    """Mean and variance, with the largest draw cut to the next, since it may be a real leak."""
    cut = np.minimum(draws, np.partition(draws, -2)[-2])
    return float(cut.mean()) + 1e-9, max(float(cut.var()), 1e-4)


def _gumbel_tail(maxima: Floats) -> Floats:
    """−ln p of each, by the Gumbel distribution with their moments."""
    mean, variance = _null_moments(maxima)
    return np.asarray(np.pi / np.sqrt(6 * variance) * (maxima - mean) + np.euler_gamma)


def _gamma_tail(sums: Floats) -> Floats:
    """−ln p of each, by the scaled chi-square with their moments (Satterthwaite)."""
    mean, variance = _null_moments(sums)
    scale = 2 * mean / variance
    return np.asarray(-np.log(chdtrc(scale * mean, scale * sums) + 1e-300))


def _standing_out(chi_squares: Floats, features: Features, n_carriers: int) -> Bools:
    """The carriers that pass Westfall and Young's max-T test, by a feature or by their sum."""
    scaled = np.empty(chi_squares.shape)
    for block in np.unique(features.blocks):
        in_block = features.blocks == block
        scaled[:, in_block] = _scaled_by_maximum(chi_squares[:, in_block])
        scaled[:, in_block] -= 0.0 if block == Block.LINEAR else _HANDICAP
    by_carrier = features.by_carrier(scaled[0], n_carriers)
    if wide := features.wide_carriers:
        sums = [chi_squares[:, columns].sum(axis=1, keepdims=True) for columns in wide.values()]
        by_sum = _scaled_by_maximum(np.hstack([_scaled_by_maximum(each) for each in sums]))
        by_carrier[list(wide)] = np.maximum(by_carrier[list(wide)], by_sum[0])
        scaled = np.hstack([scaled, by_sum])
    largest = scaled.max(axis=1) + 1e-4
    return np.asarray((1 + (largest[1:, None] >= by_carrier).sum(axis=0)) / len(largest) <= LEVEL)


def _scaled_by_maximum(statistics: Floats) -> Floats:
    """Shift and scale (draws, columns) so that each draw's maximum has mean 0 and variance 1."""
    largest = statistics.max(axis=1)
    return np.asarray((statistics - largest.mean()) / max(largest.std(), 1e-2))


def small_leak_bits(labels: Ints) -> float:
    """The leak that must be visible before finding none means anything.

    It is `SMALL_BITS`, or less for a rare label, whose whole entropy can be smaller than that.
    """
    return min(SMALL_BITS, _SMALL_SHARE * entropy_bits(labels))


def entropy_bits(labels: Ints) -> float:
    """H(label), of class indices."""
    return float(entr(np.bincount(labels) / len(labels)).sum() / np.log(2))
