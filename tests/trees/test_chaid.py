import numpy as np
import pytest
from scipy import stats

from conceptleak import InputError, MixedTreeClassifier
from conceptleak.trees.chaid import merge_levels
from conceptleak.trees.chisquare import log_bonferroni, log_tail, pearson
from tests.mixed import samples


def merged(rows, *, ordinal=False, leaf_size=1):
    groups, statistic, log_p = merge_levels(np.array(rows, dtype=float), ordinal, leaf_size)
    return groups.tolist(), statistic, np.exp(log_p)


def fit_table(rows, **parameters):
    """CHAID on one categorical concept whose levels a, b, c, ... have these class counts."""
    cells = [(level, label) for level, own in enumerate(rows) for label in range(len(own))]
    levels, labels = np.repeat(cells, np.ravel(rows), axis=0).T
    concepts = np.eye(len(rows))[levels]
    names = [f"x::{letter}" for letter in "abcdef"[: len(rows)]]
    model = MixedTreeClassifier(
        algorithm="chaid", names=names, calibration=None, significance=None, **parameters
    )
    return model.fit(concepts, labels, concepts=concepts)


def rules(model):
    return [path["rule"] for path in model.describe()["paths"]]


def test_worked_values():
    assert merged([(30, 10), (15, 25)]) == (
        [0, 1],
        pytest.approx(11.428571),
        pytest.approx(7.23233e-4),
    )
    assert np.exp(pearson(np.array([(30.0, 10), (28, 12)]))[1]) == pytest.approx(0.616524)
    groups, statistic, p = merged([(30, 10), (28, 12), (10, 30)])
    assert (groups, statistic, p / 3) == (
        [0, 0, 1],
        pytest.approx(24.502262),
        pytest.approx(7.42226e-7),
    )
    rows = [(24, 16), (24, 16), (16, 24)]
    assert merged(rows, ordinal=True)[2] == pytest.approx(0.0769, abs=5e-5)
    assert merged(rows)[2] == pytest.approx(0.1153, abs=5e-5)


@pytest.mark.parametrize("rows", [[(24, 16), (24, 16), (16, 24)], [(22, 18), (18, 22)]])
def test_no_split_without_adjusted_significance(rows):
    assert fit_table(rows).n_paths_ == 1


@pytest.mark.parametrize(
    ("n_levels", "n_groups", "ordinal", "ways"),
    [
        *[(3, 2, True, 2), (10, 2, True, 9), (10, 3, True, 36), (4, 4, True, 1)],
        *[(3, 2, False, 3), (4, 2, False, 7), (4, 3, False, 6), (10, 2, False, 511)],
    ],
)
def test_bonferroni_multipliers(n_levels, n_groups, ordinal, ways):
    assert np.exp(log_bonferroni(n_levels, n_groups, ordinal)) == pytest.approx(ways)


@pytest.mark.parametrize("freedom", [1, 2, 3, 8, 9, 199, 398])
def test_log_tail_equals_scipy_and_goes_on_where_that_underflows(freedom):
    for statistic in (0.01, 1.0, 30.0, 450.0, 1390.0, 1410.0):
        expected = stats.chi2.logsf(statistic, freedom)
        assert log_tail(statistic, freedom) == pytest.approx(expected, rel=1e-9, abs=1e-10)
    assert -np.inf < log_tail(20_001.0, freedom) < log_tail(20_000.0, freedom) < -5000


def test_pearson_equals_scipy_and_ignores_empty_rows_and_columns():
    table = np.random.default_rng(0).integers(1, 30, size=(4, 6)).astype(float)
    expected = stats.chi2_contingency(table, correction=False)
    statistic, log_p = pearson(np.pad(table, 1))
    assert (statistic, np.exp(log_p)) == pytest.approx((expected.statistic, expected.pvalue))


def test_a_split_has_one_child_for_each_group():
    assert rules(fit_table([(40, 0), (20, 20), (0, 40)])) == ["x = a", "x = b", "x = c"]
    assert rules(fit_table([(20, 0), (20, 0), (5, 30)])) == ["x is not c", "x = c"]


def test_only_nominal_levels_merge_across_a_neighbour():
    rows = [(35, 5), (5, 35), (34, 6)]
    assert rules(fit_table(rows)) == ["x is not b", "x = b"]
    assert fit_table(rows, ordinal={"x": ["a", "b", "c"]}).n_paths_ == 3
    assert fit_table(rows, ordinal={"x": ["a", "c", "b"]}).n_paths_ == 2
    with pytest.raises(InputError, match="List each of its levels once"):
        fit_table(rows, ordinal={"x": ["a", "b"]})


def test_a_small_level_joins_the_group_that_it_resembles():
    assert merged([(0, 10), (100, 100), (190, 10)], leaf_size=20)[0] == [0, 0, 1]


def test_a_level_without_rows_goes_with_the_largest_child():
    model = fit_table([(10, 0), (0, 0), (0, 30)])
    assert model.predict([[0.0, 1.0, 0.0]]).tolist() == [1]


@pytest.mark.parametrize("seed", range(5))
def test_on_binary_concepts_the_root_has_the_largest_chi_square(seed):
    data = samples.binary(seed, n_concepts=6)
    model = MixedTreeClassifier(algorithm="chaid").fit(data)
    tables = [stats.contingency.crosstab(column, data.labels).count for column in data.concepts.T]
    best = np.argmax([stats.chi2_contingency(own, correction=False).statistic for own in tables])
    assert model.describe()["nodes"][0]["concept"] == f"c{best}"


@pytest.mark.parametrize(("n_large", "n_paths"), [(40, 3), (39, 1)])
def test_multiway_splits_into_every_level_or_stops(n_large, n_paths):
    # The first two levels are alike, and the third may be too small: Kass's CHAID merges them.
    levels = np.repeat([0, 1, 2], [100, 100, n_large])
    concepts, names = np.eye(3)[levels], ["size::small", "size::medium", "size::large"]
    labels = (levels == 2) | (np.arange(len(levels)) % 5 == 0)
    model = MixedTreeClassifier(algorithm="multiway", min_samples_leaf=40, calibration=None)
    assert (
        model.set_params(names=names).fit(concepts, labels, concepts=concepts).n_paths_ == n_paths
    )
