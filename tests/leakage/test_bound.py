import numpy as np
import pytest
from scipy.special import expit

from conceptleak.leakage.bound import contrast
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
