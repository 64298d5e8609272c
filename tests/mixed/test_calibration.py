import numpy as np
import pytest
from scipy.optimize import minimize_scalar
from scipy.special import expit, log_softmax, softmax
from sklearn.calibration import _sigmoid_calibration
from sklearn.tree import DecisionTreeClassifier

from conceptleak import ConceptLeakWarning, InputError
from conceptleak.mixed.calibration import fit_platt, fit_temperature
from tests.mixed import samples


def test_platt_on_separable_rows_has_the_known_answer():
    logits = np.array([-1.0] * 8 + [1.0] * 3)
    assert fit_platt(logits, logits > 0) == pytest.approx((np.log(6), -np.log(1.5)))


@pytest.mark.parametrize("stretch", [0.01, 1, 50])
def test_platt_equals_scikit_learn(stretch):
    rng = np.random.default_rng(0)
    logits = rng.normal(size=500)
    present = rng.random(500) < expit(2 * logits - 1)
    slope, intercept = _sigmoid_calibration(logits, present)
    fitted = fit_platt(stretch * logits, present)
    assert fitted == pytest.approx((-slope / stretch, -intercept), rel=1e-3)


def test_temperature_minimises_the_log_loss():
    rng = np.random.default_rng(0)
    logits = rng.normal(scale=4, size=(2000, 3))
    levels = (logits / 2.5 + rng.gumbel(size=logits.shape)).argmax(axis=1)
    best = minimize_scalar(
        lambda t: -log_softmax(logits / t, axis=1)[np.arange(2000), levels].mean(), bounds=(0.1, 20)
    )
    assert fit_temperature(logits, levels) == pytest.approx(best.x, rel=1e-4)
    assert best.x == pytest.approx(2.5, rel=0.1)
    assert fit_temperature(logits, logits.argmax(axis=1)) is None
    assert fit_temperature(-logits, levels) is None


def test_inverted_scores_stay_uncalibrated_with_a_warning():
    data = samples.binary(scale="logit")
    with pytest.warns(ConceptLeakWarning, match='"c0" stayed uncalibrated'):
        samples.untested().fit(data.scores * [-1, 1, 1, 1], data.labels, concepts=data.concepts)


def test_thresholds_are_worded_in_probabilities_from_the_calibration_rows():
    data, apart = samples.binary(0, scale="logit"), samples.binary(1, scale="logit")
    plain = samples.untested(calibration=None).fit(data)
    for rows in ((apart.scores, apart.concepts), apart):
        model = samples.untested().fit(data, calibration_data=rows)
        assert (model.apply(data) == plain.apply(data)).all()
        pairs = zip(samples.leaky_splits(model), samples.leaky_splits(plain), strict=True)
        for calibrated, given in pairs:
            column = data.names.index(given["column"])
            slope, intercept = _sigmoid_calibration(
                apart.scores[:, column], apart.concepts[:, column]
            )
            log_odds = np.log(given["threshold"] / (1 - given["threshold"]))
            expected = expit(-slope * log_odds - intercept)
            assert calibrated["threshold"] == pytest.approx(expected, abs=1e-3)
    with pytest.raises(InputError, match="needs scores and true concepts"):
        samples.untested().fit(data, calibration_data=apart.scores)


def test_a_categorical_concept_is_split_on_its_tempered_softmax():
    rng = np.random.default_rng(2)
    logits = rng.normal(scale=3, size=(1500, 4))
    levels = (logits / 2 + rng.gumbel(size=logits.shape)).argmax(axis=1)
    labels = 2 * levels + (logits[:, 0] - logits[:, 1] + rng.normal(size=1500) > 0)
    names = [f"x::{level}" for level in "abcd"]
    model = samples.untested(names=names, min_samples_leaf=60)
    model.fit(logits, labels, concepts=np.eye(4)[levels])

    shares = softmax(logits / fit_temperature(logits, levels), axis=1)
    for level in range(4):
        rows = levels == level
        twin = DecisionTreeClassifier(criterion="entropy", min_samples_leaf=60, max_depth=1)
        twin.fit(shares[rows], labels[rows])
        path = model.describe()["paths"][model.hard_tree_.apply(np.eye(4)[[level]])[0]]
        assert path["leaky_splits"][0]["column"] == names[twin.tree_.feature[0]]
        assert path["leaky_splits"][0]["threshold"] == pytest.approx(twin.tree_.threshold[0], 1e-3)
