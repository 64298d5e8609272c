import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.mixed import samples
from tests.trees.twin import entropy

pytestmark = pytest.mark.filterwarnings("ignore:.*stayed uncalibrated")

seeds = st.integers(0, 10_000)
settings = st.fixed_dictionaries(
    {
        "min_samples_leaf": st.integers(1, 60),
        "algorithm": st.sampled_from(["cart", "chaid"]),
        "criterion": st.sampled_from(["entropy", "gini"]),
        "calibration": st.sampled_from(["auto", "platt", "temperature", None]),
        "class_weight": st.sampled_from([None, "balanced"]),
        "subtree_scores": st.sampled_from(["path", "all"]),
    }
)
scales = st.sampled_from(["logit", "probability"])


def frames(data):
    return (pd.DataFrame(own, columns=data.names) for own in (data.scores, data.concepts))


@given(
    seeds, settings, scales, st.sampled_from([{}, {"significance": 0.2}, {"max_tree_gain": 0.1}])
)
def test_reordering_rows_or_named_columns_changes_nothing(seed, parameters, scale, control):
    data = samples.mixed(seed, 400, scale)
    scores, concepts = frames(data)
    scores = scores if "significance" in control else scores.round(2)  # with many ties
    model = samples.untested(**parameters, **control)
    first = model.fit(scores, data.labels, concepts=concepts).describe()
    expected = model.predict_proba(scores)

    rng = np.random.default_rng(seed)
    rows = rng.permutation(len(data))
    shuffled = [own.iloc[rows, rng.permutation(len(data.names))] for own in (scores, concepts)]
    second = model.fit(shuffled[0], data.labels[rows], concepts=shuffled[1]).describe()
    assert (first["nodes"], first["paths"]) == (second["nodes"], second["paths"])
    np.testing.assert_array_equal(model.predict_proba(scores), expected)


@given(seeds, settings, scales)
def test_leaves_respect_the_leaf_size_and_the_gain_its_bounds(seed, parameters, scale):
    data = samples.mixed(seed, 400, scale)
    model = samples.untested(**parameters).fit(data)
    described = model.describe()
    assert min(node["n_rows"] for node in described["nodes"]) >= parameters["min_samples_leaf"]

    paths = model.trace(data, data.concepts).paths
    assert np.bincount(paths).tolist() == [path["n_rows"] for path in described["paths"]]
    left = sum((paths == own).mean() * entropy(data.labels[paths == own]) for own in set(paths))
    assert 0 <= model.tree_gain_ <= left + 1e-12
    assert sum(path["share_bits"] for path in described["paths"]) == pytest.approx(model.tree_gain_)


@given(seeds, settings, st.sampled_from([None, 1, 5]))
def test_scores_equal_to_the_truth_give_no_leaky_split(seed, parameters, subtree_size):
    data = samples.mixed(seed, 400)
    model = samples.untested(names=data.names, subtree_min_samples_leaf=subtree_size, **parameters)
    model.fit(data.concepts, data.labels, concepts=data.concepts)
    assert (model.n_leaky_splits_, model.tree_gain_) == (0, 0)


@given(seeds, settings, scales)
def test_with_every_concept_corrected_the_model_is_the_hard_tree(seed, parameters, scale):
    data = samples.mixed(seed, 400, scale)
    model = samples.untested(**parameters).fit(data)
    hard = samples.untested(names=data.names, **parameters)
    hard.fit(data.concepts, data.labels, concepts=data.concepts)
    np.testing.assert_array_equal(
        model.predict_proba(data, data.concepts), hard.predict_proba(data.concepts)
    )


@given(seeds, settings, st.floats(0, 1))
def test_a_budget_is_never_exceeded(seed, parameters, share):
    data = samples.mixed(seed, 300)
    model = samples.untested(**parameters).fit(data)
    budget = share * model.tree_gain_
    pruned = model.prune(max_tree_gain=budget)
    assert pruned.tree_gain_ <= budget
    assert pruned.describe() == model.set_params(max_tree_gain=budget).fit(data).describe()
