"""Whether: one test over every feature at once, and the carriers that stand out in it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import chdtri, chndtr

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

# Most leaks are linear, so other blocks must stand out by this many more standard deviations. It
# decides only power.
_HANDICAP = 1.0
# Of the label's entropy, the most that counts as a small leak. It decides verdicts.
_SMALL_SHARE = 0.1
# These decide only how finely a small p-value is told.
_PROMISING = 0.12
_EXCEEDANCES_AT_LEVEL = 4
_MOST_TO_STEADY = 2000
_CELLS_TO_STEADY = 1_000_000_000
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
        return SignFlipTest(values, labels, softmax(self.offset.take(rows, axis=1)))


@dataclass(frozen=True, eq=False)
class Detection:
    """`carriers` are flagged with a 5 % chance of any false flag among them all."""

    p_value: float
    carriers: Bools


def detect(
    evidence: Evidence, rng: np.random.Generator, n_jobs: int | None, level: float = LEVEL
) -> Detection:
    """Westfall and Young's max-T test, over each feature's chi-square and over sums of them.

    More permutations are drawn where the seed could decide the verdict and they are cheap, and
    where the p-value must be able to reach a smaller `level`.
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
    found = _max_t(chi_squares, features, n_carriers)
    wanted = int(_EXCEEDANCES_AT_LEVEL / level)
    if found.p_value > 1.5 / len(chi_squares):
        wanted = max(wanted, min(_MOST_TO_STEADY, _CELLS_TO_STEADY // features.values.size))
    if found.p_value > _PROMISING or wanted <= len(chi_squares):
        return found
    more = draw(wanted - len(chi_squares))
    return _max_t(np.vstack([chi_squares, *more]), features, n_carriers)


def _max_t(chi_squares: Floats, features: Features, n_carriers: int) -> Detection:
    """`chi_squares` is (draws, features), the observed first."""
    scaled = np.empty(chi_squares.shape)
    for block in np.unique(features.blocks):
        in_block = features.blocks == block
        scaled[:, in_block] = _scaled_by_maximum(chi_squares[:, in_block])
        scaled[:, in_block] -= 0.0 if block == Block.LINEAR else _HANDICAP
    linear = chi_squares[:, features.blocks == Block.LINEAR].sum(axis=1, keepdims=True)
    candidates = [scaled, _scaled_by_maximum(linear)]
    by_carrier = features.by_carrier(scaled[0], n_carriers)
    if wide := features.wide_carriers:
        sums = [chi_squares[:, columns].sum(axis=1, keepdims=True) for columns in wide.values()]
        candidates.append(_scaled_by_maximum(np.hstack([_scaled_by_maximum(s) for s in sums])))
        by_carrier[list(wide)] = np.maximum(by_carrier[list(wide)], candidates[-1][0])

    largest = np.hstack(candidates).max(axis=1) + 1e-4
    p_values = (1 + (largest[1:, None] >= by_carrier).sum(axis=0)) / len(largest)
    return Detection(float((largest >= largest[0] - 1e-4).mean()), p_values <= LEVEL)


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
    """H(label), of class indices without gaps."""
    shares = np.bincount(labels) / len(labels)
    return float(-shares @ np.log2(shares))


def power_to_see_a_small_leak(
    n_comparisons: int, n_classes: int, n_columns: int, bits: float = SMALL_BITS
) -> float:
    """The chance that a score test finds a leak of `bits` in one of `n_columns` scores.

    The statistic is then chi-square with noncentrality 2 × comparisons × the leak in nats. It must
    pass Bonferroni at 1 %, which leaves the rest of the level to the other features.
    """
    critical = chdtri(n_classes - 1, 0.01 / n_columns)
    return float(1 - chndtr(critical, n_classes - 1, 2 * np.log(2) * bits * n_comparisons))
