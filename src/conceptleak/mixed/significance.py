"""Which leaky splits pass a permutation test that scores echoing other concepts cannot fool."""

from __future__ import annotations

import warnings
from dataclasses import dataclass
from functools import partial

import numpy as np

from conceptleak.data.compiled import kernel
from conceptleak.data.errors import ConceptLeakWarning
from conceptleak.data.types import Array, Bools, Floats, Ints
from conceptleak.stats.fdr import q_values
from conceptleak.stats.folds import pick_units
from conceptleak.stats.parallel import run_tasks
from conceptleak.stats.residuals import residualise
from conceptleak.stats.strata import Strata
from conceptleak.trees.repeated_scan import RepeatedScan, largest_gain, prepare_scan
from conceptleak.trees.scan import TIE
from conceptleak.trees.tree import Tree

# Besag and Clifford's rule: a test ends once this many permutations match the real labels. It is
# valid for any number, which decides only power.
_EXCEEDANCES = 5
_TESTS_PER_TASK = 32


@dataclass
class _Test:
    """One split's test. Its rows are in order of stratum, and `starts` marks the strata."""

    node: int
    scan: RepeatedScan
    codes: Ints
    starts: Ints
    n_permutations: int = 0
    n_exceeding: int = 0

    @property
    def p_value(self) -> float:
        """The most that the final p-value can still be, so a rejection now is final."""
        return _EXCEEDANCES / (self.n_permutations + _EXCEEDANCES - self.n_exceeding)


def significant_splits(
    forest: Tree,
    leaf_of_row: Ints,
    logits: Floats,
    concepts: Array,
    codes: Ints,
    groups: Ints | None,
    allowed: Bools,
    *,
    leaf_size: int,
    level: float,
    seed: int,
    n_jobs: int | None,
) -> Bools:
    """For each node of one encoder's forest, whether its split stays.

    `allowed` is (paths, columns). A split's statistic is the best gain that the residuals of its
    allowed columns give. Roots are held to a false discovery rate of `level`; a deeper split is
    tested at `level` once all above it have passed.
    """
    # Sorting by content makes the permutations independent of the order of the rows.
    units = np.lexsort((codes, np.nan_to_num(logits).sum(axis=1)))
    if groups is not None:
        units = units[pick_units(groups[units], np.random.default_rng(seed))]
    residuals = residualise(logits[units], concepts[units])
    equal_concepts = Strata.of(concepts[units])
    strata = equal_concepts.ids
    if equal_concepts.is_sparse:
        strata = np.zeros_like(strata)
        warnings.warn(
            f"Only {equal_concepts.within_degrees:,} of {len(units):,} rows "
            "share their true concepts "
            "with an earlier row: too few for an exact test of leaky splits. It rests on a model "
            "of the scores instead, and may keep splits that only echo other concepts.",
            ConceptLeakWarning,
            stacklevel=6,
        )
    by_leaf = np.argsort(leaf_of_row[units], kind="stable")
    first_unit = np.searchsorted(leaf_of_row[units][by_leaf], np.arange(len(forest) + 1))

    def prepare(node: int) -> _Test:
        rows = by_leaf[first_unit[node] : first_unit[forest.end[node]]]
        rows = rows[np.lexsort((rows, strata[rows]))]
        values = residuals[np.ix_(rows, allowed[forest.root_index[node]])].T
        starts = np.flatnonzero(np.diff(strata[rows], prepend=-1, append=-1))
        test_leaf_size = max(1, leaf_size * len(rows) // int(forest.n_rows[node]))
        test_codes = codes[units[rows]]
        return _Test(node, prepare_scan(values, test_codes, test_leaf_size), test_codes, starts)

    keep = np.zeros(len(forest), dtype=np.bool_)
    nodes, at_roots = forest.roots, True
    while len(nodes := nodes[~forest.is_leaf[nodes]]):
        leaky = nodes[forest.is_leaky[nodes]]
        tests = [prepare(node) for node in leaky.tolist()]
        keep[nodes] = True
        keep[leaky] = _decide(tests, level, at_roots, seed, n_jobs)
        nodes, at_roots = np.flatnonzero(np.isin(forest.parent, nodes[keep[nodes]])), False
    return keep


def _decide(tests: list[_Test], level: float, fdr: bool, seed: int, n_jobs: int | None) -> Bools:
    """Permute in rounds, each time only the tests that are neither over nor yet rejected."""
    target = int(np.ceil(_EXCEEDANCES / level)) - 1
    while True:
        p_values = np.array([test.p_value for test in tests])
        rejected: Bools = (q_values(p_values) if fdr else p_values) <= level
        running = [
            test
            for test, done in zip(tests, rejected, strict=True)
            if not done and test.n_exceeding < _EXCEEDANCES
        ]
        if not running:
            return rejected
        batches = [
            running[start : start + _TESTS_PER_TASK]
            for start in range(0, len(running), _TESTS_PER_TASK)
        ]
        tasks = [partial(_advance, batch, target, seed) for batch in batches]
        outcomes = run_tasks(tasks, "Testing leaky splits", n_jobs)
        tallies = [tally for outcome in outcomes for tally in outcome]
        for test, tally in zip(running, tallies, strict=True):
            test.n_permutations, test.n_exceeding = tally
        target += target // 2 + 1


def _advance(tests: list[_Test], target: int, seed: int) -> list[tuple[int, int]]:
    tallies = []
    for test in tests:
        round_seed = np.random.SeedSequence([seed, test.node, target]).generate_state(1)[0]
        so_far = (test.n_permutations, test.n_exceeding)
        tallies.append(_permute(test.scan, test.codes, test.starts, *so_far, target, round_seed))
    return tallies


@kernel
def _permute(
    scan: RepeatedScan,
    codes: Ints,
    starts: Ints,
    n_permutations: int,
    n_exceeding: int,
    target: int,
    seed: int,
) -> tuple[int, int]:
    np.random.seed(seed)  # numba's own generator, which each thread has to itself
    observed = largest_gain(scan, codes, np.inf) - TIE * len(codes)
    shuffled = codes.copy()
    while n_permutations < target and n_exceeding < _EXCEEDANCES:
        for stratum in range(len(starts) - 1):
            for last in range(starts[stratum] + 1, starts[stratum + 1]):
                other = starts[stratum] + int(np.random.random() * (last - starts[stratum] + 1))
                shuffled[last], shuffled[other] = shuffled[other], shuffled[last]
        n_permutations += 1
        n_exceeding += largest_gain(scan, shuffled, observed) >= observed
    return n_permutations, n_exceeding
