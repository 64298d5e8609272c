from collections import Counter

import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chisquare, false_discovery_control

from conceptleak.stats.fdr import q_values
from conceptleak.stats.folds import assign_folds, pick_units, stratified_split
from conceptleak.stats.strata import Strata

seeds = st.integers(0, 10_000)


@given(seeds, st.integers(1, 70))
def test_strata_agree_with_a_group_by(seed, width):
    rng = np.random.default_rng(seed)
    concepts = (rng.random((60, width)) < 1 / width).astype(np.uint8)
    values, labels = rng.normal(size=(2, 60)), rng.integers(3, size=60)
    ids = pd.DataFrame(concepts).groupby(list(range(width)), sort=False).ngroup().to_numpy()

    strata = Strata.of(concepts)

    np.testing.assert_array_equal(strata.ids, ids)
    means = pd.DataFrame(values.T).groupby(ids).mean().T
    np.testing.assert_allclose(strata.means(values), means, atol=1e-5)
    np.testing.assert_array_equal(strata.class_counts(labels, 3), pd.crosstab(labels, ids))


def test_shuffles_are_uniform_and_stay_within_strata():
    strata = Strata.from_keys(np.array([7, 3, 7, 3, 7, 5]))
    shuffled = strata.shuffle(np.arange(6), 6000, np.random.default_rng(0))
    counts = Counter(map(tuple, shuffled))

    assert (strata.ids[shuffled] == strata.ids).all()
    assert len(counts) == 3 * 2 * 2
    assert chisquare(list(counts.values())).pvalue > 0.01


def test_each_row_of_a_group_is_as_likely_to_be_its_unit():
    groups, rng = np.array([0, 1, 0, 0, 2, 1]), np.random.default_rng(0)
    picks = np.array([pick_units(groups, rng) for _ in range(1500)])

    assert (np.sort(groups[picks]) == [0, 1, 2]).all()
    np.testing.assert_allclose(
        np.bincount(picks.ravel()) / 1500, 1 / np.bincount(groups)[groups], atol=0.04
    )


@given(seeds, st.integers(2, 5))
def test_a_stratified_split_spreads_every_key_evenly(seed, n_parts):
    rng = np.random.default_rng(seed)
    keys = rng.integers(9, size=100)
    table = pd.crosstab(keys, stratified_split(keys, n_parts, rng)).to_numpy()
    assert np.ptp(table, axis=1).max() <= 1
    assert np.ptp(table.sum(axis=0)) <= 1


@given(seeds)
def test_folds_keep_groups_whole(seed):
    rng = np.random.default_rng(seed)
    groups = rng.integers(30, size=120)
    folds = assign_folds(rng.integers(3, size=120), Strata.from_keys(groups), 5, rng)
    assert (pd.Series(folds).groupby(groups).nunique() == 1).all()
    assert set(folds) == set(range(5))


@given(st.lists(st.floats(0, 1), min_size=1, max_size=30))
def test_q_values_are_scipys(p_values):
    np.testing.assert_allclose(
        q_values(np.array(p_values)), false_discovery_control(p_values), atol=1e-12
    )
