"""The baseline, the features and their screening, each against a truth that is known."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit, softmax

import conceptleak as cl
from conceptleak.leakage.baseline import fit_baseline
from conceptleak.leakage.estimate import best_baseline
from conceptleak.leakage.features import Block, build_features, fit_regressors
from conceptleak.leakage.sample import Sample
from conceptleak.leakage.screening import prior_variances


def sample_of(concepts, labels, rng, added=0.0):
    scores = 3.0 * concepts - 1.5 + rng.normal(size=concepts.shape) + added
    data = cl.ConceptData.from_arrays(scores, labels, concepts=concepts, scale="logit")
    sample = Sample.of(data, data.concepts, labels, rng)
    return sample, fit_regressors(sample, rng)


@pytest.mark.parametrize(("n_concepts", "factors"), [(20, 2), (4, 4)])
def test_the_baseline_learns_a_pair_by_its_product_and_any_rule_by_its_strata(n_concepts, factors):
    rng = np.random.default_rng(0)
    concepts = rng.integers(2, size=(3000, n_concepts))
    truth = expit(1.5 * (2 * concepts[:, :factors] - 1).prod(axis=1))
    sample, regressors = sample_of(concepts, (rng.random(3000) < truth).astype(int), rng)
    found = fit_baseline(sample, regressors, np.arange(2000)).probabilities[:, 2000:]
    assert np.abs(np.abs(found[0] - 0.5) - (expit(1.5) - 0.5)).mean() < 0.04
    assert abs(np.corrcoef(found[0], truth[2000:])[0, 1]) > 0.98


def test_the_baseline_does_not_read_the_labels_that_it_predicts():
    rng = np.random.default_rng(0)
    sample, regressors = sample_of(rng.integers(2, size=(300, 5)), rng.integers(3, size=300), rng)
    changed = replace(sample, labels=np.append(sample.labels[:200], np.zeros(100, dtype=np.intp)))
    first, second = (fit_baseline(each, regressors, np.arange(200)) for each in (sample, changed))
    np.testing.assert_array_equal(first.probabilities, second.probabilities)


@pytest.mark.parametrize("rule", ["prototypes", "tree"])
def test_stacking_takes_the_baseline_much_nearer_to_the_true_posterior(rule, monkeypatch):
    rng = np.random.default_rng(0)
    if rule == "prototypes":
        prototypes = rng.integers(2, size=(12, 30))
        concepts = prototypes[rng.integers(12, size=900)] ^ (rng.random((900, 30)) < 0.2)
        truth = softmax(np.log(4) * (2 * concepts - 1) @ prototypes.T, axis=1)
    else:
        concepts, nodes = rng.integers(2, size=(900, 30)), np.ones(900, dtype=int)
        for _ in range(4):
            nodes = 2 * nodes + concepts[np.arange(900), nodes]
        truth = 0.85 * np.eye(5)[nodes % 5] + 0.03
    labels = (rng.random((900, 1)) > truth.cumsum(axis=1)[:, :-1]).sum(axis=1)
    sample, regressors = sample_of(concepts, labels, rng)
    stacked = best_baseline(sample, regressors, rng, 1)
    monkeypatch.setattr("conceptleak.leakage.stacking._FEWEST_UNITS", 10**6)
    plain = best_baseline(sample, regressors, rng, 1)
    least = -np.log2(truth[np.arange(900), labels]).mean()
    excess, plain_excess = (
        -fit.offset[sample.labels, np.arange(len(sample.labels))].mean() / np.log(2) - least
        for fit in (stacked, plain)
    )
    assert -0.03 < excess < 0.6 * plain_excess


def test_features_are_standardised_free_of_the_concepts_and_blind_to_the_labels():
    rng = np.random.default_rng(0)
    concepts = rng.integers(2, size=(280, 12))
    sample, regressors = sample_of(concepts, rng.integers(2, size=280), rng, concepts[:, ::-1])
    features = build_features(sample, regressors)
    assert set(features.blocks) >= set(Block) - {Block.UNIQUE}
    np.testing.assert_allclose(features.values.std(axis=1), 1, atol=0.01)
    assert np.abs(features.values @ concepts / 280).max() < 1e-3
    relabelled = build_features(replace(sample, labels=sample.labels[::-1]), regressors)
    np.testing.assert_array_equal(features.values, relabelled.values)

    some = features.of_carriers(np.arange(12) < 2)
    assert set(some.carriers.ravel()) == {0, 1}
    assert (some.blocks == Block.PRODUCT).sum() == 1


@pytest.mark.parametrize(("moved", "block"), [("mean", Block.LINEAR), ("spread", Block.SQUARE)])
def test_screening_lets_in_the_feature_that_the_label_moves(moved, block):
    rng = np.random.default_rng(0)
    concepts, labels = rng.integers(2, size=(2000, 6)), rng.integers(2, size=2000)
    added = np.zeros((2000, 6))
    added[:, 4] = labels * (0.6 if moved == "mean" else 1.5 * rng.normal(size=2000))
    sample, regressors = sample_of(concepts, labels, rng, added)
    features, evenly = build_features(sample, regressors), np.full((2, 2000), 0.5, dtype=np.float32)

    def screened(labels):
        return prior_variances(features, np.arange(2000), labels, evenly, sample.groups).sum(axis=1)

    widest = screened(sample.labels).argmax()
    assert (features.blocks[widest], *features.carriers[widest]) == (block, 4, 4)
    assert sum(screened(rng.permutation(sample.labels)).any() for _ in range(20)) <= 6
