"""Where: a test in each path, with the false discovery rate held over all of them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from conceptleak.data.types import Floats, Ints
from conceptleak.leakage.detection import LEVEL, Evidence
from conceptleak.leakage.features import Block, Features
from conceptleak.stats.fdr import q_values
from conceptleak.stats.parallel import run_tasks
from conceptleak.stats.score_tests import ScoreTest

_ENOUGH_EXCEEDANCES = 10
_FEWEST_PERMUTATIONS = 999
_PERMUTATIONS_PER_PATH = 21
_LINEAR_SHARE = 0.7
_MOST_CARRIERS = 8
_MOST_TASKS = 32


@dataclass(frozen=True)
class PathFinding:
    """`carriers` are the strongest first. A path without rows has no q-value."""

    q_value: float | None
    carriers: tuple[int, ...]


def locate(
    evidence: Evidence, paths: Ints, n_paths: int, rng: np.random.Generator, n_jobs: int | None
) -> list[PathFinding]:
    """`paths` gives the path of each unit."""
    findings = [PathFinding(None, ())] * n_paths
    occupied = np.unique(paths)
    features = evidence.features
    if not len(features.values):
        return [PathFinding(1.0 if path in occupied else None, ()) for path in range(n_paths)]
    tests = [evidence.test(np.flatnonzero(paths == path)) for path in occupied]
    most = max(_FEWEST_PERMUTATIONS, _PERMUTATIONS_PER_PATH * len(tests))
    jobs = list(zip(tests, _favours(tests, features), rng.spawn(len(tests)), strict=True))
    step = -(-len(jobs) // _MOST_TASKS)
    tasks = [partial(_test_paths, jobs[at : at + step], most) for at in range(0, len(jobs), step)]
    results = [result for batch in run_tasks(tasks, "Testing paths", n_jobs) for result in batch]

    adjusted = q_values(np.array([p_value for p_value, _ in results]))
    for path, q_value, (_, margins) in zip(occupied, adjusted, results, strict=True):
        strengths = features.by_carrier(margins, evidence.units.n_carriers)
        ranked = np.argsort(-strengths, kind="stable")[:_MOST_CARRIERS].tolist()
        carriers = (ranked[0], *(carrier for carrier in ranked[1:] if strengths[carrier] > 0))
        findings[path] = PathFinding(float(q_value), carriers)
    return findings


def _favours(tests: list[ScoreTest], features: Features) -> list[Floats]:
    """For each path, twice the log of a prior over the features.

    Half of it goes to features that stand out in the *other* paths. Their labels are not the ones
    that this path shuffles, so its test stays exact.
    """
    is_linear = features.blocks == Block.LINEAR
    sizes = np.bincount(features.blocks)
    others = max(1, np.count_nonzero(sizes) - 1)
    plain = (
        np.where(is_linear, _LINEAR_SHARE, (1 - _LINEAR_SHARE) / others) / sizes[features.blocks]
    )
    observed = np.sum([test.observed for test in tests], axis=0)
    expected = np.sum([test.expected for test in tests], axis=0)
    favours = []
    for test in tests:
        degrees = np.maximum(expected - test.expected, 0.0)
        z_scores = (observed - test.observed - degrees) / np.sqrt(2 * degrees + 2)
        excess = np.maximum(z_scores - 2.5, 0.0) ** 2 * np.sqrt(plain)
        favours.append(2 * np.log(plain + excess / (excess.sum() + 0.1)))
    return favours


def _test_paths(
    jobs: list[tuple[ScoreTest, Floats, np.random.Generator]], most: int
) -> list[tuple[float, Floats]]:
    return [_test_path(*job, most) for job in jobs]


def _test_path(
    test: ScoreTest, favours: Floats, rng: np.random.Generator, most: int
) -> tuple[float, Floats]:
    """Besag and Clifford's sequential p-value, and each feature's lead on the critical value."""
    observed = test.observed + favours
    to_beat = observed.max() - 1e-3
    null: Floats = np.empty(0)
    p_value = None
    while p_value is None:
        count = min(max(32, len(null)), 1024, most - len(null))
        null = np.append(null, (test.draw(count, rng) + favours).max(axis=1))
        exceeding = np.flatnonzero(null >= to_beat)
        if len(exceeding) >= _ENOUGH_EXCEEDANCES:
            p_value = _ENOUGH_EXCEEDANCES / (int(exceeding[_ENOUGH_EXCEEDANCES - 1]) + 1)
        elif len(null) == most:
            p_value = (len(exceeding) + 1) / (most + 1)
    return p_value, observed - np.quantile(null, 1 - LEVEL)
