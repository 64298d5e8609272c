import numpy as np
import pytest
from sklearn.tree import DecisionTreeClassifier

from conceptleak import MixedTreeClassifier
from conceptleak.trees.scan import threshold_between
from tests.mixed import samples
from tests.trees import twin


@pytest.mark.parametrize("seed", range(8))
def test_trees_predictions_and_gains_equal_the_slow_twin(seed):
    data = samples.binary(seed, n_rows=260)
    leaf_size = 4 + 3 * seed
    model = MixedTreeClassifier(
        min_samples_leaf=leaf_size, calibration=None, significance=None
    ).fit(data)
    root = twin.grow(data.scores, data.concepts, data.labels, leaf_size)

    splits = [node for node in model.describe()["nodes"] if node["kind"] != "leaf"]
    assert [(node["concept"], node["kind"], node["n_rows"]) for node in splits] == [
        (f"c{own.column}", "hard" if own.threshold is None else "leaky", len(own.rows))
        for own in root.splits()
    ]
    leaky = [own for own in root.splits() if own.threshold is not None]
    ours = samples.leaky_splits(model)
    assert [own["threshold"] for own in ours] == pytest.approx([own.threshold for own in leaky])
    assert [own["gain_bits"] for own in ours] == pytest.approx([own.gain for own in leaky])
    total = sum(own.gain * len(own.rows) for own in leaky) / len(data)
    assert model.tree_gain_ == pytest.approx(total)

    fresh = np.random.default_rng(seed).random((200, 4))
    leaves = [data.labels[twin.leaf_of(root, row).rows] for row in fresh]
    shares = [np.bincount(labels, minlength=3) / len(labels) for labels in leaves]
    np.testing.assert_allclose(model.predict_proba(fresh), shares)


@pytest.mark.parametrize("criterion", ["entropy", "gini"])
@pytest.mark.parametrize("weights", [None, {0: 1.0, 1: 3.7, 2: 0.6, 3: 1.9, 4: 1.3}])
def test_predictions_equal_scikit_learn_with_one_tree_for_each_leaf(criterion, weights):
    data = samples.binary(3, n_rows=6000, n_concepts=5, n_classes=5, scale="logit")
    scores = data.scores.astype(np.float32)
    settings = {"criterion": criterion, "min_samples_leaf": 60}
    model = MixedTreeClassifier(
        calibration=None, significance=None, class_weight=weights, **settings
    )
    model.fit(scores, data.labels, concepts=data.concepts)

    row_weights = np.array([weights[label] if weights else 1.0 for label in data.labels])
    hard = DecisionTreeClassifier(**settings).fit(data.concepts, data.labels, row_weights)
    fresh = np.random.default_rng(0).normal(scale=2, size=(2000, 5)).astype(np.float32)
    fitted_in, routed_to = hard.apply(data.concepts), hard.apply(fresh > 0)
    expected = np.zeros((6, len(fresh), 5))
    for leaf in np.unique(routed_to):
        rows = np.flatnonzero(fitted_in == leaf)
        asked = np.unique(
            hard.tree_.feature[hard.decision_path(data.concepts[rows[:1]]).indices[:-1]]
        )
        own = routed_to == leaf
        for seed, shares in enumerate(expected):
            subtree = DecisionTreeClassifier(random_state=seed, **settings)
            subtree.fit(scores[rows][:, asked], data.labels[rows], row_weights[rows])
            shares[np.ix_(own, subtree.classes_)] = subtree.predict_proba(fresh[own][:, asked])
    # scikit-learn breaks ties at random, so its seeds disagree on the rows that a tie decides.
    untied = np.ptp(expected, axis=0).max(axis=1) < 1e-12
    assert untied.mean() > 0.99
    assert model.n_paths_ == hard.get_n_leaves()
    assert model.n_leaky_splits_ > 20
    np.testing.assert_allclose(model.predict_proba(fresh)[untied], expected[0, untied], atol=1e-12)


def test_a_label_that_is_an_exclusive_or_is_still_learnt():
    concepts = np.array([[0, 0], [0, 1], [1, 0], [1, 1]] * 5)
    labels = concepts[:, 0] ^ concepts[:, 1]
    model = MixedTreeClassifier(calibration=None, significance=None).fit(
        concepts, labels, concepts=concepts
    )
    assert (model.predict(concepts) == labels).all()


@pytest.mark.parametrize(
    ("low", "high"),
    [(0, 1), (1, np.nextafter(1, 2)), (-np.inf, 1e20), (3, np.inf), (-np.inf, np.inf), (0, 5e-324)],
)
def test_a_threshold_is_finite_and_separates_its_neighbours(low, high):
    threshold = threshold_between(float(low), float(high))
    assert np.isfinite(threshold)
    assert low <= threshold < high
