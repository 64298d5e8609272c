from dataclasses import replace

import numpy as np
import pytest
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score

from conceptleak import ConceptData, InputError, nn
from conceptleak.nn.metrics import concept_accuracy
from tests.nn.helpers import NAMES, toy_arrays

QUICK = nn.Schedule(epochs=30, batch_size=100, learning_rate=0.03)


def leaky(n_rows, seed):
    """Scores that are always right once thresholded, and whose size gives the label away."""
    _, concepts, labels = toy_arrays(n_rows, seed)
    noise = np.random.default_rng(seed).uniform(0, 0.3, concepts.shape)
    logits = (2.0 * concepts - 1) * (np.where(labels == "ill", 3, 0.5)[:, None] + noise)
    return ConceptData.from_arrays(logits, labels, concepts=concepts, names=NAMES)


@pytest.mark.parametrize("kind", ["linear", "mlp", "tree", "entropy"])
def test_only_a_head_on_soft_scores_can_use_the_leak(kind):
    train, validation, test = leaky(600, 0), leaky(200, 1), leaky(1000, 2)
    soft = nn.fit_head(kind, train, validation, schedule=QUICK).evaluate(test)
    hard = nn.fit_head(kind, train, validation, fit_on="true", reads="hard", schedule=QUICK)
    # By the concepts, the best rule is "hot": wrong on 0.5 × P(z < -0.5) = 15.4 % of rows.
    assert hard.evaluate(test).task_accuracy == pytest.approx(0.846, abs=0.03)
    assert soft.task_accuracy > 0.98
    assert soft.concept_accuracy == 1
    assert (soft.fidelity is None) == (kind in ("linear", "mlp"))
    np.testing.assert_array_equal(hard.predict(test), hard.reading("true").predict(test))
    expected = balanced_accuracy_score(test.labels, hard.predict(test))
    assert hard.evaluate(test).balanced_accuracy == pytest.approx(expected)


def test_a_linear_head_converges_to_logistic_regression():
    generator = np.random.default_rng(0)
    logits = generator.normal(size=(1000, 3)) * 2
    labels = [generator.choice(3, p=own) for own in softmax(logits, axis=1)]
    data = ConceptData.from_arrays(logits, labels)
    schedule = nn.Schedule(epochs=300, batch_size=1000, learning_rate=0.1, anneal=True)
    head = nn.fit_head("linear", data, fit_on="logit", schedule=schedule)
    expected = LogisticRegression(C=1e6).fit(logits, labels).predict_proba(logits)
    np.testing.assert_allclose(head.predict_proba(data), expected, atol=0.005)


def test_a_trees_fidelity_comes_from_running_its_rules():
    generator = np.random.default_rng(0)
    # Neighbouring float32 values: a threshold between two of them is not a float32.
    scores = (0.7 + generator.integers(40, size=(1000, 3)) * 2.0**-22).astype(np.float32)
    data = ConceptData.from_arrays(scores, generator.integers(4, size=1000))
    head = nn.fit_head("tree", data.take(slice(500)), min_samples_leaf=2)
    found = head.evaluate(data)
    assert head.model.get_n_leaves() > 50
    assert (found.fidelity, found.none_fire, found.several_fire) == (1, 0, 0)
    assert found.explanation_accuracy == found.task_accuracy
    maimed = replace(head, formulas=[(), *head.formulas[1:]])
    assert maimed.evaluate(data).fidelity == np.mean(head.predict(data) != 0) < 1


def test_columns_are_matched_by_name():
    data = leaky(200, 0)
    head = nn.fit_head("tree", data)
    turned = ConceptData.from_arrays(data.scores[:, ::-1], names=NAMES[::-1])
    np.testing.assert_array_equal(head.predict(turned), head.predict(data))


def test_a_class_that_training_never_saw_counts_as_wrong():
    train, validation = leaky(200, 0), leaky(100, 1)
    validation = replace(validation, labels=np.full(100, "new"))
    head = nn.fit_head("linear", train, validation, schedule=QUICK)
    assert head.evaluate(validation).task_accuracy == 0


def test_a_categorical_concept_counts_once():
    truth = [[1, 1, 0, 0, 1], [0, 0, 1, 0, 1]]
    logits = [[2, -3, -2, -1, 2], [-2, -3, -1, -2, -2]]
    data = ConceptData.from_arrays(logits, concepts=truth, names=NAMES)
    assert concept_accuracy(data) == pytest.approx(4 / 6)


@pytest.mark.parametrize(
    ("head", "options", "message"),
    [
        ("forest", {}, 'no head "forest"'),
        ("tree", {"reads": "fuzzy"}, 'cannot read "fuzzy"'),
        ("tree", {"min_samples_leaf": 0}, "min_samples_leaf is 0"),
        ("entropy", {"fit_on": "logit", "schedule": nn.Schedule(epochs=1)}, "not logits"),
        (nn.MLP(5, 1), {}, "fewer than there are classes"),
    ],
)
def test_bad_requests_are_refused(head, options, message):
    with pytest.raises(InputError, match=message):
        nn.fit_head(head, leaky(50, 0), **options)
