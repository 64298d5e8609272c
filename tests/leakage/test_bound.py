from itertools import product

import numpy as np
import pytest
from scipy.special import entr, expit

from conceptleak.leakage.bound import contrast, surprisals
from conceptleak.stats.strata import Strata

COIN_BITS = 0.486


def test_the_contrast_is_its_formula():
    rng = np.random.default_rng(0)
    ids, labels = np.arange(40) % 7, rng.integers(3, size=40)
    critic = rng.uniform(0.1, 1, (3, 40)).astype(np.float32)
    expected = [
        np.log2(critic[y, i] / critic[y, ids == ids[i]].mean()) for i, y in enumerate(labels)
    ]
    np.testing.assert_allclose(contrast(critic, labels, Strata(ids)), expected, atol=1e-5)


def coin_bound(slope, bias, stratum_size):
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=40_000)
    logits = slope * (2 * labels - 1 + rng.normal(size=40_000)) + bias
    critic = expit([-logits, logits]).astype(np.float32)
    return contrast(critic, labels, Strata(np.arange(40_000) // stratum_size)).mean()


def test_the_true_posterior_makes_the_bound_tight():
    assert coin_bound(2, 0, 2000) == pytest.approx(COIN_BITS, abs=0.01)


@pytest.mark.parametrize("stratum_size", [1, 2, 10, 2000])
@pytest.mark.parametrize(("slope", "bias"), [(2, 0), (8, 0), (-2, 0), (0.5, 3), (2, -4)])
def test_no_critic_however_wrong_passes_the_truth(slope, bias, stratum_size):
    assert coin_bound(slope, bias, stratum_size) < COIN_BITS + 0.01


def expected_entropy(shares, n_rows):
    """Exactly, over every way to label one stratum."""
    labelings = np.array(list(product(range(len(shares)), repeat=n_rows)))
    strata = Strata(np.repeat(np.arange(len(labelings)), n_rows))
    estimates = surprisals(labelings.ravel(), strata).reshape(labelings.shape).mean(axis=1)
    return np.asarray(shares)[labelings].prod(axis=1) @ estimates


@pytest.mark.parametrize("n_rows", range(1, 9))
@pytest.mark.parametrize("shares", [(1, 0), (0.99, 0.01), (0.8, 0.2), (0.5, 0.5), (0.6, 0.3, 0.1)])
def test_the_entropy_of_a_stratum_is_never_overstated_on_average(shares, n_rows):
    assert expected_entropy(shares, n_rows) <= entr(shares).sum() / np.log(2) + 1e-12


def test_the_entropy_is_all_but_unbiased_from_eight_rows():
    shares = (0.4, 0.35, 0.25)
    assert expected_entropy(shares, 8) == pytest.approx(entr(shares).sum() / np.log(2), abs=0.001)
