"""Where: a test in each path, with the false discovery rate held over all of them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from conceptleak.data.types import Floats, Ints
from conceptleak.findings.audit import LEVEL
from conceptleak.leakage.detection import Evidence
from conceptleak.leakage.features import Block, Features
from conceptleak.stats.fdr import q_values
from conceptleak.stats.parallel import run_tasks
from conceptleak.stats.score_tests import ScoreTest

# All of these decide only power: each path's p-value is a permutation test's.
_ENOUGH_EXCEEDANCES = 10
_FEWEST_PERMUTATIONS = 999
_PERMUTATIONS_PER_PATH = 21
_ROUGH_PERMUTATIONS = 127
_LINEAR_SHARE = 0.6
_POOLED_SHARE = 0.15
# A statistic earns weight in a path's prior from this z-score in the other paths.
_TELLING_Z = 2.5
# The earned weights get half of the prior once their sum is well past this.
_HALF_EARNED = 0.1
_MOST_CARRIERS = 8
_MOST_TASKS = 32


@dataclass(frozen=True)
class PathFinding:
    """`carriers` are the strongest first. A path without rows has no q-value."""

    q_value: float | None
    carriers: tuple[int, ...]


def locate(
    evidence: Evidence,
    paths: Ints,
    n_paths: int,
    rng: np.random.Generator,
    n_jobs: int | None,
    *,
    finely: bool = True,
) -> list[PathFinding]:
    """`paths` gives the path of each unit. Unless `finely`, one among very many is missed."""
    findings = [PathFinding(None, ())] * n_paths
    occupied = np.unique(paths)
    features = evidence.features
    if not len(features.values):
        return [PathFinding(1.0 if path in occupied else None, ()) for path in range(n_paths)]
    pools = [
        (pool, overlap)
        for pool, overlap in features.pools
        if features.blocks[pool[0]] == Block.LINEAR
    ]
    tests = [_Pooled(evidence.test(np.flatnonzero(paths == path)), pools) for path in occupied]
    most = max(_FEWEST_PERMUTATIONS, _PERMUTATIONS_PER_PATH * len(tests))
    if most > _FEWEST_PERMUTATIONS and not finely:
        most = _ROUGH_PERMUTATIONS
    log_priors = _log_priors(tests, _default_prior(features, len(pools)))
    jobs = list(zip(tests, log_priors, rng.spawn(len(tests)), strict=True))
    step = -(-len(jobs) // _MOST_TASKS)
    tasks = [partial(_test_paths, jobs[at : at + step], most) for at in range(0, len(jobs), step)]
    results = [result for batch in run_tasks(tasks, "Testing paths", n_jobs) for result in batch]

    adjusted = q_values(np.array([p_value for p_value, _ in results]))
    for path, q_value, (_, margins) in zip(occupied, adjusted, results, strict=True):
        strengths = features.by_carrier(margins[: len(features.values)], evidence.units.n_carriers)
        for (pool, _), margin in zip(pools, margins[len(features.values) :], strict=True):
            if len(owners := np.unique(features.carriers[pool])) == 1:
                strengths[owners] = np.maximum(strengths[owners], margin)
        ranked = np.argsort(-strengths, kind="stable")[:_MOST_CARRIERS].tolist()
        carriers = (ranked[0], *(carrier for carrier in ranked[1:] if strengths[carrier] > 0))
        findings[path] = PathFinding(float(q_value), carriers)
    return findings


class _Pooled:
    """A test with one more column for each pool: the evidence of a leak that is spread over it.

    Wilson and Hilferty's cube root carries the pool's sum to the scale of a single feature.
    """

    def __init__(self, test: ScoreTest, pools: list[tuple[Ints, float]]) -> None:
        self._test, self._pools = test, pools
        self._degrees = max(1.0, float(test.expected.max()))
        self.expected: Floats = np.append(test.expected, [self._degrees] * len(pools))
        self.observed: Floats = self._extended(test.observed[None])[0]

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        return self._extended(self._test.draw(count, rng))

    def _extended(self, chi_squares: Floats) -> Floats:
        columns, single = [chi_squares], 2 / (9 * self._degrees)
        for pool, overlap in self._pools:
            expected = max(1.0, float(self.expected[pool].sum()))
            pooled = 2 * overlap / (9 * expected)
            root = np.cbrt(chi_squares[:, pool].sum(axis=1, keepdims=True) / expected)
            z_scores = (root - 1 + pooled) / np.sqrt(pooled)
            columns.append(
                self._degrees * np.maximum(1 - single + z_scores * np.sqrt(single), 0) ** 3
            )
        return np.hstack(columns)


def _default_prior(features: Features, n_pools: int) -> Floats:
    """Where a leak is expected before any label is seen: over the features, and then the pools."""
    sizes = np.bincount(features.blocks)
    other_share = (1 - _LINEAR_SHARE - _POOLED_SHARE) / max(1, int(np.count_nonzero(sizes)) - 1)
    shares = np.where(features.blocks == Block.LINEAR, _LINEAR_SHARE, other_share)
    return np.append(shares / sizes[features.blocks], [_POOLED_SHARE / max(1, n_pools)] * n_pools)


def _log_priors(tests: Sequence[ScoreTest], default: Floats) -> list[Floats]:
    """For each path, twice the log of a prior over its statistics.

    Adding it to the chi-squares makes their maximum a weighted Bonferroni test. Up to half of
    it goes to those that stand out in the *other* paths. Their labels are not the ones that this
    path shuffles, so its test stays exact.
    """
    observed = np.sum([test.observed for test in tests], axis=0)
    expected = np.sum([test.expected for test in tests], axis=0)
    log_priors = []
    for test in tests:
        degrees = np.maximum(expected - test.expected, 0.0)
        z_scores = (observed - test.observed - degrees) / np.sqrt(2 * degrees + 2)
        excess = np.maximum(z_scores - _TELLING_Z, 0.0) ** 2 * np.sqrt(default)
        log_priors.append(2 * np.log(default + excess / (excess.sum() + _HALF_EARNED)))
    return log_priors


def _test_paths(
    jobs: Sequence[tuple[ScoreTest, Floats, np.random.Generator]], most: int
) -> list[tuple[float, Floats]]:
    return [_test_path(*job, most) for job in jobs]


def _test_path(
    test: ScoreTest, log_prior: Floats, rng: np.random.Generator, most: int
) -> tuple[float, Floats]:
    """Besag and Clifford's sequential p-value, and each feature's lead on the critical value."""
    observed = test.observed + log_prior
    to_beat = observed.max() - 1e-3
    null: Floats = np.empty(0)
    p_value = None
    while p_value is None:
        count = min(max(32, len(null)), 1024, most - len(null))
        null = np.append(null, (test.draw(count, rng) + log_prior).max(axis=1))
        exceeding = np.flatnonzero(null >= to_beat)
        if len(exceeding) >= _ENOUGH_EXCEEDANCES:
            p_value = _ENOUGH_EXCEEDANCES / (int(exceeding[_ENOUGH_EXCEEDANCES - 1]) + 1)
        elif len(null) == most:
            p_value = (len(exceeding) + 1) / (most + 1)
    return p_value, observed - np.quantile(null, 1 - LEVEL)
