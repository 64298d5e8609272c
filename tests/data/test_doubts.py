"""Input that could be misread: each doubt is settled, or refused with a way to settle it."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit, softmax

from conceptleak import ConceptData, InputError

RNG = np.random.default_rng(0)
TRUTH = RNG.integers(2, size=(1200, 3))
SCORES = 4.0 * TRUTH - 2 + RNG.normal(size=TRUTH.shape)
SICK = (TRUTH.sum(axis=1) - 1.5 + RNG.logistic(size=1200) / 2 > 0) * 1
CHANCE = expit(SCORES.sum(axis=1) / 2)


def refusals(data):
    return {notice.code: notice.message for notice in data.notices if notice.refuses}


def spoilt(values, value):
    return np.where(values == values.max(), value, values)


@pytest.mark.parametrize("value", [1.0000001, 1.0078, -1e-7])
def test_a_probability_that_was_rounded_past_its_end_is_one(value):
    data = ConceptData.from_arrays(
        spoilt(expit(SCORES), value), SICK, predictions=spoilt(CHANCE, value)
    )
    assert (data.scale, refusals(data)) == ("probability", {})
    np.testing.assert_array_equal(data.predictions[:, 0], spoilt(CHANCE, np.clip(value, 0, 1)))


@pytest.mark.parametrize("value", [-1, 1.5, 999])
def test_a_stray_value_among_probabilities_is_named(value):
    data = ConceptData.from_arrays(
        spoilt(expit(SCORES), value), SICK, predictions=spoilt(CHANCE, value)
    )
    assert f"row index {CHANCE.argmax()}, " in refusals(data)["stray_prediction"]
    assert f"found {value} " in refusals(data)["stray_score"]
    assert not refusals(data.with_inputs(scale="raw", predictions=CHANCE))


def test_similarities_that_dip_below_zero_are_no_probabilities():
    data = ConceptData.from_arrays(0.2 + 0.04 * SCORES, SICK)
    assert data.scores.min() < 0
    assert (data.scale, refusals(data)) == ("logit", {})


@pytest.mark.parametrize(
    "outputs", [CHANCE, logit(CHANCE), np.c_[1 - CHANCE, CHANCE], CHANCE > 0.5]
)
def test_two_classes_in_the_wrong_order_are_refused_until_it_is_stated(outputs):
    labels = np.array(["normal", "abnormal"])[SICK]
    guessed = ConceptData.from_arrays(SCORES, labels, predictions=outputs)
    assert "--classes normal,abnormal" in refusals(guessed)["class_order"]
    stated = guessed.with_inputs(predictions=outputs, classes=["normal", "abnormal"])
    assert not refusals(stated)
    found = stated.predictions
    says_normal = found == "normal" if found.ndim == 1 else found[:, -1] > 0.5 * (found.min() >= 0)
    np.testing.assert_array_equal(says_normal, CHANCE < 0.5)


@pytest.mark.parametrize("order", [["none", "mild", "severe"], [f"k{n}" for n in range(1, 13)]])
def test_the_order_that_fits_is_the_one_that_is_offered(order):
    codes = RNG.integers(len(order), size=1200)
    outputs = softmax(2 * np.eye(len(order))[codes] + RNG.normal(size=(1200, len(order))), axis=1)
    inputs = {"labels": np.array(order)[codes], "predictions": outputs}
    assert ",".join(order) in refusals(ConceptData.from_arrays(SCORES, **inputs))["class_order"]
    data = ConceptData.from_arrays(SCORES, **inputs, classes=order)
    decided = data.prediction_classes[data.predictions.argmax(axis=1)]
    np.testing.assert_array_equal(decided, np.array(order)[outputs.argmax(axis=1)])
    named = pd.DataFrame(outputs, columns=order).iloc[:, ::-1]
    np.testing.assert_array_equal(data.with_inputs(predictions=named).predictions, data.predictions)
    np.testing.assert_array_equal(
        data.with_inputs(label_kind="classes").predictions, data.predictions
    )
    with pytest.raises(InputError, match=f'lacks "{order[0]}"'):
        ConceptData.from_arrays(SCORES, **inputs, classes=order[1:])


@pytest.mark.parametrize("n_classes", [2, 5, 200])
def test_a_poor_model_in_the_right_order_is_not_refused(n_classes):
    for seed in range(20):
        rng = np.random.default_rng(seed)
        shares = rng.dirichlet(np.ones(n_classes))
        codes = np.append(np.arange(n_classes), rng.choice(n_classes, 1200 - n_classes, p=shares))
        outputs = seed % 2 * 0.5 * np.eye(n_classes)[codes] + rng.normal(size=(1200, n_classes))
        labels = np.array([f"k{code:03}" for code in codes])
        assert not refusals(ConceptData.from_arrays(SCORES, labels, predictions=outputs))


def test_a_matrix_of_classes_in_another_order_is_refused():
    matrix, codes = RNG.integers(2, size=(12, 20)), RNG.integers(12, size=600)
    scores = 2.0 * matrix[codes] - 1 + RNG.normal(size=(600, 20))
    names = np.array([f"k{n}" for n in range(1, 13)])
    assert "truth_by_class" in refusals(
        ConceptData.from_arrays(scores, names[codes], concepts=matrix)
    )
    for concepts in (pd.DataFrame(matrix, names), matrix[np.argsort(names)]):
        assert not refusals(ConceptData.from_arrays(scores, names[codes], concepts=concepts))


@pytest.mark.parametrize("n_binary", [0, 2])
def test_the_unit_of_a_measurement_shows_no_scale(n_binary):
    metres = RNG.uniform(0.2, 0.8, (1200, 1))
    for unit in (1, 100):
        scores = np.hstack([expit(SCORES[:, :n_binary]), unit * metres])
        truth = np.hstack([TRUTH[:, :n_binary], unit * metres])
        for data in (
            ConceptData.from_arrays(scores, concepts=truth),
            ConceptData.from_arrays(scores).with_inputs(concepts=truth),
        ):
            assert (data.scale, data.schema.cutoffs[:n_binary]) == ("raw", (0.5,) * n_binary)


@pytest.mark.parametrize(
    ("scores", "truth", "code", "kind"),
    [
        (SCORES, np.where(SCORES > 4, 99, TRUTH), "odd_grade", "ordinal"),
        (TRUTH, SCORES, "truth_looks_predicted", "continuous"),
    ],
)
def test_truth_that_looks_misread_is_refused_until_its_kind_is_stated(scores, truth, code, kind):
    data = ConceptData.from_arrays(scores, SICK, concepts=truth)
    assert f"--concept-kinds {kind}" in refusals(data)[code]
    assert not refusals(data.with_inputs(concept_kinds=kind))
