import numpy as np
import pytest

from conceptleak.stats.score_tests import PermutationTest, SignFlipTest
from conceptleak.stats.strata import Strata


def test_in_one_stratum_the_statistic_is_the_between_class_chi_square():
    rng = np.random.default_rng(0)
    labels = rng.choice(3, 3000, p=[0.2, 0.3, 0.5])
    features = (rng.normal(size=(4, 3000)) + [[0], [0], [0.1], [0.3]] * labels).astype(np.float32)
    centred = features - features.mean(axis=1, keepdims=True)
    between = sum((labels == y).sum() * centred[:, labels == y].mean(axis=1) ** 2 for y in range(3))

    test = PermutationTest(features, labels, Strata(np.zeros(3000, dtype=np.intp)))

    np.testing.assert_allclose(test.observed, between / centred.var(axis=1), rtol=0.01)
    np.testing.assert_allclose(test.expected, 2, rtol=0.01)


def confounded(rng, kind):
    """The stratum drives the label and, for a shuffle, the features too; but no more than that."""
    ids = np.arange(240) % 8
    shares = np.linspace(0.1, 0.9, 8, dtype=np.float32)[ids]
    labels = (rng.random(240) < shares).astype(np.intp)
    features = (rng.standard_t(3, (2, 240)) * (1 + ids)).astype(np.float32)
    if kind == "shuffle":
        return PermutationTest(features + 5 * np.float32(ids), labels, Strata(ids))
    fitted = np.stack([1 - shares, shares])
    return SignFlipTest(features, labels, fitted)


@pytest.mark.parametrize("kind", ["shuffle", "flip"])
def test_p_values_are_uniform_under_confounding(kind):
    rng = np.random.default_rng(0)
    tests = [confounded(rng, kind) for _ in range(400)]
    p_values = np.array([(1 + (t.draw(19, rng) >= t.observed).sum(axis=0)) / 20 for t in tests])

    assert 0.03 < (p_values <= 0.05).mean() < 0.07
    assert 0.45 < (p_values <= 0.5).mean() < 0.55
    np.testing.assert_allclose(tests[0].draw(4000, rng).mean(axis=0), tests[0].expected, rtol=0.08)


def test_strata_of_one_class_give_no_evidence():
    labels = np.arange(20) % 2
    test = PermutationTest(np.float32(labels)[None], labels, Strata(labels))
    assert not test.observed.any()
    assert not test.draw(5, np.random.default_rng(0)).any()


def test_flips_among_many_classes_keep_their_level_and_their_power():
    rng = np.random.default_rng(0)
    fitted = rng.dirichlet(np.full(40, 0.2), 1500).T.astype(np.float32)
    labels = (np.log(fitted + 1e-30) + rng.gumbel(size=fitted.shape)).argmax(axis=0)
    # These follow the likely classes, as only a function of the concepts could.
    features = rng.normal(size=(200, 40)) @ fitted + 0.3 * rng.normal(size=(200, 1500))
    features[0] += 0.3 * rng.normal(size=40)[labels]
    test = SignFlipTest(features.astype(np.float32), labels, fitted)
    p_values = (1 + (test.draw(99, rng) >= test.observed).sum(axis=0)) / 100
    assert p_values[0] == 0.01
    assert np.mean(p_values[1:] <= 0.05) < 0.15
    assert test.observed[1:].mean() == pytest.approx(test.expected[1:].mean(), rel=0.15)
