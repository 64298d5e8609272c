import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import log_softmax

from conceptleak.stats.blending import blend_weights


@pytest.mark.parametrize("seed", range(5))
def test_the_weights_are_those_of_a_general_bounded_optimiser(seed):
    rng = np.random.default_rng(seed)
    offset, signal, noise, more = rng.normal(size=(4, 3, 500)).astype(np.float32)
    labels = (offset + 2 * signal + rng.gumbel(size=offset.shape)).argmax(axis=0)
    members = [signal + 0.3 * noise, signal + more, -signal, noise]

    def loss(weights):
        logits = log_softmax(offset + np.tensordot(weights, members, 1), axis=0)
        return weights @ weights / 2 - logits[labels, np.arange(500)].sum()

    best = minimize(loss, np.ones(4), bounds=[(0, None)] * 4)
    found = blend_weights(members, offset, labels)
    assert loss(found) == pytest.approx(best.fun, abs=0.02)
    assert found[2] == found[3] == 0


def test_a_member_that_separates_the_classes_gets_a_finite_weight():
    labels = np.arange(1000) % 2
    member = np.eye(2, dtype=np.float32)[:, labels]
    assert 4 < blend_weights([member], 0 * member, labels)[0] < 8
