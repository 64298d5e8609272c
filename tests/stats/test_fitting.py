import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import log_softmax
from scipy.special import softmax as exact_softmax
from sklearn.linear_model import LogisticRegression

from conceptleak.stats.network import Classes, Network, Values
from conceptleak.stats.softmax import fit_softmax, softmax


def problem(n_classes=4, n_rows=500):
    rng = np.random.default_rng(0)
    features = rng.normal(size=(5, n_rows)).astype(np.float32)
    logits = rng.normal(size=(n_classes, 5)) @ features
    labels = (logits + rng.gumbel(size=logits.shape)).argmax(axis=0)
    return features, labels, features @ np.eye(n_classes, dtype=np.float32)[labels]


def test_without_an_offset_the_fit_is_scikit_learns():
    features, labels, moments = problem()
    weights = fit_softmax(features, moments, np.zeros((4, 500), np.float32), np.full((5, 4), 0.5))
    twin = LogisticRegression(C=0.5, fit_intercept=False, tol=1e-8).fit(features.T, labels)
    np.testing.assert_allclose(
        softmax(weights.T @ features).T, twin.predict_proba(features.T), atol=0.01
    )


def test_offsets_and_pinned_weights_match_a_general_optimiser():
    features, labels, moments = problem()
    rng = np.random.default_rng(1)
    offset = rng.normal(size=(4, 500)).astype(np.float32)
    variances = rng.uniform(0.1, 2, (5, 4))
    variances[:, 2] = variances[1, 0] = 0
    free = variances > 0

    def loss(own):
        weights = np.zeros((5, 4))
        weights[free] = own
        fit = log_softmax(offset + weights.T @ features, axis=0)[labels, np.arange(500)].sum()
        return (own**2 / variances[free]).sum() / 2 - fit

    weights = fit_softmax(features, moments, offset, variances)

    assert not weights[~free].any()
    assert loss(weights[free]) == pytest.approx(minimize(loss, np.zeros(free.sum())).fun, abs=0.05)


def test_softmax_survives_extreme_logits():
    logits = np.array([[1e4, -1e4, 0], [0, 0, 1]], dtype=np.float32)
    np.testing.assert_allclose(softmax(logits), exact_softmax(logits, axis=0), atol=1e-6)


def trained(inputs, target, n_outputs):
    rng = np.random.default_rng(0)
    network = Network(inputs.shape[1], n_outputs, rng)
    network.fit(inputs, target, np.arange(1500), np.arange(1500, 1750), rng)
    return network(inputs[1750:])


INPUTS = np.random.default_rng(2).normal(size=(2000, 3)).astype(np.float32)


def test_a_network_learns_what_no_line_can():
    product = INPUTS[:, 0] * INPUTS[:, 1]
    labels = (product > 0).astype(np.intp)

    classes = trained(INPUTS, Classes(np.zeros((2, 2000), np.float32), labels), 2)
    values = trained(INPUTS, Values(product[None]), 1)

    assert (classes.argmax(axis=0) == labels[1750:]).mean() > 0.95
    assert np.square(values[0] - product[1750:]).mean() < 0.05


def test_a_network_adds_little_to_an_offset_that_is_already_right():
    offset = np.stack([INPUTS[:, 0], -INPUTS[:, 0]])
    labels = (offset + np.random.default_rng(3).gumbel(size=offset.shape)).argmax(axis=0)
    assert trained(INPUTS, Classes(offset, labels), 2).std() < 0.15
