"""Which leaky splits pass a permutation test.

A score that echoes other concepts is no evidence, nor is one that corrects a wrong annotation.
"""

from __future__ import annotations

import warnings
from dataclasses import dataclass
from functools import partial

import numpy as np

from conceptleak.data.arrays import encode
from conceptleak.data.compiled import kernel
from conceptleak.data.concept_data import ConceptData
from conceptleak.data.disputes import disputed_cells
from conceptleak.data.errors import ConceptLeakWarning
from conceptleak.data.types import Array, Bools, Floats, Ints
from conceptleak.mixed.settings import TreeSettings, seed_of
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
# With fewer undisputed rows, all rows are tested and only the disputed cells are hidden. Scores
# that follow other, wrongly annotated concepts can then pass, so this decides validity too.
_LEAST_UNDISPUTED_SHARE = 0.05


@dataclass
class _Test:
    """One split's test. Its rows are in order of stratum, and `starts` marks the strata.

    The real labels must beat a permutation's gain by more than `allowance`.
    """

    node: int
    scan: RepeatedScan
    codes: Ints
    starts: Ints
    allowance: float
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
    data: ConceptData,
    codes: Ints,
    allowed: Bools,
    leaf_size: int,
    settings: TreeSettings,
) -> Bools:
    """For each node of one encoder's forest, whether its split stays.

    `allowed` is (paths, concepts). A split's statistic is the best gain that the residuals of its
    allowed columns give on the undisputed rows. Roots are held to a false discovery rate of the
    level; a deeper split is tested at the level once all above it have passed.
    """
    assert data.concepts is not None
    seed, by_name = seed_of(settings), data.schema.columns_by_name
    rng, allowed = np.random.default_rng(seed), allowed[:, data.schema.concept_of_column[by_name]]
    logits = logits[:, by_name]
    # Sorting by content makes the permutations independent of the order of the rows.
    units = np.lexsort((codes, np.nan_to_num(logits).sum(axis=1)))
    disputed = disputed_cells(data)[:, by_name]
    is_undisputed = np.asarray(~disputed.any(axis=1))
    if is_undisputed.mean() >= _LEAST_UNDISPUTED_SHARE:
        units = units[is_undisputed[units]]
    if data.groups is not None:
        units = units[pick_units(encode(data.groups)[1][units], rng)]
    concepts = data.concepts[units][:, by_name]
    residuals = residualise(_hidden(logits[units], concepts, disputed[units], rng), concepts)
    alike = Strata.of(concepts)
    strata = np.zeros_like(alike.ids) if alike.is_sparse else alike.ids
    by_leaf = np.argsort(leaf_of_row[units], kind="stable")
    first_unit = np.searchsorted(leaf_of_row[units][by_leaf], np.arange(len(forest) + 1))

    dispute_rate = disputed.mean()

    def prepare(node: int) -> _Test:
        rows = by_leaf[first_unit[node] : first_unit[forest.end[node]]]
        rows = rows[np.lexsort((rows, strata[rows]))]
        values = residuals[np.ix_(rows, allowed[forest.root_index[node]])].T
        starts = np.flatnonzero(np.diff(strata[rows], prepend=-1, append=-1))
        test_leaf_size = max(1, leaf_size * len(rows) // int(forest.n_rows[node]))
        test_codes = codes[units[rows]]
        scan = prepare_scan(values, test_codes, test_leaf_size)
        # Cells that score and annotator both get wrong stay undisputed, and keep a part of the gain
        # that the annotators' errors give on all rows. That part grows with the rate of disputes.
        allowance = dispute_rate * forest.gain_bits[node] * len(rows)
        return _Test(node, scan, test_codes, starts, allowance)

    keep = np.zeros(len(forest), dtype=np.bool_)
    nodes, at_roots = forest.roots, True
    while len(nodes := nodes[~forest.is_leaf[nodes]]):
        leaky = nodes[forest.is_leaky[nodes]]
        tests = [prepare(node) for node in leaky.tolist()]
        keep[nodes] = True
        keep[leaky] = _decide(tests, settings, at_roots, seed)
        nodes, at_roots = np.flatnonzero(np.isin(forest.parent, nodes[keep[nodes]])), False
    if alike.is_sparse and (keep & forest.is_leaky).any():
        warnings.warn(
            f"Only {alike.within_degrees:,} of {len(concepts):,} tested rows share their concepts "
            "with an earlier row: too few for an exact test of leaky splits. It rests on a model "
            "of the scores instead, and may keep splits that only echo other concepts.",
            ConceptLeakWarning,
            stacklevel=5,
        )
    return keep


def _hidden(logits: Floats, concepts: Array, disputed: Bools, rng: np.random.Generator) -> Floats:
    """Give each disputed cell, in place, the score of an undisputed one with the same truth."""
    for column in np.flatnonzero(disputed.any(axis=0)):
        for state in (concepts[:, column] == 0, concepts[:, column] == 1):
            donors, cells = (
                logits[state & ~disputed[:, column], column],
                state & disputed[:, column],
            )
            logits[cells, column] = rng.choice(donors, cells.sum()) if len(donors) else 0.0
    return logits


def _decide(tests: list[_Test], settings: TreeSettings, fdr: bool, seed: int) -> Bools:
    """Permute in rounds, each time only the tests that are neither over nor yet rejected."""
    level = settings.significance
    assert level is not None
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
        outcomes = run_tasks(tasks, "Testing leaky splits", settings.n_jobs)
        tallies = [tally for outcome in outcomes for tally in outcome]
        for test, tally in zip(running, tallies, strict=True):
            test.n_permutations, test.n_exceeding = tally
        target += target // 2 + 1


def _advance(tests: list[_Test], target: int, seed: int) -> list[tuple[int, int]]:
    tallies = []
    for test in tests:
        round_seed = np.random.SeedSequence([seed, test.node, target]).generate_state(1)[0]
        so_far = (test.allowance, test.n_permutations, test.n_exceeding)
        tallies.append(_permute(test.scan, test.codes, test.starts, *so_far, target, round_seed))
    return tallies


@kernel
def _permute(
    scan: RepeatedScan,
    codes: Ints,
    starts: Ints,
    allowance: float,
    n_permutations: int,
    n_exceeding: int,
    target: int,
    seed: int,
) -> tuple[int, int]:
    np.random.seed(seed)  # numba's own generator, which each thread has to itself
    observed = largest_gain(scan, codes, np.inf) - allowance - TIE * len(codes)
    shuffled = codes.copy()
    while n_permutations < target and n_exceeding < _EXCEEDANCES:
        for stratum in range(len(starts) - 1):
            for last in range(starts[stratum] + 1, starts[stratum + 1]):
                other = starts[stratum] + int(np.random.random() * (last - starts[stratum] + 1))
                shuffled[last], shuffled[other] = shuffled[other], shuffled[last]
        n_permutations += 1
        n_exceeding += largest_gain(scan, shuffled, observed) >= observed
    return n_permutations, n_exceeding
